"""Pack new results under benchmarks/results/ for committing, and write again the pages that come from them.

    python -m benchmarks.experiments.pack_results

`bench` and `study` write a folder for each result. This moves those into one more archive under `packed/`, where both
commands and `leaderboard` still find them.
"""

from pathlib import Path

from chinese_electra.bench.claims_table import CLAIMS_FILE
from chinese_electra.bench.leaderboard import make_report, write_files
from chinese_electra.bench.store import BENCH, Store
from chinese_electra.bench.summary import records_csv
from chinese_electra.common.storage import write_text
from chinese_electra.studies.claims import judge_claims
from chinese_electra.studies.folder import StudyStore
from chinese_electra.studies.reporting import draw_study, markdown, summarise

RESULTS = Path(__file__).parents[1] / "results"
STUDIES = StudyStore(RESULTS / "studies")
MAIN_LEADERBOARD = RESULTS / "cpu"
PLOTTED_STUDIES = ("recipe-curves",)


def claims_csv() -> str:
    return records_csv(judge_claims(STUDIES, every=True))


def main() -> None:
    benchmarks = sorted(record.parent for record in RESULTS.glob(f"*/{BENCH.file_name}"))
    for store in (STUDIES, *map(Store, benchmarks)):
        print(f"{store.folder.name}: packed {store.pack()} results")
    for label in STUDIES.labels():
        findings = STUDIES.findings(label)
        write_text(STUDIES.folder / f"{label}.md", markdown(findings, summarise(findings)))
        if label in PLOTTED_STUDIES:
            draw_study(STUDIES.folder / f"{label}.png", findings)
    write_text(RESULTS / CLAIMS_FILE, claims_csv())
    for folder in benchmarks:
        with_claims = [RESULTS] if folder == MAIN_LEADERBOARD else []
        write_files(folder, make_report([folder, *with_claims]), None)


if __name__ == "__main__":
    main()
