"""Examples that belong together stay together."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import exact_boinc
from exact_core.data.groups import folds
from exact_core.data.listing import Block
from exact_core.data.options import ReadOptions
from exact_core.data.pipeline import load_images
from exact_core.kernel.rng import Stream
from tests.support.cli import exact, refusal
from tests.support.datasets import noise, save_image, write_rows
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


def in_numbers_beside_pixels(root):
    source, group = in_a_table_of_pixels(root)
    source.write_text(source.read_text().replace(",p0", ",10"))
    return source, group


def in_a_list_without_labels(root):
    rows = zip(SHOTS.write_folder(root, "{label}/{number}.png"), SHOTS.groups, strict=True)
    write_rows(root / "facts.csv", [("file", "patient", "age"), *((*row, 50) for row in rows)])
    return root, "patient"


SOURCES = {
    "dicom": lambda root: (SHOTS.write_dicom(root), "PatientID"),
    "numbers beside pixels": in_numbers_beside_pixels,
    "list without labels": in_a_list_without_labels,
    "names": in_names,
    "folders": in_folders,
    "list": lambda root: (SHOTS.write_list(root), "patient id"),
    "folder with a list": lambda root: (SHOTS.write_list(root).parent, "Patient ID"),
    "list beside class folders": in_a_list_beside_class_folders,
    "pixels": in_a_table_of_pixels,
    "arrays": lambda root: (SHOTS.save(root / "shots.npz"), "patient"),
}


@pytest.mark.parametrize("is_asked", [True, False])
@pytest.mark.parametrize("form", SOURCES)
def test_no_specimen_is_in_two_parts_and_each_part_has_each_class(tmp_path, form, is_asked):
    source, group = SOURCES[form](tmp_path)
    data = load_images(source, ReadOptions(group=group if is_asked else None))
    specimen_of = dict(zip(map(bytes, SHOTS.images), SHOTS.groups, strict=True))
    parts = [{specimen_of[bytes(data.pixels[row])] for row in rows} for rows in data.split()]
    assert sum(map(len, parts)) == len(set.union(*parts)) == 40
    assert all(set(data.classes[rows]) == {0, 1} for rows in data.split())


@pytest.mark.parametrize("form", ["names", "folders", "list", "arrays", "dicom"])
def test_the_user_can_say_no_and_is_then_told_of_twins(tmp_path, form):
    source, _ = SOURCES[form](tmp_path)
    grouped, loose = inspected(source), inspected(source, "--group", "none")
    assert (grouped["groups"], grouped["warnings"], loose["groups"]) == (40, [], None)
    assert "near-duplicates" in " ".join(loose["warnings"])


def folder_of(root, name, count=96):
    for number, image in enumerate(noise(count, 6, 6)):
        words = {"n": number, "label": ("cat", "dog")[number % 2], "six": number // 2 % 6}
        ends = {"shot": number // 24, "owner": number % 24}
        voice = ("ann", "bob", "cy", "di", "ed", "flo")[words["six"]]
        path = name.format(**words, voice=voice, half=number // 2, many=number // 4, **ends)
        save_image(root / words["label"] / f"{path}.png", image)
    return root


@pytest.mark.parametrize(
    "name",
    [
        *("{label}_{half:03}", "IMG_20{n:02}", "{label}.{half}", "{half}_{label}", "photo ({n})"),
        *("IMG_2024010{six}_12{n:04}", "patient_{half}", "images/{n}"),
    ],
)
def test_ordinary_names_are_no_groups(tmp_path, name):
    found = inspected(folder_of(tmp_path, name))
    assert (found["groups"], found["warnings"], found["notes"]) == (None, [], [])


@pytest.mark.parametrize(
    ("name", "count"),
    [
        *(("scan_sub-0{six}_{n}", 6), ("x{many}/series1/{n}", 24), ("{label}_x{many}_z_{n}", 24)),
        *(("s{many}f{n}", 24), ("w{many}.{n}", 24), ("frame{shot}_of_{owner}", 24)),
    ],
)
def test_groups_are_found_anywhere_in_a_path_and_a_stray_file_changes_nothing(
    tmp_path, name, count
):
    before = load_images(folder_of(tmp_path, name))
    save_image(tmp_path / "dog/zz.png", noise(6, 6, seed=1))
    after = load_images(tmp_path)
    assert inspected(tmp_path)["groups"] == count
    was_trained_on = {before.names[row] for row in before.split()[0]}
    assert was_trained_on <= {after.names[row] for row in after.split()[0]}


@pytest.mark.parametrize(
    ("name", "option"), [("{voice}/{n}", "folder"), ("{label}_{voice}_{n}", "names")]
)
def test_a_few_unnamed_groups_are_asked_about_by_every_command(tmp_path, name, option):
    source, model = folder_of(tmp_path / "data", name), tmp_path / "x.model"
    question = f"give --group {option} to keep each group in one part, or --group none"
    assert question in warnings_of(source)
    assert question in refusal("train", "convnet", source, "-o", model)
    for command in "run", "submit":
        assert question in refusal(command, source, "--db", tmp_path / "db")
    with pytest.raises(exact_boinc.ExactError, match=question):
        exact_boinc.search(source, db=tmp_path / "db")
    assert inspected(source, "--group", option)["groups"] == 6


def test_an_array_is_taken_by_its_name_and_else_asked_about(tmp_path):
    def source(**spare):
        np.savez(path := tmp_path / "a.npz", x=noise(120, 6, 6), y=np.arange(120) % 2, **spare)
        return path

    six = np.arange(120) // 20
    assert inspected(source(speaker=six, recording=np.arange(120) // 4))["groups"] == 6
    assert "--group who to keep" in warnings_of(source(who=six))
    assert "--group speaker, --group donor" in warnings_of(
        source(speaker=six, donor=np.arange(120) % 7)
    )
    assert not warnings_of(source(ids=np.arange(120), weight=six / 7))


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
    assert "the same groups are in training and held out" in warnings_of(path)
    assert "divide 40 groups" in warnings_of(path, "--group", "patient")
    data = load_images(path, ReadOptions(group="patient"))
    training, _, test = (set(data.groups[rows]) for rows in data.split())
    assert training.isdisjoint(test)


def test_a_patient_of_the_given_test_part_is_not_trained_on(tmp_path):
    arrays = dict(zip(("x", "y", "patient"), SHOTS, strict=True))
    cuts = {"train": slice(2, None), "test": slice(2)}
    parts = {f"{name}_{part}": it[cuts[part]] for name, it in arrays.items() for part in cuts}
    np.savez(path := tmp_path / "leaky.npz", **parts)
    data = load_images(path).prepare()
    assert len(data.test) == 2
    assert len(data.pack.training) + len(data.pack.validation) == 156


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
    assert "took the labels for regression" in exact("data", "inspect", path)
    assert "look like measurements" in exact("data", "inspect", path, "--task", "classes")


@given(st.integers(0, 1000), st.integers(12, 40), st.integers(2, 4))
def test_any_groups_with_mixed_classes_stay_whole(seed, count, classes):
    rng = np.random.default_rng(seed)
    groups = np.repeat(np.arange(count, dtype=np.int32), rng.integers(classes, 20, count))
    labels = (np.arange(len(groups)) % classes).astype(np.uint16)
    parts = load_images([Block.of("x", noise(len(groups), 4, 4), labels, groups=groups)]).split(
        seed=seed
    )
    assert sum(len(set(groups[rows])) for rows in parts) == count
    assert all(len(set(labels[rows])) == classes for rows in parts)
    fold_of = folds(labels, groups, 4, Stream(seed, "folds"))
    assert len(set(zip(groups, fold_of, strict=True))) == count
    assert np.ptp(np.bincount(fold_of)) <= 20


@pytest.mark.parametrize("options", [(), ("--group", "patient")])
def test_a_patients_number_is_one_group_however_it_is_spelled(tmp_path, options):
    spellings = "12", "12.0", "\N{FULLWIDTH DIGIT ONE}2", "12.1", "12.10", "7", "8"
    rows = [
        [number % 2, patient, *image.ravel()]
        for number, (patient, image) in enumerate(zip(spellings * 2, noise(14, 2, 2), strict=True))
    ]
    lines = [["label", "patient", *(f"pixel{n}" for n in range(4))], *rows]
    (path := tmp_path / "rows.csv").write_text(
        "".join(",".join(map(str, line)) + "\n" for line in lines), encoding="utf-8"
    )
    assert inspected(path, *options)["groups"] == 5


def test_pixels_beside_a_patients_number_are_images(tmp_path):
    rows = [[n % 2, n // 4, *image.ravel()] for n, image in enumerate(noise(40, 4, 4))]
    lines = [["label", "patient", *(f"pixel{n}" for n in range(16))], *rows]
    (path := tmp_path / "rows.csv").write_text("\n".join(",".join(map(str, it)) for it in lines))
    assert inspected(path)["shape"] == [1, 4, 4]
