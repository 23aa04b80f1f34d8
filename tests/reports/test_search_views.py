"""The figures on a search's page, against ones worked out another way."""

import base64
import io
from collections import Counter

import numpy as np
import pytest
from PIL import Image

from exact_boinc.reports.search import history
from exact_boinc.reports.search.genomes import ancestry, pareto
from exact_boinc.reports.search.mistakes import find_mistakes
from exact_boinc.reports.search.page import page
from exact_boinc.reports.search.tables import tables
from exact_boinc.studies.search import records, results
from exact_boinc.studies.search.records import GenomeRecord
from exact_core.formats.model import Model
from exact_core.formats.result import Score
from exact_core.genome.graph import Cost, Genome
from exact_core.genome.objective import CLASSES
from exact_core.genome.recipe import PAPER, Hyperparameters
from exact_core.genome.weights import Weights
from exact_core.search.paper.draft import edge_between
from exact_core.tasks import task_for
from exact_core.training.evaluation import probabilities
from exact_core.training.network import complete_weights
from exact_core.transfer.start import Start
from tests.reports.scenes import blotches, trained_search
from tests.support.genomes_by_hand import genome_of
from tests.support.searches import play, small_request, small_search, stripes


def genome(number, error, *, correct=5, size=1, rate=0.1, **changes):
    """Scored on ten images; by default the `number`th result, and still in the population."""
    values = {
        "number": number,
        "state": "trained",
        "parents": (),
        "operators": (),
        "hyperparameters": Hyperparameters(learning_rate=rate),
        "cost": Cost(nodes=1, edges=size, weights=10 * size, pixels=1, macs=size, training_macs=1),
        "job_digest": "",
        "result_digest": "",
        "arrival": number,
        "left_at": None,
        "in_population": True,
        "replayable": True,
        "issued_at": 0,
        "finished_at": 0,
        "reason": None,
        "seconds": 120.0 * number,
        "inserted": True,
        "kept_epoch": 1,
        "training": Score(100 - error, 10, 10),
        "validation": Score(error, correct, 10),
    }
    return GenomeRecord(**values | changes)


def points(chart, name):
    [series] = [series for series in chart.series if series.name == name]
    return list(series.points)


THREE = [genome(1, 40, rate=0.5, left_at=3), genome(2, 10, rate=0.25), genome(3, 20, rate=0.75)]


def test_fitness_follows_the_population():
    by_time, by_count = history.fitness_charts(THREE)
    assert by_time.x.title == "Running time (min)"
    assert points(by_time, "Best") == [(2, 4), (4, 1), (6, 1)]
    assert points(by_count, "Mean") == [(1, 4), (2, 2.5), (3, 1.5)]
    assert points(by_count, "Worst") == [(1, 4), (2, 4), (3, 2)]


def test_only_hyperparameters_that_vary_get_a_chart():
    charts, constants = history.traces(THREE)
    assert list(charts) == ["learning_rate"]
    assert (len(constants), constants["batch_size"], constants["kept_epoch"]) == (11, 50, 1)
    assert points(charts["learning_rate"], "Best genome") == [(1, 0.5), (2, 0.25), (3, 0.25)]
    assert points(charts["learning_rate"], "Mean") == [(1, 0.5), (2, 0.375), (3, 0.5)]


def test_insert_rates_count_every_result_though_the_chart_is_sampled():
    genomes = [
        genome(n, 1, operators=("resize", "resize") if n % 2 else ("add_node",), inserted=n % 4 > 0)
        for n in range(1, 1001)
    ]
    chart, table = history.operators([*genomes, genome(1001, 1, arrival=None, operators=("x",))])
    assert [(row.name, *row.counts) for row in table] == [
        ("resize", 1000, 1000),
        ("add_node", 500, 250),
    ]
    assert [series.points[-1] for series in chart.series] == [(1000, 0.5), (1000, 1)]


def test_the_pareto_front_has_no_dominated_genome_and_no_twin():
    pairs = [(5, 7), (1, 3), (5, 8), (9, 8), (3, 2), (1, 3), (20, 9)]
    genomes = [genome(n, 1, size=macs, correct=hits) for n, (macs, hits) in enumerate(pairs, 1)]
    genomes.append(genome(8, 1, validation=None, state="diverged"))
    found = pareto(genomes, genomes[3], task_for(CLASSES, "ab"))
    assert [each.number for each in found.front] == [6, 3, 7]
    assert points(found.chart, "Best genome") == [(9, 0.8)]
    assert (len(points(found.chart, "Trained genomes")), found.left_out) == (4, 3)


