"""Which results are merged, which challengers win, and how the jobs are shared out."""

import random

import msgspec
import pytest

from exact_core.evolution.siblings import Challenger, Peer, Siblings, varied
from exact_core.genome.recipe import LAYER_HYPERPARAMETERS, Hyperparameters
from exact_core.kernel.rng import Stream


def usual(draw, loss=1.0, travel=5.0):
    return Peer(loss * draw.lognormvariate(0, 0.03), travel * draw.lognormvariate(0, 0.01))


def after_copies(draw):
    siblings = Siblings()
    for _ in range(32):
        siblings.note(usual(draw), None, is_merged=True)
    return siblings


def test_a_hostile_third_does_not_move_the_standard():
    draw = random.Random(0)
    siblings = after_copies(draw)
    for _ in range(50):
        for result in usual(draw), usual(draw), Peer(3, 50):
            objection = siblings.objection(result)
            assert (objection is None) == (result.travel < 50)
            siblings.note(result, None, is_merged=not objection)
    assert "loss is far higher" in siblings.objection(Peer(1.5, 5))
    assert "far less" in siblings.objection(Peer(0.9, 0))


def wins(seed, trial, **difference):
    draw = random.Random(seed)
    siblings = after_copies(draw)
    first = siblings.enlist(Challenger(trial, LAYER_HYPERPARAMETERS), 1)
    while first in siblings.challengers:
        siblings.note(usual(draw), None, is_merged=True)
        siblings.note(usual(draw, **difference), first, is_merged=True)
        if siblings.decide(first):
            return True
    return False


@pytest.mark.parametrize(
    ("trial", "difference", "least", "most"),
    [
        ("structure", {}, 0, 3),
        ("structure", {"loss": 0.95}, 90, 100),
        ("structure", {"loss": 1.03}, 0, 0),
        ("hyperparameters", {"loss": 0.95, "travel": 5.2}, 90, 100),
        ("hyperparameters", {"loss": 0.9, "travel": 4}, 0, 0),
    ],
    ids=["no better", "better", "worse", "a better recipe", "merely smaller steps"],
)
def test_only_a_clear_gain_wins(trial, difference, least, most):
    assert least <= sum(wins(seed, trial, **difference) for seed in range(100)) <= most


def test_jobs_go_where_they_gain_most():
    def shares(results_per_round_trip, **state):
        siblings = Siblings(**state)
        siblings.note_lineage(1.0, 0.97, results_per_round_trip)
        return siblings.shares()

    assert Siblings().shares() == {}
    assert shares(8)["structure"] < 0.05 < shares(64)["structure"] < shares(1000)["structure"]
    assert sum(shares(10**6).values()) == 0.5
    spent = {"structure": 200, "hyperparameters": 200}
    measured = shares(8, spent=spent, won={"structure": 0.05})
    assert measured["structure"] == pytest.approx(6 * measured["hyperparameters"])


def test_challengers_whose_jobs_never_return_do_not_pile_up():
    siblings = Siblings()
    for number in range(1, 5000):
        siblings.enlist(Challenger("structure", LAYER_HYPERPARAMETERS), number)
    assert len(msgspec.json.encode(siblings)) < 20_000


def test_varied_hyperparameters_stay_valid():
    recipe = LAYER_HYPERPARAMETERS
    for step in range(2000):
        recipe = varied(recipe, Stream(step // 50, "test"))
        assert msgspec.convert(msgspec.to_builtins(recipe), Hyperparameters) == recipe
