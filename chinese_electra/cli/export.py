from pathlib import Path
from typing import Annotated

from typer import Argument, Option


def command(
    run: Annotated[Path, Argument(help="A folder made by `pretrain`, `finetune` or `export`.")],
    out: Annotated[Path, Option(help="Gets discriminator/ and generator/, or else model/.")],
    step: Annotated[int | None, Option(help="A saved step of the run. Default: the newest.")] = None,
    fp16: Annotated[bool, Option("--fp16", help="Store the weights at half the size.")] = False,
    onnx: Annotated[bool, Option("--onnx", help="Also write onnx/model.onnx.")] = False,
    int8: Annotated[bool, Option("--int8", help="As --onnx, and also onnx/model_int8.onnx.")] = False,
    scores: Annotated[
        list[Path] | None, Option(metavar="DIR", help="Put this `bench` folder's results on the card. Repeatable.")
    ] = None,
    licence: Annotated[str | None, Option("--licence", "--license", help="For the card, such as apache-2.0.")] = None,
    push: Annotated[
        str | None, Option(metavar="OWNER/NAME", help="Upload privately to Hugging Face, or to modelscope:OWNER/NAME.")
    ] = None,
    public: Annotated[bool, Option("--public", help="With --push: let anyone see it.")] = False,
    dry_run: Annotated[bool, Option("--dry-run", help="With --push: export, list the files, send nothing.")] = False,
) -> None:
    """Write a model as checkpoints that stock Transformers classes load, each with its card.

    Example: chinese-electra export runs/tiny --out runs/tiny-export --onnx
    """
    from chinese_electra.release.export import export

    folders = export(
        run,
        out=out,
        step=step,
        fp16=fp16,
        onnx=onnx,
        int8=int8,
        scores=scores or (),
        licence=licence,
        push=push,
        public=public,
        dry_run=dry_run,
    )
    for folder in folders.values():
        print(folder)
