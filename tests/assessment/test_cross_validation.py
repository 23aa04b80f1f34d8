"""`exact cross-validate`: who is scored, and what the scores may depend on."""

import csv
import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import exact_boinc
from exact_boinc.studies.search import cross_validation, data
from exact_boinc.studies.search.names import relative_names
from exact_boinc.studies.search.refitting import Refitter
from exact_core.assessment.calibration import Correction
from exact_core.tasks import classes
from tests.support.cli import exact, refusal
from tests.support.specimens import Shots, specimens

SPEAKERS = "ann", "bo", "cy", "di", "=ed", "flo"
LAYERS = {"training": {"epochs": 3}, "layers": {"width": 4}}
PAPER = {"training": {"epochs": 2}, "population": {"size": 3}, "data": {"validation": "training"}}


@pytest.fixture(autouse=True)
def _in_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def speakers(signal=60):
    """Six speakers say both words 15 times."""
    shots = specimens({"a": 90, "b": 90}, shots=1, signal=signal)
    return Shots(shots.images, shots.labels, np.resize(SPEAKERS, 180))


def searched(shots, settings=LAYERS, genomes=3, name="s", **options):
    options |= {"settings": settings, "genomes": genomes, "workers": 1, "progress": False}
    exact_boinc.search(*shots[:2], groups=shots.groups, name=name, **options)
    return exact_boinc.open_study(name)


def rows_of(path):
    with Path(path).open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def test_all_six_speakers_are_scored_and_named_with_their_answers(tmp_path):
    shots = speakers()
    np.savez("words.npz", x=shots.images, y=shots.labels, speaker=shots.groups)
    Path("short.toml").write_text("training.epochs = 3\nlayers.width = 4")
    options = "--group", "speaker", "--genomes", 3, "--config", "short.toml", "--workers", 1
    exact("run", tmp_path / "words.npz", *options)
    found = json.loads(exact("cross-validate", "words", "--answers", "answers.csv", "--json"))

    assert (found["examples"], found["groups"], len(found["folds"])) == (180, 6, 5)
    for lists in found["parts"].values(), [it["groups"] for it in found["folds"]]:
        assert all(lists)
        assert sorted(name for names in lists for name in names) == sorted(SPEAKERS)
    rows = rows_of("answers.csv")
    assert list(rows[0]) == ["name", "group", "fold", "truth", "answer", "p_a", "p_b"]
    assert {it["name"]: (it["group"], it["truth"]) for it in rows} == {
        f"words.npz:x:{number}": (group.replace("=", "'="), label)
        for number, (_, label, group) in enumerate(zip(*shots, strict=True))
    }
    assert all(float(it[f"p_{it['answer']}"]) >= 0.5 for it in rows)
    assert len(found["by_group"]) == 6
    for scores in found["by_group"]:
        own = [it for it in rows if it["group"].lstrip("'") == scores["group"]]
        assert scores["accuracy"] == np.mean([it["truth"] == it["answer"] for it in own])
        [fold] = {int(it["fold"]) for it in own}
        assert scores["group"] in found["folds"][fold - 1]["groups"]
    text = exact("cross-validate", "words", "--answers", "answers.csv", "--epochs", 1)
    assert all(text.count(name) >= 3 for name in SPEAKERS)


@pytest.mark.parametrize(("preset", "settings"), [("fast", LAYERS), ("paper", PAPER)])
def test_a_folds_labels_have_no_say_in_its_choices_or_its_network(monkeypatch, preset, settings):
    """The same images are searched twice, once with one speaker's labels swapped."""
    shots, deal = speakers(signal=25), cross_validation.folds
    is_own = shots.groups == "ann"
    swapped = np.where(is_own, np.where(shots.labels == "a", "b", "a"), shots.labels)
    searched(shots, settings, genomes=6, preset=preset)
    searched(shots._replace(labels=swapped), settings, genomes=6, preset=preset, name="swapped")
    fit, models = Refitter.fit, []

    def watched_fit(self, choice, images, *rest):
        models.append(("ann" in images.group_names, fit(self, choice, images, *rest)))
        return models[-1][1]

    # Splits heed the labels, so both get the same images in the same order, and the same folds.
    def in_order(search):
        images, parts = every(search)
        return images.picked(np.argsort(images.names).tolist()), parts

    every, pack = cross_validation.all_images, Refitter._pack
    monkeypatch.setattr(cross_validation, "all_images", in_order)
    monkeypatch.setattr(cross_validation, "folds", lambda labels, *it: deal(0 * labels, *it))
    monkeypatch.setattr(Refitter, "fit", watched_fit)
    monkeypatch.setattr(Refitter, "_pack", lambda *it: replace(pack(*it), scales=((0.5, 0.2),)))
    for name in "s", "swapped":
        exact("cross-validate", name, "--folds", 3)
    same = {
        saw_her: (one.genome, one.weights) == (other.genome, other.weights)
        for (saw_her, one), (_, other) in zip(models[:3], models[3:], strict=True)
    }
    assert same == {False: True, True: False}


