"""The race of designs."""

import dataclasses
import html
import re
import shlex
from array import array
from collections import Counter
from copy import deepcopy

import numpy as np
import onnx
import pytest
from msgspec.structs import replace

from exact_boinc.reports import views
from exact_boinc.store.database import Store
from exact_boinc.studies.lifecycle import abandon, assimilate, issue
from exact_boinc.studies.search import records, results
from exact_boinc.studies.search.refitting import Refitter
from exact_boinc.studies.search.request import SearchRequest
from exact_core.data.examples import ChannelScale, Examples, Pack, PreparedData
from exact_core.data.preprocessing import Preprocessing
from exact_core.formats.model import read_model
from exact_core.formats.onnx import to_onnx
from exact_core.genome.genes import Shape
from exact_core.genome.layout import convnet
from exact_core.jobs import run_job
from exact_core.kernel.rng import Stream
from exact_core.search.budget import Budget, Usage
from exact_core.search.layers import breeding, comparison, rationing
from exact_core.search.layers.comparison import Losses
from exact_core.search.layers.design import Space
from exact_core.search.layers.halving import Entry, Rung
from exact_core.search.layers.race import Heat
from exact_core.search.layers.sizing import DataSize
from exact_core.search.presets import load_settings
from exact_core.tasks.regression import Regression
from tests.support.cli import exact
from tests.support.models import model_of
from tests.support.searches import small_search, stripes
from tests.support.simulation import Simulation, really_trained, strategy_for

NARROW = {"layers": {"width": 8}}


def dots():
    """A dot's class is whether its column is odd, which the usual shift makes unlearnable."""
    draw = np.random.default_rng(0)

    def examples(count):
        images, columns = (
            draw.integers(0, 60, (count, 12, 12), np.uint8),
            draw.integers(3, 9, count),
        )
        images[range(count), 6, columns] = 255
        return Examples(images.tobytes(), array("H", (columns % 2).tolist()))

    pack = Pack(Shape(1, 12, 12), 2, (ChannelScale(0.12, 0.1),), examples(64), examples(80))
    return PreparedData(pack, examples(80), ("even", "odd"), Preprocessing())


def run(search, at_once=1, is_lost=lambda job: False):
    out = []
    while True:
        while len(out) < at_once and (job := issue(search)):
            out.append(job)
        if not out:
            return search
        if is_lost(job := out.pop(0)):
            abandon(search, job.number, "lost")
        else:
            assimilate(search, job.number, run_job(job.content, search.pack()))


@pytest.fixture
def store(tmp_path):
    with Store.open(tmp_path / "my searches.db", create=True) as opened:
        yield opened


def raced(store, changes=NARROW, genomes=30, **how):
    request = SearchRequest(changes=changes, budget=Budget(genomes))
    return run(small_search(store, request, data=dots(), workers=how.get("at_once")), **how)


def heats(simulation):
    return [Heat.of(trial.memo) for trial in simulation.trials.values() if trial.memo]


def test_a_design_that_suits_the_data_wins_and_is_reported(store, tmp_path, monkeypatch):
    plain = raced(store, NARROW | {"training": {"epochs": 30}})
    assert results.account(plain) == "One network was trained, and no other tried."
    assert results.test_headline(plain, records.best(plain).number).accuracy < 0.7
    page = views.page(plain)
    assert not any(f'id="{it}"' in page for it in ("designs", "cost", "operators", "population"))

    search = raced(store)
    best = results.verify(search, None, lambda _: None)
    assert results.test_headline(search, best.number).accuracy > 0.95
    assert "shift" not in results.augmentations(search)
    page = views.page(search)
    assert "where the usual network had" in page.partition("<nav>")[0]
    assert "no shift" in page.partition('id="designs"')[2]
    monkeypatch.chdir(tmp_path)
    commands = re.findall('class="command">exact (.*?)</code>', page)
    export, verify = (shlex.split(html.unescape(it)) for it in commands)
    exact(*export)
    assert read_model((tmp_path / "network.model").read_bytes()).genome.cost.macs < best.cost.macs
    assert best.result_digest in exact(*verify)


def test_only_a_race_that_has_ended_has_a_winner(store):
    search = small_search(store, SearchRequest(changes=NARROW, budget=Budget(30)), data=dots())
    named = []
    while job := issue(search):
        assimilate(search, job.number, run_job(job.content, search.pack()))
        named += re.findall("the (leader|winner)'s", results.account(search))
    assert (named[0], named[-1]) == ("leader", "winner")


