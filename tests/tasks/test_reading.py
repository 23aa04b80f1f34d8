"""Numbers and several labels, as people save them."""

import json

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from exact_core.data.listing import Block
from exact_core.data.options import ReadOptions
from exact_core.data.pipeline import load_images
from exact_core.errors import DataError
from tests.support.cli import exact, refusal
from tests.support.dots import counted_dots, write_list

COUNT = 120
IMAGES, COUNTS = counted_dots(COUNT)
REAL = np.round(np.linspace(-3, 50, COUNT), 3)


def listed(tmp_path, options=None, **columns):
    return load_images(write_list(tmp_path, IMAGES, **columns), ReadOptions(**options or {}))


@pytest.mark.parametrize(
    ("labels", "task"),
    [
        (REAL, "regression"),
        (REAL.astype(np.float32)[:, None], "regression"),
        (COUNTS, "regression"),
        (COUNTS > 4, "multilabel"),
        (np.where(COUNTS == 0, np.nan, COUNTS > 4), "multilabel"),
        (np.eye(3)[np.arange(COUNT) % 3], "classes"),
        (np.arange(COUNT) % 30, "classes"),
        (np.arange(COUNT) % 4 / 3, "classes"),
    ],
)
def test_arrays_show_their_task(labels, task):
    data = load_images([Block.of("x", IMAGES, labels)])
    assert data.task == task
    if task != "classes":
        assert data.targets == pytest.approx(labels.reshape(COUNT, -1) * 1.0, nan_ok=True)


@pytest.mark.parametrize(
    "columns", [{"label": np.arange(COUNT) + 9}, {"age": np.arange(COUNT) % 30}]
)
def test_whole_numbers_that_may_be_either_are_asked_about(tmp_path, columns):
    with pytest.raises(DataError, match=r"give --task regression .* or --task classes"):
        listed(tmp_path, **columns)
    data = listed(tmp_path, {"task": "regression"}, **columns)
    assert (data.labels, data.targets[:, 0].tolist()) == (tuple(columns), list(*columns.values()))
    assert load_images(tmp_path, ReadOptions(task="regression")).digest == data.digest


@pytest.mark.parametrize("spelling", [str, lambda it: it.translate(str.maketrans(",.", ".,"))])
@pytest.mark.parametrize("more_labels", [(), ("other",)])
def test_thousands_are_not_taken_for_decimals(tmp_path, spelling, more_labels):
    def read(cells, **options):
        options |= {"label": "cost", "more_labels": more_labels, "task": "regression"}
        quoted = [f'"{spelling(it)}"' for it in cells]
        return listed(tmp_path, options, cost=quoted, other=range(COUNT)).targets[:, 0].tolist()

    values = 980.5 + 10 * np.arange(COUNT)
    assert read(f"{it:,.1f}" for it in values) == values.tolist()
    whole = [f"{1000 + it:,}" for it in range(COUNT)]
    assert read(whole, decimal=spelling(".")) == list(range(1000, 1000 + COUNT))
    if spelling is str:
        with pytest.raises(DataError, match="thousands or decimals"):
            read(whole)


def test_percentages_and_typeset_minus_signs_are_numbers(tmp_path):
    data = listed(tmp_path, cover=[f"{it}%".replace("-", "\N{MINUS SIGN}") for it in REAL])
    assert (data.task, data.targets[:, 0]) == ("regression", pytest.approx(REAL / 100))


def test_too_many_words_for_classes_are_refused_at_the_first_too_many(tmp_path):
    rows = "".join(f"{n % 7},{n % 5},kind {n}\n" for n in range(5000))
    (table := tmp_path / "wide.csv").write_text(f"a,b,label\n{rows}")
    with pytest.raises(DataError, match="4,097 or more different labels"):
        load_images(table)


@pytest.mark.parametrize("separator", [" ", ";", "; "])
def test_lists_and_columns_give_the_same_labels(tmp_path, separator):
    has = COUNTS > 4
    tags = [separator.join(np.array(["left", "right"])[row]) for row in has]
    columns = {"left": has[:, 0] * 1, "right": has[:, 1]}
    for data in (
        listed(tmp_path, {"task": "multilabel"}, tags=tags),
        listed(tmp_path, {"task": "multilabel"}, **columns),
        listed(tmp_path, {"label": "left", "more_labels": ("right",)}, **columns),
    ):
        assert (data.task, data.labels) == ("multilabel", ("left", "right"))
        assert_array_equal(data.targets, has)


def test_lists_are_not_taken_for_classes_unasked(tmp_path):
    with pytest.raises(DataError, match="'a;b' may list several; give --task multilabel"):
        listed(tmp_path, tags=["a", "b", "a;b"] * 40)


def test_gaps_stay_gaps_and_an_image_without_a_target_is_in_no_part(tmp_path):
    first, second = ["", "NA", *REAL[2:]], ["1.5", "?", *REAL[2:]]
    data = listed(tmp_path, {"label": "a", "more_labels": ("b",)}, a=first, b=second)
    assert_array_equal(data.targets[0], [np.nan, 1.5])
    assert len(data) == COUNT - 1
    prepared = load_images([Block.of("x", IMAGES, np.append(REAL[1:], np.nan))]).prepare()
    parts = prepared.pack.training, prepared.pack.validation, prepared.test
    assert sum(map(len, parts)) == COUNT - 1
    assert "1 image without any target" in prepared.notes[0]


@pytest.mark.parametrize(
    ("options", "cells", "message"),
    [
        ([], [*REAL[:7], "many", *REAL[8:]], "img007.png is 'many', which is not a number"),
        ([], [*REAL[:7], "inf", *REAL[8:]], "img007.png is 'inf', which is not a number up to"),
        (["--task", "regression"], [2.5] * COUNT, "'size' is 2.5 in all the training examples"),
        (["--label", "size", "--label", "other"], [0] * COUNT, "'size' never occurs"),
        (["--label", "size", "--label", "other", "--task", "multilabel"], REAL, "neither 0 nor 1"),
        (["--label", "size", "--label", "another"], REAL, "no column 'another'"),
        (["--preset", "paper"], REAL, "learns only classes"),
        (["--metric", "balanced"], REAL, "is for classes"),
    ],
)
def test_bad_targets_are_named(tmp_path, options, cells, message):
    other = {"other": np.arange(COUNT) % 2} if "--label" in options else {}
    table = write_list(tmp_path, IMAGES, size=cells, **other)
    assert message in refusal("run", table, *options, "--db", tmp_path / "exact.db")


def test_patients_with_a_number_of_their_own_are_still_groups(tmp_path):
    patients = np.arange(COUNT) // 4
    data = listed(tmp_path, {"label": "age"}, age=patients + 0.5, patient=patients)
    assert (data.task, len(set(data.groups))) == ("regression", COUNT // 4)


def test_inspect_shows_targets(tmp_path):
    np.savez(path := tmp_path / "dots.npz", x=IMAGES, left=COUNTS[:, 0], right=COUNTS[:, 1])
    labels = "--label", "left", "--label", "right"
    shown = exact("data", "inspect", path, *labels, "--json", "-o", tmp_path / "sheet.png")
    found = json.loads(shown[shown.index("{") :])
    assert (found["task"], found["classes"]) == ("regression", {"left": COUNT, "right": COUNT})
