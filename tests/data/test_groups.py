"""Examples that belong together stay together."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from exact_core.data.groups import folds
from exact_core.data.options import ReadOptions
from exact_core.data.pipeline import load_images
from exact_core.data.splits import split
from exact_core.kernel.rng import Stream
from tests.support.cli import exact, refusal
from tests.support.datasets import noise, write_rows
from tests.support.specimens import specimens

SHOTS = specimens({"a": 30, "b": 10})


def inspected(*arguments):
    return json.loads(exact("data", "inspect", *arguments, "--json"))


def warnings_of(*arguments):
    return " ".join(inspected(*arguments)["warnings"])


def in_names(root):
    SHOTS.write_folder(root)
    return root, r"p\d+"


def in_folders(root):
    SHOTS.write_folder(root, "{label}/{group}/{number}.png")
    return root, "folder"


def in_a_list_beside_class_folders(root):
    rows = zip(SHOTS.write_folder(root, "{label}/{number}.png"), SHOTS.groups, strict=True)
    write_rows(root / "patients.csv", [("file", "patient"), *rows])
    return root, "patient"


def in_a_table_of_pixels(root):
    pixels = SHOTS.images.reshape(len(SHOTS.images), -1)
    header = "label", "patient", *(f"pixel{n}" for n in range(pixels.shape[1]))
    rows = ([label, group, *row] for label, group, row in zip(*SHOTS[1:], pixels, strict=True))
    return write_rows(root / "pixels.csv", [header, *rows]), "patient"


SOURCES = {
    "names": in_names,
    "folders": in_folders,
    "list": lambda root: (SHOTS.write_list(root), "patient id"),
    "folder with a list": lambda root: (SHOTS.write_list(root).parent, "Patient ID"),
    "list beside class folders": in_a_list_beside_class_folders,
    "pixels": in_a_table_of_pixels,
    "arrays": lambda root: (SHOTS.save(root / "shots.npz"), "patient"),
}


@pytest.mark.parametrize("form", SOURCES)
def test_no_specimen_is_in_two_parts_and_each_part_has_its_share_of_each_class(tmp_path, form):
    source, group = SOURCES[form](tmp_path)
    data = load_images(source, ReadOptions(group=group))
    specimen_of = dict(zip(map(bytes, SHOTS.images), SHOTS.groups, strict=True))
    parts = [{specimen_of[bytes(data.pixels[row])] for row in rows} for rows in data.split()]
    assert list(map(len, parts)) == [32, 4, 4]
    assert len(set.union(*parts)) == 40
    assert np.bincount(data.classes[data.split()[2]]).tolist() == [12, 4]


@pytest.mark.parametrize("form", ["names", "folders", "list", "arrays"])
def test_inspect_warns_of_twins_and_of_a_likely_group_until_it_is_given(tmp_path, form):
    source, group = SOURCES[form](tmp_path)
    warnings = warnings_of(source)
    assert "near-duplicates" in warnings
    assert "may say which examples belong together" in warnings
    grouped = inspected(source, "--group", group)
    assert (grouped["groups"], grouped["warnings"]) == (40, [])


def test_independent_images_get_no_such_warning():
    assert "duplicates" not in warnings_of("mnist-sample")


def test_parts_of_the_source_that_divide_a_group_give_way(tmp_path):
    arrays = dict(zip(("x", "y", "patient"), SHOTS, strict=True))
    halves = {
        f"{name}_{part}": values[start::2]
        for name, values in arrays.items()
        for start, part in enumerate(["train", "test"])
    }
    np.savez(path := tmp_path / "leaky.npz", **halves)
    assert "divide 40 groups" in warnings_of(path, "--group", "patient")
    data = load_images(path, ReadOptions(group="patient"))
    training, _, test = (set(data.groups[rows]) for rows in data.split())
    assert training.isdisjoint(test)


@pytest.mark.parametrize(
    ("group", "message"),
    [("donor", "misses 160 images"), ("p(", "no pattern either"), ("png", "one group only")],
)
def test_a_group_that_names_nothing_is_refused(tmp_path, group, message):
    assert message in refusal("data", "inspect", in_names(tmp_path)[0], "--group", group)


def test_too_few_groups_are_refused(tmp_path):
    source = specimens({"a": 1, "b": 1}, shots=30).save(tmp_path / "two.npz")
    assert "too few groups" in refusal("run", source, "--group", "patient", "--db", tmp_path / "db")


def test_measured_values_are_not_taken_for_classes_in_silence(tmp_path):
    np.savez(path := tmp_path / "doses.npz", x=noise(120, 8, 8), y=np.arange(120) % 107 / 10)
    assert "look like measurements" in warnings_of(path)


@given(st.integers(0, 1000), st.integers(12, 40), st.integers(2, 4))
def test_any_groups_with_mixed_classes_stay_whole(seed, count, classes):
    rng = np.random.default_rng(seed)
    groups = np.repeat(np.arange(count, dtype=np.int32), rng.integers(classes, 20, count))
    labels = (np.arange(len(groups)) % classes).astype(np.uint16)
    parts = split("abcd"[:classes], labels, np.zeros_like(labels), "training", 0.1, seed, groups)
    assert sum(len(set(groups[rows])) for rows in parts) == count
    assert all(len(set(labels[rows])) == classes for rows in parts)
    fold_of = folds(labels, groups, 4, Stream(seed, "folds"))
    assert len(set(zip(groups, fold_of, strict=True))) == count
    assert np.ptp(np.bincount(fold_of)) <= 20
