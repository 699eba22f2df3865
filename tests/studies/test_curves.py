import pytest

from chinese_electra.studies.curves import Point, saving

CURVE = [Point("a@1", [40], 1, 10), Point("a@100", [49, 51], 100, 40), Point("a@200", [48], 200, 80)]


@pytest.mark.parametrize(
    ("score", "flops", "seconds", "bound"), [(45, 40, 6, ""), (50, 4, 3, ""), (30, 400, 12, "≥"), (60, 2, 1.5, "<")]
)
def test_a_saving_is_interpolated_on_a_log_scale_and_never_extrapolated(score, flops, seconds, bound):
    assert saving(Point("b@400", [score], 400, 120), CURVE) == (pytest.approx(flops), pytest.approx(seconds), bound)
