import os
from pathlib import Path
from typing import Annotated

from typer import Option

from chinese_electra.cli.shared import print_json

_OBJECTIVES = (
    "rtd (ELECTRA), mlm, distil, distil-mlm, albert, xlnet, electra-15, replace-mlm, all-tokens-mlm, mask-proposal."
)


def command(
    preset: Annotated[str, Option(help="tiny, mini, small, small-ex, base or large.")],
    corpus: Annotated[Path, Option(help="A folder made by `prepare`.")],
    out: Annotated[Path, Option(help="The run's folder.")],
    objective: Annotated[str, Option(help=_OBJECTIVES)] = "rtd",
    recipe: Annotated[str | None, Option(help="fast (the default) or paper.")] = None,
    init_from: Annotated[str | None, Option(help="Continue a stock ELECTRA or BERT: a folder or hub name.")] = None,
    teacher: Annotated[str | None, Option(help="The stock ELECTRA or BERT that distil learns from.")] = None,
    steps: Annotated[int | None, Option(help="Rescales the schedule. 0 saves the initial weights.")] = None,
    batch_size: Annotated[int | None, Option(help="Sequences in an update, over all devices.")] = None,
    seq_len: Annotated[int | None, Option(help="Sequence length. Default: the corpus's, else the preset's.")] = None,
    seed: Annotated[int | None, Option(help="Default: 0.")] = None,
    precision: Annotated[str | None, Option(help="auto (the default), fp32, bf16 or fp16.")] = None,
    save_every: Annotated[int | None, Option(help="Steps between checkpoints.")] = None,
    assignments: Annotated[list[str] | None, Option("--set", help="Any setting, as key=value. Repeatable.")] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Time a few steps, print the plan and stop.")] = False,
    as_json: Annotated[bool, Option("--json", help="Print the last metrics, or the plan, as JSON.")] = False,
) -> None:
    """Pretrain an encoder. The same command again resumes.

    Example: chinese-electra pretrain --preset tiny --corpus runs/corpus --out runs/tiny
    """
    from chinese_electra.common.log import logger
    from chinese_electra.common.pool import exit_with_parent
    from chinese_electra.common.schema import parse_assignments

    if "TORCHELASTIC_RUN_ID" in os.environ:  # torchrun's workers would outlive it
        exit_with_parent()
    from chinese_electra.model.devices import leave_process_group
    from chinese_electra.pretraining.pretrain import pretrain

    result = pretrain(
        preset=preset,
        corpus=corpus,
        out=out,
        objective=objective,
        recipe=recipe,
        init_from=init_from,
        teacher=teacher,
        steps=steps,
        batch_size=batch_size,
        seq_len=seq_len,
        seed=seed,
        precision=precision,
        save_every=save_every,
        settings=parse_assignments(assignments or []),
        dry_run=dry_run,
    )
    leave_process_group()
    if os.environ.get("RANK", "0") != "0":
        return
    if as_json:
        print_json(result)
    elif not dry_run:
        logger.info(f"{out}: {result['step']:,} steps, loss {result['loss']:.3f}. Curves: {out / 'curves.png'}")
