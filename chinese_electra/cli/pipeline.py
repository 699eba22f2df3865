from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from chinese_electra.cli.shared import print_json


def _option(name: str, text: str) -> Any:
    return Option(f"--{name}", help=text, envvar=f"CHINESE_ELECTRA_{name.upper().replace('-', '_')}")


def command(
    inputs: Annotated[list[str] | None, Argument(help="What `prepare` takes, or a prepared corpus.")] = None,
    out: Annotated[Path | None, _option("out", "Default: runs/CORPUS-PRESET.")] = None,
    preset: Annotated[str | None, _option("preset", "tiny, mini, small, small-ex, base or large.")] = None,
    recipe: Annotated[str | None, _option("recipe", "fast (the default), lean or paper.")] = None,
    objective: Annotated[str | None, _option("objective", "As for `pretrain`. Default: rtd.")] = None,
    init_from: Annotated[str | None, _option("init-from", "Continue a stock ELECTRA or BERT.")] = None,
    extend: Annotated[str | None, _option("extend", "Carry a job or run, or RUN@STEP, on to --steps in all.")] = None,
    teacher: Annotated[str | None, _option("teacher", "The stock ELECTRA or BERT that distil learns from.")] = None,
    steps: Annotated[int | None, _option("steps", "Training steps. The schedule is rescaled.")] = None,
    batch_size: Annotated[int | None, _option("batch-size", "Sequences in each update, over all processes.")] = None,
    seq_len: Annotated[int | None, _option("seq-len", "Tokens in each sequence.")] = None,
    seed: Annotated[int | None, _option("seed", "The pretraining seed.")] = None,
    precision: Annotated[str | None, _option("precision", "auto, fp32, bf16 or fp16.")] = None,
    save_every: Annotated[int | None, _option("save-every", "Steps between checkpoints.")] = None,
    score_every: Annotated[int | None, _option("score-every", "Steps between fine-tunings of checkpoints.")] = None,
    tracker: Annotated[str | None, _option("tracker", "wandb, swanlab or mlflow. Offline by default.")] = None,
    assignments: Annotated[list[str] | None, _option("set", "A pretraining setting, as key=value.")] = None,
    vocab: Annotated[str | None, _option("vocab", "As for `prepare`.")] = None,
    workers: Annotated[int | None, _option("workers", "Processes that prepare the corpus.")] = None,
    corpus_set: Annotated[list[str] | None, _option("corpus-set", "A `prepare` setting, as key=value.")] = None,
    suite: Annotated[str | None, _option("suite", "Default: core if its data is there, else quickstart.")] = None,
    seeds: Annotated[int | None, _option("seeds", "How many fine-tuning seeds.")] = None,
    compare: Annotated[list[str] | None, _option("compare", "Another model for the leaderboard.")] = None,
    processes: Annotated[int | None, _option("processes", "Training processes in all. Default: one a GPU.")] = None,
    launcher: Annotated[str | None, _option("launcher", "Such as `srun torchrun ...`, on a cluster.")] = None,
    until: Annotated[str, _option("until", "The last stage: prepare, pretrain, export or bench.")] = "bench",
    max_days: Annotated[float, _option("max-days", "Refuse a job that would take longer.")] = 60,
    smoke: Annotated[bool, _option("smoke", "Run every stage in minutes.")] = False,
    skip_bad_batches: Annotated[bool, _option("skip-bad-batches", "Resume past a non-finite loss.")] = False,
    dry_run: Annotated[bool, _option("dry-run", "Print the plan and stop.")] = False,
    plan_for: Annotated[str | None, _option("plan-for", "As --dry-run, for other GPUs, such as 8xH100.")] = None,
    as_json: Annotated[bool, Option("--json", help="Print the plan and the folders as JSON.")] = False,
    # Set by the three scripts. Unlike INPUT and --preset, --smoke overrides these.
    default_corpus: Annotated[str, Option(hidden=True)] = "180g",
    default_preset: Annotated[str, Option(hidden=True)] = "base",
) -> None:
    """Print the plan, then prepare, pretrain, export and bench. The same command again resumes.

    scripts/pretrain_180g.sh, pretrain_base.sh and pretrain_small.sh run this.

    Example: chinese-electra pipeline my_text/ --preset small --dry-run
    """
    from chinese_electra.common.errors import UserError
    from chinese_electra.common.schema import parse_assignments
    from chinese_electra.workflows.pipeline import pipeline

    if not extend:
        preset = preset or ("tiny" if smoke else default_preset)
        inputs = inputs or ([] if smoke else [default_corpus])
        label = "smoke" if smoke else Path(inputs[0].replace("*", "")).name.partition(".")[0]
        out = out or Path("runs", f"{label or 'corpus'}-{preset}")
    if out is None:
        raise UserError("--extend needs --out, a new folder.")
    named = {"objective": objective, "steps": steps, "batch_size": batch_size, "seq_len": seq_len, "seed": seed}
    named |= {"precision": precision, "save_every": save_every, "score_every": score_every, "tracker": tracker}
    given = {key: value for key, value in named.items() if value is not None}
    outcome = pipeline(
        inputs or (),
        out=out,
        preset=preset,
        recipe=recipe,
        init_from=init_from,
        extend=extend,
        teacher=teacher,
        settings=parse_assignments(assignments or []) | given,
        vocab=vocab,
        workers=workers,
        corpus_settings=parse_assignments(corpus_set or [], "--corpus-set"),
        suite=suite,
        seeds=seeds,
        compare=compare or (),
        processes=processes,
        launcher=launcher,
        until=until,
        max_days=max_days,
        smoke=smoke,
        skip_bad_batches=skip_bad_batches,
        dry_run=dry_run,
        plan_for=plan_for,
    )
    if as_json:
        print_json(outcome)