def test_a_folds_temperature_is_fitted_on_the_other_folds(monkeypatch):
    study, fitted_on = searched(speakers(), genomes=1), []

    def correction(_, examples, *rest):
        fitted_on.append(set(examples.group_names))
        return Correction(1.0)

    monkeypatch.setattr(classes, "correction", correction)
    folds = study.cross_validate(3).status["folds"]
    assert [set(SPEAKERS) - it for it in fitted_on] == [set(), *(set(it["groups"]) for it in folds)]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("preset", "settings"), [("fast", LAYERS), ("paper", PAPER)])
def test_random_labels_in_groups_give_no_interval_above_chance(preset, settings, seed):
    shots = specimens({"a": 20, "b": 20}, shots=6, signal=0, seed=seed)
    found = searched(shots, settings, preset=preset, seed=seed).cross_validate(epochs=20)
    assert found.status["groups"] == 40
    assert max(low for low, _ in found.status["intervals"].values()) < 0.5
    assert np.mean(found.predict(shots.images) == shots.labels) > 0.8  # A leak would show.


def test_a_search_that_was_stored_without_names_is_scored_by_numbers(monkeypatch):
    put = data.blobs.put

    def as_before(connection, content, **options):
        if content.startswith(b'{"training"'):
            content = json.dumps({k: ([], v[1]) for k, v in json.loads(content).items()}).encode()
        return put(connection, content, **options)

    monkeypatch.setattr(data.blobs, "put", as_before)
    found = searched(speakers(), genomes=1).cross_validate(answers="answers.csv").status
    assert sorted(it["group"] for it in found["by_group"]) == [f"#{n}" for n in range(1, 7)]
    assert len({it["name"] for it in rows_of("answers.csv")}) == 180


def test_without_groups_there_are_folds_of_images_and_answers_replace_no_other_table():
    searched(speakers()._replace(groups=None), genomes=1)
    Path("labels.csv").write_text("file,label\n")
    assert "would be lost" in refusal("cross-validate", "s", "--answers", "labels.csv")
    found = json.loads(exact("cross-validate", "s", "--answers", "answers.csv", "--json"))
    assert ([it["examples"] for it in found["folds"]], found["by_group"]) == ([36] * 5, [])
    assert {it["group"] for it in rows_of("answers.csv")} == {""}


@pytest.mark.parametrize(
    ("source", "names", "shown"),
    [
        ("/home/jo/cells/", ["/home/jo/cells/a/1.png"], ["a/1.png"]),
        ("./cells", ["cells/a/1.png", "training:4"], ["a/1.png", "training:4"]),
        (".", ["a/1.png"], ["a/1.png"]),
        ("../../jo/cells.zip", ["../../jo/cells.zip/a/1.png"], ["a/1.png"]),
        ("/home/jo/x.npz", ["/home/jo/x.npz:3"], ["x.npz:3"]),
        ("/home/jo/list.csv", ["/home/jo/images/1.png"], ["images/1.png"]),
        ("list.csv", ["/mnt/jo/a/1.png", "/mnt/jo/b/2.png"], ["a/1.png", "b/2.png"]),
        ("/list.csv", ["/mnt/jo/a/1.png", "/srv/jo/b/2.png"], ["a/1.png", "b/2.png"]),
        ("d/list.csv", ["d/../../jo/a/1.png", "d/../../jo/b/2.png"], ["a/1.png", "b/2.png"]),
        ("mnist", ["/usr/share/mnist/t10k.gz:7"], ["t10k.gz:7"]),
        (r"C:\Users\jo\cells", [r"C:\Users\jo\cells\a\1.png"], ["a/1.png"]),
    ],
)
def test_names_are_relative_to_the_data(source, names, shown):
    assert relative_names(names, source) == shown