def test_the_main_line_goes_through_fitter_and_untrained_parents():
    parents = [(), (1,), (1,), (1,), (3, 2)]
    genomes = [genome(n, 10 * n, parents=each) for n, each in enumerate(parents, 1)]
    genomes[0] = genome(1, 1, validation=None, state="diverged")
    found = ancestry(genomes, genomes[4])
    assert ([each.number for each in found.line], found.ancestors) == ([5, 3, 1], 3)
    assert points(found.chart, "Main line") == [(5, 5), (3, 3)]
    assert points(found.chart, "Ancestors by crossover") == [(2, 2)]


def test_the_tables_rank_each_column_by_its_own_score():
    members = [genome(1, 10, correct=6, size=1), genome(2, 20, correct=8, size=3)]
    found = tables(members, {1: Score(9, 10, 30), 2: Score(1, 30, 30)})
    assert found.splits == ["Training", "Validation", "Test", "Validation + test"]
    assert dict(found.errors) == {
        "Genome 1": [90, 10, 9, 19],
        "Best": [80, 10, 1, 19],
        "Mean": [85, 15, 5, 20],
        "Worst": [90, 20, 9, 21],
    }
    assert dict(found.accuracies)["Best"] == [1, 0.8, 1, 0.95]
    assert dict(found.weights)["Best"] == [30, 10, 30, 10]
    assert dict(found.edges)["Mean"] == [2, 2, 2, 2]

    partial = tables(members, {1: Score(9, 10, 30)})
    assert (found.is_complete, partial.is_complete) == (True, False)
    assert dict(partial.errors)["Genome 1"] == [90, 10, 9, 19]
    assert dict(partial.errors)["Best"] == [80, 10, None, None]


@pytest.mark.parametrize("channels", [1, 3])
def test_mistakes_are_those_of_the_exported_model(store, channels):
    data = blotches(["a", "b", "c"], channels, tested=700)
    search = trained_search(store, "blotches", data, genomes=3)
    number = records.best(search).number
    found = find_mistakes(search, number)

    table = np.reshape(probabilities(results.model(search), data.test.pixels), (-1, 3))
    truths, guesses = np.array(data.test.labels), table.argmax(axis=1)
    assert found.confusion == Counter(zip(truths, guesses, strict=True))
    assert {recall.label: recall.recall for recall in found.recalls} == {
        label: (guesses[truths == n] == n).mean() for n, label in enumerate("abc")
    }
    scored = results.test_score(search, number)
    assert found.scores.score().correct == scored.correct
    assert found.scores.score().error == pytest.approx(scored.error, rel=1e-5)

    place, worst = table[range(len(truths)), truths].argmin(), found.worst[0]
    assert worst[:3] == ("abc"[truths[place]], "abc"[guesses[place]], table[place].max())
    shown = Image.open(io.BytesIO(base64.b64decode(worst.image.picture.split(",")[1])))
    image = np.frombuffer(data.test.pixels, np.uint8).reshape(-1, channels, 6, 9)[place]
    assert np.array_equal(np.atleast_3d(shown), image.transpose(1, 2, 0))


def test_without_test_images_the_mistakes_are_on_the_validation_images(store):
    search = trained_search(store, "untested", blotches(["a", "b"], tested=0), genomes=1)
    found = find_mistakes(search, 1)
    assert found.split == "validation"
    assert found.scores.accuracy == records.best(search).validation.accuracy


def test_poolings_are_counted_as_edges_and_not_as_convolutions(store):
    plain = genome_of({3: (0.5, 6, 6)}, [(3, 1), (3, 2)])
    genome = Genome.of(plain.nodes, [*plain.edges, edge_between(0, 3, pools=True)])
    data = stripes(side=12)
    weights = complete_weights(Weights(), genome, 0)
    model = Model(
        genome=genome,
        labels=("a", "b"),
        preprocessing=data.preprocessing,
        scales=data.pack.scales,
        hyperparameters=PAPER,
        weights=weights,
    )
    search = small_search(store, data=data, start_from=Start(model, "pooled"))
    best = play(search, [30])[-1].spec.genome
    assert any(edge.pools for edge in best.live_edges)
    assert f"feature maps and {len(best.live_edges):,} edges," in page(search)


def test_layers_get_a_table_and_only_their_own_hyperparameters(store):
    search = small_search(store, small_request("fast"))
    play(search, [30, 20, 10])
    shown = page(search)
    assert "convolution and 2\N{MULTIPLICATION SIGN}2 max pool, batch norm, ReLU</td>" in shown
    assert ("muon" in shown.lower(), "dropout" in shown.lower()) == (True, False)
