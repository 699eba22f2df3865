import pytest

from chinese_electra.studies.estimates import Point, Saving, flops_saving, seconds_by_device, time_saving
from chinese_electra.studies.folder import Replicate
from chinese_electra.studies.reporting import _ratio

CURVE = [
    Point("a@1", [40], 1, {"quick": 10}),
    Point("a@100", [49, 51], 100, {"quick": 40, "slow": 200}),
    Point("a@200", [48], 200, {"quick": 80}),
]


@pytest.mark.parametrize(
    ("score", "flops", "seconds", "bound"), [(45, 40, 6, ""), (50, 4, 3, ""), (30, 400, 12, "≥"), (60, 2, 1.5, "<")]
)
def test_a_saving_is_interpolated_on_a_log_scale_and_never_extrapolated(score, flops, seconds, bound):
    point = Point("b@400", [score], 400, {"quick": 120})
    assert flops_saving(point, CURVE) == (pytest.approx(flops), bound)
    assert time_saving(point, CURVE) == (pytest.approx(seconds), bound)


@pytest.mark.parametrize(
    ("seconds", "expected"),
    [({"slow": 600}, (3, "≥")), ({"slow": 600, "quick": 120}, (pytest.approx(6), "")), ({"third": 600}, None)],
)
def test_times_are_compared_on_one_device_only(seconds, expected):
    assert time_saving(Point("b@400", [45], 400, seconds), CURVE) == expected


def test_seeds_from_two_machines_are_not_averaged():
    runs = [{"device": device, "cost": {"cpu_seconds": time}} for device, time in [("a", 90), ("b", 10), ("b", 20)]]
    replicates = [Replicate("arm", seed, run, {}, {}, frozenset(), str(seed)) for seed, run in enumerate(runs)]
    assert list(seconds_by_device(replicates).items()) == [("b", 15), ("a", 90)]


@pytest.mark.parametrize(
    ("ratio", "bound", "shown"), [(3.9989, "≥", "≥ 3.99"), (1.001, "<", "< 1.01"), (3.9989, "", "4.00")]
)
def test_rounding_never_strengthens_a_bound(ratio, bound, shown):
    assert _ratio(Saving(ratio, bound)) == shown
