from statistics import fmean

import pytest

from exact_boinc.reports.federation.curves import comparison_chart, mixture_chart, probe_charts
from exact_boinc.reports.federation.preview import preview
from exact_boinc.studies.federation.records import Round, rounds
from exact_boinc.studies.federation.rounds import Contribution
from exact_core.federated.settings import FederationSettings
from tests.reports.scenes import small_federation


def turn(curve, shares):
    return Contribution(curve=curve, shares=shares, problem=None if curve else "diverged")


# In the second round silo 1 diverges, and in the third both do.
ROUNDS = [
    Round(number, 0, 0, {1: turn(one, shares), 2: turn(two, {})})
    for number, one, two, shares in [
        (1, [4, 2], [2, 2], {1: 0.75, 2: 0.25}),
        (2, None, [2, 1], {2: 1}),
        (3, None, None, {1: 0.5, 2: 0.5}),
    ]
]
TWO = FederationSettings(hidden=((1,), (1,)), names=("north", "south"))


def lines(chart):
    return {series.name: list(series.points) for series in chart.series}


def test_probe_losses_leave_out_what_diverged():
    by_silo, by_round = probe_charts(ROUNDS, TWO)
    assert lines(by_silo) == {"north": [(1, 3)], "south": [(1, 2), (2, 1.5)]}
    assert lines(by_round) == {"Round 2": [(1, 2), (2, 1)], "Round 1": [(1, 3), (2, 2)]}
    assert probe_charts(ROUNDS[2:], TWO) == []


def test_mixing_weights_are_stacked_by_round():
    bands = lines(mixture_chart(ROUNDS, 1, TWO))
    assert bands["north"][1::2] == [(0.5, 0.75), (1.5, 0), (2.5, 0.5)]
    assert bands["south"][::2] == bands["north"][1::2]
    assert [top for _, top in bands["south"][1::2]] == pytest.approx([1, 1, 1])


def test_a_diverged_baseline_has_no_curve():
    curves = {"lstm-federated": [2, 1], "sgd-tuned": [2, 1.5], "sgd-default": []}
    assert lines(comparison_chart(curves)) == {
        "lstm-federated": [(1, 2), (2, 1)],
        "sgd-tuned": [(1, 2), (2, 1.5)],
    }


def test_the_preview_gives_baselines_the_probe_s_own_model_and_batches(store, tmp_path):
    federation = small_federation(store, "f", tmp_path)
    last = rounds(federation)[-1]
    number, silo, curves = preview(federation, last)

    assert (number, silo) == (2, 3)
    assert list(curves) == ["lstm-federated", "adam-tuned", "rmsprop-tuned", "sgd-tuned"]
    assert curves["lstm-federated"] == last.silos[3].curve
    assert {curve[0] for curve in curves.values()} == {last.silos[3].curve[0]}
    # At its default rate Adam gets nowhere in so few steps.
    assert fmean(curves["adam-tuned"][-5:]) < 0.6 * curves["adam-tuned"][0]
    assert preview(federation, ROUNDS[2]) is None
