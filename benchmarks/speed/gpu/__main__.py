"""Check, time, pretrain and score on one GPU, with no network, in 24 minutes. See docs/clusters.md#checking-a-gpu.

    python -m benchmarks.speed.gpu pack CORPUS    # beforehand: the text and tasks, in the bytes that may travel
    python -m benchmarks.speed.gpu [STAGE ...]    # check, speed, train and score, or those named

Each stage is stopped at its time limit, writes its results as it goes, and runs whatever became of the others. The
exit status is 1 if any failed. Without a GPU, the same code rehearses on `tiny`.
"""

import argparse
import sys
from pathlib import Path

from benchmarks.speed.gpu.packing import MEBIBYTES_IN, PACK_RECORD, SUITES, pack
from benchmarks.speed.gpu.supervisor import MINUTES, Options, run_stages
from chinese_electra.common.errors import UserError, require_choice
from chinese_electra.common.log import logger
from chinese_electra.common.schema import parse_assignments

FOLDER = Path("runs/gpu")
_NEED_A_PACK = ("train", "score")


def pack_command(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser("python -m benchmarks.speed.gpu pack", description=pack.__doc__)
    parser.add_argument("corpus", type=Path, nargs="?", help="a prepared corpus; `score` alone needs none")
    parser.add_argument("--data", type=Path, action="append", help="a folder of tasks; default $CHINESE_ELECTRA_DATA")
    parser.add_argument("--model", type=Path, help="an export, for `train` to continue or `score` to score")
    parser.add_argument("--suite", default=SUITES[0], help="the quick suite, which also chooses the best pair")
    parser.add_argument("--whole-suite", default=SUITES[1], help="the tasks to score at full size")
    parser.add_argument("--mebibytes", type=float, default=MEBIBYTES_IN, help="for the pack and the checkout together")
    parser.add_argument("--out", type=Path, default=FOLDER / "pack")
    given = parser.parse_args(arguments)
    suites = given.suite, given.whole_suite
    pack(given.out, given.corpus, given.data or [], given.model, suites, int(given.mebibytes * (1 << 20)))
    return 0


def stages_command(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(
        "python -m benchmarks.speed.gpu", description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("stages", nargs="*", metavar="STAGE", help=", ".join(MINUTES))
    parser.add_argument("--out", type=Path, default=FOLDER / "results", help="the few small files to take home")
    parser.add_argument("--work", type=Path, default=FOLDER / "work", help="the unpacked text, runs and exports")
    parser.add_argument("--pack", type=Path, default=FOLDER / "pack")
    parser.add_argument("--model", type=Path, help="an export, for `train` to continue or `score` to score")
    parser.add_argument("--minutes", type=float, help=f"for each stage; by default {MINUTES}")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="a setting of `pretrain`")
    parser.add_argument("--compile", action="store_true", help="in a rehearsal, run the compiler too (slow)")
    given = parser.parse_args(arguments)
    for name in given.stages:
        require_choice("stage", name, MINUTES)
    if given.minutes is not None and not 0 < given.minutes < float("inf"):
        raise UserError(f"--minutes should be above 0; found {given.minutes}.")
    stages = given.stages or list(MINUTES)
    if not given.stages and not PACK_RECORD.exists(given.pack):
        logger.info(f"There is no pack in {given.pack}, so `train` and `score` are left out.")
        stages = [name for name in stages if name not in _NEED_A_PACK]
    options = Options(
        out=given.out.absolute(),
        work=given.work.absolute(),
        pack=given.pack.absolute(),
        model=given.model and given.model.absolute(),
        minutes=given.minutes,
        changes=parse_assignments(given.set),
        compile=given.compile,
    )
    return 0 if run_stages(stages, options) else 1


if __name__ == "__main__":
    try:
        sys.exit(pack_command(sys.argv[2:]) if sys.argv[1:2] == ["pack"] else stages_command(sys.argv[1:]))
    except UserError as error:
        logger.error(error)
        sys.exit(2)
