import os
from pathlib import Path
from typing import Annotated

from typer import Option

from chinese_electra.cli.shared import print_json

_OBJECTIVES = (
    "rtd (ELECTRA, the default), mlm, distil, distil-mlm, albert, xlnet, electra-15, replace-mlm, all-tokens-mlm, "
    "mask-proposal."
)


def command(
    out: Annotated[Path, Option(help="The run's folder.")],
    preset: Annotated[str | None, Option(help="tiny, mini, small, small-ex, base or large.")] = None,
    corpus: Annotated[Path | None, Option(help="A folder made by `prepare`.")] = None,
    objective: Annotated[str | None, Option(help=_OBJECTIVES)] = None,
    recipe: Annotated[str | None, Option(help="fast (the default), lean or paper.")] = None,
    init_from: Annotated[str | None, Option(help="Continue a stock ELECTRA or BERT: a folder or hub name.")] = None,
    extend: Annotated[
        str | None, Option(metavar="RUN[@STEP]", help="Carry a run on to --steps in all, with its preset and corpus.")
    ] = None,
    teacher: Annotated[str | None, Option(help="The stock ELECTRA or BERT that distil learns from.")] = None,
    steps: Annotated[int | None, Option(help="Rescales the schedule. 0 saves the initial weights.")] = None,
    batch_size: Annotated[int | None, Option(help="Sequences in an update, over all devices.")] = None,
    seq_len: Annotated[int | None, Option(help="Sequence length. Default: the corpus's, else the preset's.")] = None,
    seed: Annotated[int | None, Option(help="Default: 0.")] = None,
    precision: Annotated[str | None, Option(help="auto (the default), fp32, bf16 or fp16.")] = None,
    save_every: Annotated[int | None, Option(help="Steps between checkpoints.")] = None,
    score_every: Annotated[int | None, Option(help="Steps between fine-tunings, in another process.")] = None,
    tracker: Annotated[str | None, Option(help="wandb, swanlab or mlflow. Offline by default.")] = None,
    assignments: Annotated[list[str] | None, Option("--set", help="Any setting, as key=value. Repeatable.")] = None,
    skip_bad_batches: Annotated[
        bool, Option("--skip-bad-batches", help="After a non-finite loss: resume, past the batches that led to it.")
    ] = False,
    dry_run: Annotated[bool, Option("--dry-run", help="Time a few steps, print the plan and stop.")] = False,
    plan_for: Annotated[str | None, Option(help="Print the plan for other GPUs, such as 8xH100, and stop.")] = None,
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
    from chinese_electra.workflows.watched_pretraining import pretrain

    result = pretrain(
        preset=preset,
        corpus=corpus,
        out=out,
        objective=objective,
        recipe=recipe,
        init_from=init_from,
        extend=extend,
        teacher=teacher,
        steps=steps,
        batch_size=batch_size,
        seq_len=seq_len,
        seed=seed,
        precision=precision,
        save_every=save_every,
        score_every=score_every,
        tracker=tracker,
        settings=parse_assignments(assignments or []),
        skip_bad_batches=skip_bad_batches,
        dry_run=dry_run,
        plan_for=plan_for,
    )
    leave_process_group()
    if os.environ.get("RANK", "0") != "0":
        return
    if as_json:
        print_json(result)
    elif not (dry_run or plan_for):
        logger.info(f"{out}: {result['step']:,} steps, loss {result['loss']:.3f}. Curves: {out / 'curves.png'}")