def test_a_fold_repeats_the_race(store):
    search = raced(store, genomes=24)
    refitter, pack = Refitter.of(search, None, None, threads=1), dots().pack
    choice = refitter.choose(pack.training, pack.validation, lambda _: None)
    assert choice.state.challenger
    assert choice.trial.plan.shift == 0


def test_many_workers_race_and_then_share_the_winner_though_jobs_are_lost(store):
    search = raced(store, genomes=40, at_once=3, is_lost=lambda job: job.number % 7 == 1)
    best = results.verify(search, None, lambda _: None)
    assert results.test_headline(search, best.number).accuracy > 0.95
    assert "where the usual network had" in results.account(search)
    assert "updates from workers" in results.account(search)


def test_the_limit_holds_for_the_exported_file_and_is_used(store):
    search = raced(store, {"max_macs": 20_000, "training": {"flip": True}}, genomes=24)
    assert all(it.cost.macs <= 20_000 for it in records.genomes(search))
    model = results.model(search)
    assert 14_000 < model.genome.cost.macs == records.best(search).cost.macs
    assert "mirrored" not in {it.name for it in onnx.load_from_string(to_onnx(model)).graph.node}


def test_the_usual_design_climbs_every_rung_and_the_schedule_ends_in_time():
    search = Simulation(strategy_for("fast", NARROW, operations_per_second=1e8), speed=1e8)
    search.run(Budget(minutes=10), really_trained(search.strategy))
    race, tried = search.state.race, heats(search)
    assert [it.rung for it in tried if it.is_usual] == list(range(race.top + 1))
    trials = Counter(it.rung for it in tried)
    assert trials[0] > 1.5 * trials[1] > 2
    assert race.end.seconds < 0.85 * 600
    rest = [it for it in search.trials.values() if not it.memo]
    assert rest[0].plan.anneal_from == 0
    assert search.jobs[rest[0].number].weights == search.weights(race.leader.number)
    assert 0.9 * 600 < next(it.returned_at for it in rest if it.plan.anneal_to == 1) < 600


def test_a_larger_budget_trains_the_winner_on_in_one_line():
    search = Simulation(strategy_for("fast", {"layers": {"width": 4}}))
    search.run(Budget(24), really_trained(search.strategy))
    search.run(Budget(30), really_trained(search.strategy))
    assert [search.trial(number).parents for number in range(25, 31)] == [
        (n,) for n in range(24, 30)
    ]


def test_the_seed_alone_decides_a_budget_of_genomes_and_asking_again_changes_nothing(monkeypatch):
    def jobs(speed):
        strategy = strategy_for("fast", {"layers": {"width": 4}}, operations_per_second=speed)
        ask = strategy.ask

        def twice(state, *arguments):
            before, found = deepcopy(state), ask(state, *arguments)
            assert (state, ask(state, *arguments)) == (before, found)
            return found

        monkeypatch.setattr(strategy, "ask", twice)
        search = Simulation(strategy, speed=speed)
        issued = search.run(Budget(24), really_trained(strategy))
        assert len(heats(search)) > 12
        return issued

    assert jobs(1e9) == jobs(7e10)


@pytest.mark.parametrize(
    ("images", "budget", "changes", "races"),
    [
        (2000, Budget(minutes=3), {}, True),
        (2000, Budget(30), {}, True),
        (45_000, Budget(minutes=10), {}, False),
        (45_000, Budget(30), {}, False),
        (2000, Budget(20), {}, False),
        (2000, Budget(minutes=3), {"training": {"epochs": 5}}, False),
    ],
)
def test_only_a_budget_with_time_to_spare_has_a_race(images, budget, changes, races):
    problem = strategy_for("fast", data=stripes(32, 3), operations_per_second=150e9).problem
    problem = dataclasses.replace(problem, data=replace(problem.data, training_images=images))
    settings = load_settings("fast", {"layers": {"width": 32}, **changes})
    space = Space(settings, DataSize(problem.data.shape, 3, images))
    assert bool(rationing.Ration.of(problem, space, Usage(budget))) == races


def test_a_steep_learning_curve_leaves_little_for_trials():
    def share(*curve, passes=10):
        return rationing.share_for_trials(rationing.steepness(*curve, passes))

    assert share((1.0, 0.5), 0.2, 0.2) < 0.2 < share((1.0, 0.7), 0.1, 0.2) < 0.5
    assert share((1.0, 0.5), 0.0, 0.2) == rationing.LARGEST_SHARE
    assert share((0.66, 0.65), 0.4, 0.4) < 1 / 3  # It has not begun to learn.
    assert share((1.0, 0.5), 0.2, 0.2, passes=300) > 0.5


