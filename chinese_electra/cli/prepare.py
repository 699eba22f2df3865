"""`chinese-electra prepare`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from chinese_electra.cli.shared import print_json


def command(
    inputs: Annotated[
        list[str],
        Argument(
            metavar="INPUT...",
            help="Files, folders, globs or hub data sets; or one recipe: quickstart, wikipedia, 20g, 180g, FILE.yaml.",
        ),
    ],
    out: Annotated[Path | None, Option(metavar="CORPUS", help="The folder to write, or to resume.")] = None,
    seq_len: Annotated[int | None, Option(help="The sequence length that pretrain will default to.")] = None,
    vocab: Annotated[
        str | None, Option(metavar="NAME|DIR|build", help="By default the recipe's, else bert-base-chinese.")
    ] = None,
    segmenter: Annotated[str, Option(metavar="NAME", help="rjieba, jieba, ltp or none.")] = "rjieba",
    workers: Annotated[int | None, Option(help="Processes, or tasks on a cluster. By default every core.")] = None,
    no_clean: Annotated[bool, Option("--no-clean", help="No filters and no de-duplication.")] = False,
    format: Annotated[str | None, Option(metavar="NAME", help="Override the detected format.")] = None,
    encoding: Annotated[str | None, Option(metavar="NAME", help="Override the detected encoding.")] = None,
    text_field: Annotated[str | None, Option(metavar="KEY", help="Override the detected key or column.")] = None,
    user_dictionary: Annotated[list[Path] | None, Option(metavar="FILE", help="Extra words for jieba.")] = None,
    ltp_model: Annotated[str | None, Option(metavar="NAME|DIR", help="By default LTP/legacy.")] = None,
    assignments: Annotated[
        list[str] | None, Option("--set", metavar="KEY=VALUE", help="A cleaning or recipe setting: script=simplified.")
    ] = None,
    executor: Annotated[str, Option(metavar="NAME", help="local, slurm or ray.")] = "local",
    sbatch: Annotated[list[str] | None, Option(metavar="KEY=VALUE", help="A Slurm option: partition=cpu.")] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace the corpus in --out.")] = False,
    dry_run: Annotated[bool, Option("--dry-run", help="Only print the download, disk and time needed.")] = False,
    as_json: Annotated[bool, Option("--json", help="Print the result as JSON.")] = False,
) -> None:
    """Read, clean, segment and tokenize text into a corpus for pretraining.

    Example: chinese-electra prepare my_texts/ --out runs/corpus
    """
    from chinese_electra.common.schema import parse_assignments
    from chinese_electra.corpus.inspect import brief_view, estimate_view
    from chinese_electra.corpus.prepare import prepare

    result = prepare(
        inputs,
        out=out,
        seq_len=seq_len,
        vocab=vocab,
        segmenter=segmenter,
        workers=workers,
        clean=not no_clean,
        format=format,
        encoding=encoding,
        text_field=text_field,
        user_dictionaries=user_dictionary or (),
        ltp_model=ltp_model,
        overrides=parse_assignments(assignments or ()),
        executor=executor,
        sbatch={key: value for key, _, value in (option.partition("=") for option in sbatch or ())},
        overwrite=overwrite,
        dry_run=dry_run,
    )
    if as_json:
        print_json(result)
    else:
        print(*(estimate_view if dry_run else brief_view)(result), sep="\n")
