import tracemalloc

import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import f1_score

from benchmarks.experiments.interval_calibration import simulate
from chinese_electra.bench import comparison
from chinese_electra.bench.comparison import ScoreEstimate, average, compare, estimate_task, ranks
from chinese_electra.tasks.metrics import MetricStats
from tests.bench.synthetic import first_right, result, runs


def difference(first, second, **options):
    estimates = estimate_task({"first": first, "second": second}, **options)
    return compare(estimates["first"], estimates["second"])


def test_one_seed_gives_scipys_paired_percentile_interval():
    first, second = runs("a", "t", 74, [0], rows=1000), runs("b", "t", 70, [0], rows=1000)
    answers = [100 * each[0]["tallies"].earned for each in (first, second)]
    expected = stats.bootstrap(
        answers, lambda a, b, axis: (a - b).mean(axis), paired=True, method="percentile", n_resamples=5000, rng=0
    ).confidence_interval
    found = difference(first, second)
    assert (found.low, found.high) == pytest.approx(expected, abs=0.21)  # unpaired, each end would move by 1.1
    assert found.one_seed


def test_a_macro_average_is_resampled_as_scikit_learn_would_score_it():
    generator = np.random.default_rng(0)
    gold = generator.choice(3, 150, p=[0.6, 0.3, 0.1])
    guesses = [np.where(generator.random(150) < skill, gold, generator.choice(3, 150)) for skill in (0.8, 0.5)]

    def run(guess):
        marks = [[(f"{a}", 2 * (a == b), 1), (f"{b}", 0, 1)] for a, b in zip(gold, guess, strict=True)]
        tallies = MetricStats.of([f"{row}" for row in range(150)], marks)
        return [result("m", "t", 0, gold == guess, tallies=tallies, metrics={"accuracy": tallies.score()})]

    def gap(rows):
        return 100 * np.subtract(*(f1_score(gold[rows], guess[rows], average="macro") for guess in guesses))

    draws = [gap(generator.integers(150, size=150)) for _ in range(200)]
    found = difference(*map(run, guesses))
    assert found.value == pytest.approx(gap(np.arange(150)))
    assert (found.high - found.low) / 3.92 == pytest.approx(np.std(draws), rel=0.15)


def test_where_only_the_seeds_vary_it_is_welchs_interval():
    def alike_on_every_row(scores):
        return [result("m", "t", seed, np.full(50, score / 100)) for seed, score in enumerate(scores)]

    first, second = [71, 75, 72], [66, 67, 69, 60]
    found = difference(alike_on_every_row(first), alike_on_every_row(second))
    assert (found.low, found.high) == pytest.approx(
        stats.ttest_ind(first, second, equal_var=False).confidence_interval()
    )


@pytest.mark.parametrize(
    "case",
    [
        {"seeds": 1, "seed_std": 0},
        {"seeds": 3, "seed_std": 0},
        {"seeds": 3, "seed_std": 6},
        {"seeds": 2, "seed_std": 3, "tasks": 2},
    ],
)
@pytest.mark.slow
def test_equal_models_tie_about_95_times_in_100(case):
    generator = np.random.default_rng(0)
    assert 0.9 <= np.mean([simulate(generator, **case).verdict == "tie" for _ in range(200)]) <= 0.985


def test_a_real_gap_is_found_and_covered():
    generator = np.random.default_rng(0)
    found = [simulate(generator, 3, 1, gap=10) for _ in range(100)]
    assert sum(each.verdict == "better" for each in found) >= 85
    assert sum(each.low <= 10 <= each.high for each in found) >= 90


def test_an_interval_that_ends_on_zero_is_a_tie():
    # Three rows differ, and one draw in twenty has none of them.
    found = difference(first_right("a", "t", [53], rows=97), first_right("b", "t", [50], rows=97))
    assert (found.low, found.verdict) == (0, "tie")
    same = runs("a", "t", 70)
    assert difference(same, same).verdict == "tie"


def test_tasks_that_share_their_rows_are_not_counted_as_more_evidence():
    def width(*checksums):
        tasks = [
            estimate_task({m: first_right(m, checksum, [count], rows=1000) for m, count in (("a", 700), ("b", 500))})
            for checksum in checksums
        ]
        found = compare(*(average([task[model] for task in tasks]) for model in "ab"))
        return found.high - found.low

    assert width("x", "x") == pytest.approx(width("x"))
    assert width("x", "y") == pytest.approx(width("x") / 2**0.5, rel=0.08)


def test_a_shared_rank_never_holds_two_models_that_differ():
    noise = np.random.default_rng(0).normal(size=(5, 2000))
    means = {"a": 80, "b": 78, "c": 76, "d": 75, "e": 50}  # a gap of 2.8 is significant: b ties with both a and c
    averages = {
        name: ScoreEstimate(mean, row, (), False) for (name, mean), row in zip(means.items(), noise, strict=True)
    }
    assert ranks(averages) == {"a": 1, "b": 1, "c": 3, "d": 3, "e": 5}


def test_memory_is_bounded_and_the_result_does_not_depend_on_the_bound(monkeypatch):
    first, second = runs("a", "t", 71, [0], rows=50_000), runs("b", "t", 70, [0], rows=50_000)
    tracemalloc.start()
    found = difference(first, second, draws=200)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 50e6  # the weights alone are 80 MB
    monkeypatch.setattr(comparison, "_MAX_WEIGHTS_IN_MEMORY", 170_000)
    assert difference(first, second, draws=200) == found
