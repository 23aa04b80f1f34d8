"""Meta-training: it learns, and it gets out of a stall."""

from array import array
from dataclasses import replace
from functools import partial

import pytest

from exact_core.errors import SettingsError
from exact_core.federated.learner import RoundPosition
from exact_core.federated.optimizee import parameter_count, progress_of
from exact_core.federated.rows import Rows
from exact_core.federated.scores import trained
from exact_core.federated.settings import federation_settings
from exact_core.federated.truncated import Truncated, sample_coordinates
from exact_core.kernel.lstm import HEAD_WEIGHT_COUNT
from exact_core.kernel.rng import Stream
from exact_core.optimizer import Optimizer, Stepper
from tests.support.silos import FEATURES, small_problem

PROBLEM = small_problem(
    episodes=16, horizon=60, patience=99, initial_deviation=0.01, meta_rate=0.01
)


def progress_with(optimizer, problem=PROBLEM):
    return progress_of(
        trained(problem, partial(Stepper, optimizer), 99, problem.training.horizon).losses
    )


@pytest.mark.parametrize("inputs", ["adam", "log-sign"])
def test_an_optimizer_that_moved_nothing_learns_to_train(inputs):
    start = Optimizer.untrained(inputs, 0.1, seed=0)
    assert progress_with(start) == pytest.approx(0, abs=0.01)
    assert progress_with(Truncated(start, [PROBLEM], 0, RoundPosition()).run()) > 0.5


def test_a_stall_is_noticed_and_the_restart_learns():
    """The head's tanh is saturated: all parameters drift one way, and no gradient gets through."""
    start = Optimizer.untrained("adam", 0.1, seed=0)
    start.weights[-HEAD_WEIGHT_COUNT] = -50
    assert progress_with(Truncated(start, [PROBLEM], 0, RoundPosition()).run()) < 0.02

    learner = Truncated(
        start, [small_problem(horizon=60, initial_deviation=0.01)], 0, RoundPosition()
    )
    assert progress_with(learner.run()) > 0.5
    assert learner.restarts == 1


@pytest.mark.parametrize("inputs", ["adam", "log-sign"])
def test_a_restart_gets_a_deep_model_off_its_plateau(inputs):
    problem = small_problem((8, 8), initial_deviation=0.01, batch_size=128)
    learner = Truncated(Optimizer.untrained(inputs, 0.1, seed=1), [problem], 1, RoundPosition())
    assert progress_with(learner.run(), problem) > 0.5
    assert learner.restarts == 1


def test_a_model_that_learns_only_the_classes_shares_has_stalled():
    """The rows are all alike, so the loss falls to the labels' entropy and no further."""
    rows = Rows(array("B", [0]) * 20 * FEATURES, array("H", [0] * 18 + [1, 2]))
    problem = replace(
        small_problem(episodes=2, patience=2, batch_size=512, meta_rate=1e-9), rows=rows
    )
    assert problem.prior_loss == pytest.approx(0.3944, abs=1e-4)
    start = Optimizer.untrained("adam", 0.1, seed=0).rewired_to_descend()
    assert progress_with(start, problem) > 0.4
    learner = Truncated(start, [problem], 0, RoundPosition())
    learner.run()
    assert learner.restarts == 1


def test_the_meta_rate_falls_to_zero_over_the_second_half():
    factors = [RoundPosition(round, 4).rate_factor(0) for round in (1, 2, 3, 4)]
    assert [*factors, RoundPosition(4, 4).rate_factor(1)] == [1, 1, 1, 0.5, 0]


def test_small_layers_are_sampled_whole_and_the_rest_stands_for_its_layer():
    chosen, importance = sample_coordinates((784, 20, 10), 512, Stream(0, "test"))
    weights = dict(zip(chosen, importance, strict=True))
    assert len(weights) == 512
    assert all(weights[coordinate] == 1 for coordinate in range(784 * 20, 15_910))
    assert sum(importance) == pytest.approx(15_910)


def test_a_budget_of_zero_takes_every_coordinate():
    chosen, importance = sample_coordinates((3, 2, 2), 0, Stream(0, "test"))
    assert (sorted(chosen), importance) == (list(range(14)), array("f", [1] * 14))


@pytest.mark.parametrize("hidden", ["5,10x20", " 5, 10X20", [5, [10, 20]]])
def test_hidden_is_text_or_a_list(hidden):
    assert federation_settings({"hidden": hidden}).hidden == ((5,), (10, 20))


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ({"hidden": "5,,6"}, "give each silo's width"),
        ({"hidden": "5,-1"}, "hidden"),
        ({"aggregate": "mode"}, "aggregate"),
        ({"training": {"episode": 3}}, "episode"),
        ({"training": {"meta_rate": float("nan")}}, "meta_rate"),
    ],
)
def test_a_bad_setting_is_named(values, cause):
    with pytest.raises(SettingsError, match=cause):
        federation_settings(values)


def test_a_model_past_the_limit_is_refused():
    with pytest.raises(SettingsError, match="784-1000-10 model has 795,010 parameters"):
        parameter_count((784, 1000, 10))
