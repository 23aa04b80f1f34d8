import pytest
from hypothesis import given
from hypothesis import strategies as st

from exact_boinc.reports.charts import Axis, Chart, Series, band, sampled
from exact_boinc.reports.rendering import compact

MEASURES = st.lists(st.just(0.0) | st.floats(1e-45, 1e39), min_size=1, max_size=4)


@given(MEASURES, st.booleans())
def test_an_axis_holds_its_values_and_has_a_few_distinct_ticks(values, log):
    axis = Axis.over(values, log=log)
    assert all(0 <= axis.place(value) <= 1 for value in values)
    labels = [tick.label for tick in axis.ticks]
    assert 1 <= len(set(labels)) == len(labels) <= 8
    assert all(-1e-6 <= tick.place <= 1 + 1e-6 for tick in axis.ticks)


@pytest.mark.parametrize(
    ("axis", "labels"),
    [
        (Axis.over([0, 12_500]), "0 5k 10k"),
        (Axis.over([0, 1], whole=True), "0 1"),
        (Axis.over([0.91, 1], percent=True), "92% 94% 96% 98% 100%"),
        (Axis.over([7840, 4e6], log=True), "10k 30k 100k 300k 1M 3M"),
        (Axis.over([0, 1e-6, 0.02], log=True), "1e-6 1e-5 0.0001 0.001 0.01"),
    ],
)
def test_ticks_are_round_numbers(axis, labels):
    assert [tick.label for tick in axis.ticks] == labels.split()


def test_rounding_can_reach_the_next_suffix():
    assert [compact(value) for value in (999.4, 999_999, 1_234_567)] == ["999", "1M", "1.23M"]


@pytest.mark.parametrize(
    ("series", "path"),
    [
        (Series("line", [(0, 1), (5, 10)], ""), "M0 1000L500 500h0"),
        (Series("steps", [(0, 1), (2, 1), (5, 10)], ""), "M0 1000L500 1000L500 500L1000 500"),
        (Series("dots", [(1, 10), (1, 10), (10, 100)], ""), "M100 500h0M1000 0h0"),
        (
            Series("links", [(0, 1), (5, 10), (1, 1), (2, 1)], ""),
            "M0 1000L500 500M100 1000L200 1000",
        ),
        (band([(1, 1)], [(1, 10)], ""), "M100 1000L1000 1000L1000 500L100 500Z"),
    ],
)
def test_paths_lie_on_the_grid_with_larger_values_higher(series, path):
    assert Chart(Axis("", 0, 10), Axis("", 0, 2, log=True), [series]).path(series) == path


def test_a_sample_keeps_both_ends():
    assert sampled(range(101), most=5) == [0, 25, 50, 75, 100]
