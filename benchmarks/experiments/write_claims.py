"""Write benchmarks/results/claims.csv from the stored studies.

python -m benchmarks.experiments.write_claims
"""

from pathlib import Path

from chinese_electra.bench.summary import records_csv
from chinese_electra.common.storage import write_text
from chinese_electra.studies.claims import ledger
from chinese_electra.studies.folder import Store

RESULTS = Path(__file__).parents[1] / "results"


def committed_ledger() -> str:
    return records_csv(ledger(Store(RESULTS / "studies")))


if __name__ == "__main__":
    write_text(RESULTS / "claims.csv", committed_ledger())
