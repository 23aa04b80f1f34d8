"""Judging optimizers."""

from array import array
from dataclasses import replace

import msgspec
import pytest

from exact_core.federated.baselines import PLAIN_GRID, best_choice
from exact_core.federated.comparison import Experiment, compare
from exact_core.federated.federation import FederationData, federate
from exact_core.federated.rows import Holdout, Rows
from exact_core.federated.scores import Record, Scores, Trial, macro_f1, summarise
from exact_core.federated.silo_file import write_holdout
from exact_core.kernel.rng import Stream
from tests.support.silos import SCHEMA, clusters, silo_file, small_request

EVALUATION = {"seeds": 2, "tuning_seeds": 1}
TRAINING = {"episodes": 5, "horizon": 30, "initial_deviation": 0.3}
SETTINGS = small_request(TRAINING, hidden="4,6", evaluation=EVALUATION)
DATA = FederationData(
    common=silo_file(rows=Rows.none()),
    silos=[silo_file(1), silo_file(2)],
    holdout=write_holdout(Holdout(SCHEMA, clusters(8), clusters(9))),
)
BASELINES = [f"{n}-{rate}" for n in ("adam", "rmsprop", "sgd") for rate in ("tuned", "default")]
BASELINES += "adamw-tuned", "adamw-federated"


@pytest.fixture(scope="module")
def optimizers():
    return list(federate(SETTINGS, DATA.silos))[-1].optimizers


@pytest.fixture(scope="module")
def found(optimizers):
    return compare(SETTINGS, DATA, optimizers).optimizers


def test_all_arms_start_from_the_same_models_and_learn(found):
    assert set(found) == {"lstm-federated", "lstm-local", "lstm-centralized", *BASELINES}
    losses = [summary.final_loss for summary in found.values()]
    assert losses == sorted(losses)
    assert len({summary.curve[0] for summary in found.values()}) == 1
    # The silos may choose together what each would choose alone.
    apart = [it.mean_loss for name, it in found.items() if name != "adamw-federated"]
    assert len(set(apart)) == len(apart)
    for name, summary in found.items():
        assert name.endswith("default") or min(summary.f1, summary.auc) > 0.8
        assert sum(summary.curve) / 30 == pytest.approx(summary.mean_loss)
    assert found["adam-tuned"].mean_loss < found["adam-default"].mean_loss / 2
    assert found["adam-default"].rates == {1: 0.001, 2: 0.001}


def test_threads_change_no_figure_and_progress_ends_at_one(optimizers, found):
    shares = []
    threaded = compare(SETTINGS, DATA, optimizers, workers=3, on_progress=shares.append)
    assert threaded.optimizers == found
    assert shares == sorted(shares)
    assert shares[-1] == pytest.approx(1, abs=0.1)


def test_an_interrupt_ends_the_comparison_early(optimizers):
    shares = []

    def interrupt(share):
        shares.append(share)
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        compare(SETTINGS, DATA, optimizers, workers=2, on_progress=interrupt)
    assert max(shares) < 0.5


def test_the_holdout_decides_no_rate_and_its_test_rows_no_training(optimizers, found):
    def with_holdout(training, test):
        holdout = write_holdout(Holdout(SCHEMA, training, test))
        return compare(SETTINGS, replace(DATA, holdout=holdout), optimizers).optimizers

    noise = Rows(clusters(5).values, array("H", sorted(clusters(5).classes)))
    other_test, other_training = with_holdout(clusters(8), noise), with_holdout(noise, noise)
    for name, summary in found.items():
        assert other_test[name].curve == summary.curve != other_training[name].curve
        assert other_test[name].final_loss != summary.final_loss
        assert other_training[name].rates == summary.rates


def test_the_local_arm_is_a_federation_of_one():
    settings = small_request(TRAINING, hidden="4", evaluation=EVALUATION)
    data = replace(DATA, silos=DATA.silos[:1])
    alone = list(federate(settings, data.silos))[-1].optimizers
    found = compare(settings, data, alone).optimizers
    assert found["lstm-local"] == found["lstm-federated"]


def test_fine_tuning_goes_to_every_learned_optimizer(optimizers, found):
    evaluation = EVALUATION | {"fine_tune_episodes": 2}
    settings = small_request(TRAINING, hidden="4,6", evaluation=evaluation)
    tuned = compare(settings, DATA, optimizers).optimizers
    assert {name for name in found if tuned[name] == found[name]} == set(BASELINES)


def test_only_public_silos_are_compared(optimizers, found):
    comparison = compare(SETTINGS, replace(DATA, silos=[None, DATA.silos[1]]), optimizers)
    assert comparison.optimizers["lstm-local"].silos == {2: found["lstm-local"].silos[2]}
    assert comparison.notes == ["only the public silos are compared"]


def test_without_a_public_silo_there_is_no_local_or_centralised_arm(optimizers, found):
    private = compare(SETTINGS, replace(DATA, silos=[None, None]), optimizers).optimizers
    assert set(private) == {"lstm-federated", *BASELINES}
    assert private["lstm-federated"] == found["lstm-federated"]


def test_tuning_looks_between_the_coarse_rates_and_past_divergence():
    found = best_choice(PLAIN_GRID, lambda rate, _: abs(rate - 0.02) if rate < 1 else float("inf"))
    assert found == (0.021, 0)


def test_macro_f1():
    assert macro_f1([0, 0, 0, 1, 1, 2], [0, 0, 1, 1, 3, 2]) == pytest.approx((0.8 + 0.5 + 1) / 4)
    assert macro_f1([0] * 19 + [1], [0] * 20) == pytest.approx(19 / 39)


def trial(loss):
    return Trial(Scores(loss, loss, 1, 1), [loss, loss])


def test_the_spread_is_over_seeds_and_not_over_silos():
    summary = summarise({1: Record([trial(1), trial(3)]), 2: Record([trial(11), trial(13)])})
    assert (summary.mean_loss, summary.spread.mean_loss) == (7, pytest.approx(2**0.5))
    assert (summary.silos[2].mean_loss, summary.curve) == (12, [7, 7])


def test_one_diverged_run_voids_the_mean_and_leaves_valid_json():
    summary = summarise({1: Record([trial(1), Trial(Scores())]), 2: Record([trial(2), trial(2)])})
    found = msgspec.to_builtins(summary)
    assert (found["mean_loss"], found["curve"], found["silos"][2]["mean_loss"]) == (None, [], 2)


def test_rates_are_tuned_on_rows_that_the_model_has_not_seen():
    """On labels of pure noise, the rate that fits fastest is the worst."""
    draws = Stream(0, "noise")
    noise = replace(clusters(1), classes=array("H", (draws.below(3) for _ in range(60))))
    data = replace(DATA, silos=[silo_file(rows=noise)] * 2)
    settings = small_request(TRAINING | {"horizon": 200}, hidden="30,30")
    assert Experiment(settings, data).tuned("adam", 1).rate < 0.01