@pytest.mark.parametrize(("images", "may_erase"), [(90, False), (5000, True)])
def test_a_regression_tries_small_patches_first_and_alters_images_only_if_it_can_tell(
    images, may_erase
):
    data = DataSize(Shape(3, 256, 256), 1, images, Regression)
    space = Space(load_settings("fast", {}), data)
    first = breeding.first_population(space, space.usual)
    assert [(it.stages, it.head) for it in first[:2]] == [(1, "mean")] * 2
    assert ("erase" in space.alleles) == any(it.contrast for it in first) == may_erase


@pytest.mark.parametrize("tries", [1, 5, 50])
@pytest.mark.parametrize("shots", [1, 10])
def test_luck_seldom_beats_the_usual_design_and_a_true_gain_does(tries, shots):
    draw, count = np.random.default_rng(0), 100 * shots
    groups = np.repeat(range(100), shots).tolist()
    images = Examples(b"", array("H", [0] * count), groups=groups)

    def wins(gain):
        def losses(mean):
            return Losses(
                np.repeat(draw.normal(mean, 0.3, 100), shots), np.full(count, 1 / count), 0
            )

        return losses(1 - gain).beat(losses(1), images, tries)

    assert sum(wins(0) for _ in range(3000)) < 3000 * 1.4 / max(tries + 1, 6)
    assert all(wins(0.25) for _ in range(20))


@pytest.mark.parametrize(("copies", "is_sure"), [(1, False), (50, True)])
def test_wider_margins_on_a_few_images_are_no_gain(copies, is_sure, monkeypatch):
    """Both networks are wrong about the same image in 21, and one is surer of that mistake."""
    labels = np.tile([0] * 12 + [1] * 7 + [2] * 2, copies)
    images = Examples(b"", array("H", labels.tolist()))
    model = model_of(convnet(Shape(1, 8, 8), 3, 4).genome())

    def losses(truth_when_wrong):
        table = np.float32(0.05 + 0.85 * np.eye(3)[labels])
        table[::21] = truth_when_wrong, 0.95 - truth_when_wrong, 0.05
        monkeypatch.setattr(comparison, "answers", lambda *_: table)
        return Losses.of(model, images, balanced=True)

    assert losses(0.3).beat(losses(0.001), images, tries=2) == is_sure


def test_a_rung_promotes_its_best_third():
    rung, promoted = Rung(), []
    for number, loss in enumerate([5, 4, 6, 7, 8, 9, 1, 9, 9]):
        rung = rung.with_entry(Entry(loss, number, None, 1))
        if entry := rung.next_up():
            rung = rung.promoting(entry)
            promoted.append((number, entry.loss))
    assert promoted == [(2, 4), (5, 5), (8, 1)]


def test_a_rung_of_thousands_stays_small_and_still_promotes_its_best_third():
    rung, promoted = Rung(), []
    for number, loss in enumerate(np.random.default_rng(0).random(3000).tolist()):
        rung = rung.with_entry(Entry(loss, number, None, 1))
        if entry := rung.next_up():
            rung = rung.promoting(entry)
            promoted.append(entry.loss)
    assert len(rung.best) < 50
    assert len(promoted) > 950
    assert np.quantile(promoted, 0.95) < 0.4


@pytest.mark.parametrize(
    "shape", [(1, 1, 1), (3, 2, 3), (2, 1, 40), (1, 900, 1), (50, 7, 7), (3, 200, 130)], ids=str
)
def test_children_are_networks_and_keep_what_the_user_has_set(shape):
    changes = {"training": {"shift": 3, "flip": False}, "hyperparameters": {"batch_size": 20}}
    space = Space(load_settings("fast", changes), DataSize(Shape(*shape), 4, 500))
    designs, operators = [space.usual, *breeding.first_population(space, space.usual)], set()
    for turn in range(150):
        child = breeding.bred(space, designs[::-1], Stream(0, "test", turn))
        if space.allows(child.design):
            designs.append(child.design)
            operators.update(child.operators)
    assert len(set(designs)) > 60
    assert {"crossover", "simplex", "head", "mixup"} <= operators
    held = {(it.shift, it.shift_axis, it.flip, it.batch_size) for it in designs}
    assert held == {(3, "both", False, 20)}


def test_a_signals_filters_meet_no_padding_beside_it():
    space = Space(load_settings("fast", {}), DataSize(Shape(3, 1, 300), 4, 500))
    for design in filter(
        space.allows, [space.usual, *breeding.first_population(space, space.usual)]
    ):
        assert {edge.window.down for edge in space.genome(design).edges} == {(1, 1, 0, 1)}
