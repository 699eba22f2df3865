"""How often the leaderboard calls two equally good models a tie. It aims at 95%.

python -m benchmarks.experiments.interval_calibration > benchmarks/results/interval_calibration.csv
"""

from itertools import product
from typing import Any

import numpy as np
from scipy.special import ndtri

from chinese_electra.bench.comparison import Difference, average, compare, estimate_task
from chinese_electra.tasks.metrics import MetricStats

EXAMPLES, ACCURACY, DRAWS, TRIALS = 300, 70.0, 400, 1000


def simulate(
    generator: np.random.Generator, seeds: int, seed_std: float, *, gap: float = 0, fixed: bool = False, tasks: int = 1
) -> Difference:
    """Compare two models on new evaluation sets with new seeds.

    Half of an example's difficulty is common to both models, a quarter is the model's own, and a quarter the run's.

    Args:
        seed_std: How much a run's true accuracy varies with its seed, in points.
        gap: How much better the first model truly is, in points.
        fixed: The second is a deterministic baseline.
    """
    estimates = []
    for _ in range(tasks):
        common, checksum = np.sqrt(0.5) * generator.normal(size=EXAMPLES), str(generator.random())
        runs = {}
        for model, accuracy, is_baseline in (("first", ACCURACY + gap, False), ("second", ACCURACY, fixed)):
            difficulty = common + 0.5 * generator.normal(size=EXAMPLES)
            accuracies = [accuracy] if is_baseline else generator.normal(accuracy, seed_std, seeds).clip(1, 99)
            answers = [difficulty + 0.5 * generator.normal(size=EXAMPLES) < ndtri(each / 100) for each in accuracies]
            runs[model] = [_result(correct, checksum, is_baseline) for correct in answers]
        estimates.append(estimate_task(runs, DRAWS))
    return compare(*(average([task[model] for task in estimates]) for model in ("first", "second")))


def _result(correct: np.ndarray, checksum: str, is_baseline: bool) -> dict[str, Any]:
    return {
        "headline": "accuracy",
        "metrics": {"accuracy": 100 * correct.mean()},
        "split": "dev",
        "data": {"dev": {"checksum": checksum}},
        "baseline": is_baseline,
        "tallies": MetricStats(
            EXAMPLES, np.arange(EXAMPLES), np.zeros(EXAMPLES, dtype=int), correct.astype(float), np.ones(EXAMPLES)
        ),
    }


def main() -> None:
    generator = np.random.default_rng(0)
    print("opponent,seed_std,seeds,trials,ties_percent")
    for fixed, seed_std, seeds in product((False, True), (0, 2, 6), (1, 2, 3, 5)):
        ties = sum(simulate(generator, seeds, seed_std, fixed=fixed).verdict == "tie" for _ in range(TRIALS))
        print(f"{'baseline' if fixed else 'model'},{seed_std},{seeds},{TRIALS},{100 * ties / TRIALS:.1f}", flush=True)


if __name__ == "__main__":
    main()
