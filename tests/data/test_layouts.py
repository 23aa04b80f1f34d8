"""Folders and label lists, as competitions, hubs and labelling tools write them."""

import json

import numpy as np
import pytest

from exact_core.data.options import ReadOptions
from exact_core.data.pipeline import load_images
from exact_core.errors import DataError
from tests.support.datasets import labels_of, save_image


@pytest.fixture
def read(tmp_path):
    """Makes the images, each filled with its place in the list, and the texts.

    Gives each example as its path, label and part, and then all remarks.
    """

    def read(images, texts=None, source="", **options):
        names = images.split() if isinstance(images, str) else images
        for place, name in enumerate(names):
            save_image(tmp_path / name, np.full((2, 2), place, np.uint8))
        for name, text in (texts or {}).items():
            (tmp_path / name).parent.mkdir(exist_ok=True)
            (tmp_path / name).write_text(text if isinstance(text, str) else json.dumps(text))
        data = load_images(tmp_path / source, ReadOptions(**options))
        found = zip(data.pixels[:, 0, 0, 0], labels_of(data), data.parts, strict=True)
        examples = sorted(f"{names[place]} {label} {part}" for place, label, part in found)
        return ", ".join(examples), "\n".join(data.notes + data.warnings)

    return read


def studio_task(path, *choices):
    results = [{"result": [{"value": {"choices": [choice]}}]} for choice in choices]
    return {"id": 1, "data": {"image": path}, "annotations": results}


LAYOUTS = {
    "a test folder of no class": (
        "train/a/1.png train/b/1.png test/test/1.png val/b/1.png",
        {},
        "train/a/1.png a 0, train/b/1.png b 0, val/b/1.png b 1",
    ),
    "parts within classes": (
        "a/train/1.png a/test/1.png b/train/1.png",
        {},
        "a/test/1.png a 2, a/train/1.png a 0, b/train/1.png b 0",
    ),
    "classes named like parts": (
        "valid/1.png invalid/1.png test_tube/1.png",
        {},
        "invalid/1.png invalid 0, test_tube/1.png test_tube 0, valid/1.png valid 0",
    ),
    "a class of masks": (
        "mask/1.png no_mask/1.png",
        {},
        "mask/1.png mask 0, no_mask/1.png no_mask 0",
    ),
    "folders of masks": (
        "a/images/1.png a/masks/1.png b/1.png b/1_mask_2.png",
        {},
        "a/images/1.png a 0, b/1.png b 0",
    ),
    "a submission": (
        "train_images/1.png train_images/2.png test_images/1.png",
        {
            "train.csv": "id,label\n1,a\n2,b",
            "test.csv": "id\n1",
            "sample_submission.csv": "id,label\n1,a",
        },
        "train_images/1.png a 0, train_images/2.png b 0",
    ),
    "batches of images": (
        "part_1/x1.png part_1/x2.png part_2/x3.png part_2/x4.png",
        {"meta.csv": "lesion_id,image_id,label\nl1,x1,a\nl1,x2,b\nl2,x3,a\nl3,x4,b"},
        "part_1/x1.png a 0, part_1/x2.png b 0, part_2/x3.png a 0, part_2/x4.png b 0",
    ),
    "predictions beside classes": (
        "a/1.png b/1.png",
        {"out.csv": "input,label,probability\na/1.png,b,0.6\nb/1.png,b,0.9"},
        "a/1.png a 0, b/1.png b 0",
    ),
    "a column for each class": (
        "train/1.png train/2.png train/3.png valid/1.png",
        {
            "train/_classes.csv": "filename, 0, 1\n1.png, 0, 1\n2.png, 1, 0\n3.png, 0, 0",
            "valid/_classes.csv": "filename, 0, 1\n1.png, 1, 0",
            "README.txt": "It has 4 images.",
        },
        "train/1.png 1 0, train/2.png 0 0, valid/1.png 0 1",
    ),
    "json lines": (
        "train/1.png train/2.png",
        {
            "train/metadata.jsonl": '{"file_name": "1.png", "label": 3}\n'
            '{"file_name": "2.png", "label": 4}\n'
        },
        "train/1.png 3 0, train/2.png 4 0",
    ),
    "nested json": (
        ["up/a b.png", "up/c.png", "up/d.png"],
        {
            "export.json": [
                studio_task("/data/local-files/?d=x/a%20b.png", "a", "a"),
                studio_task("/data/upload/1/c.png", "b"),
                studio_task("/data/upload/1/d.png"),
            ]
        },
        "up/a b.png a 0, up/c.png b 0",
    ),
    "a spaced list for each part": (
        ["img/my cat.png", "img/2.png", "img/3.png"],
        {"lists/train.txt": "my cat.png 0\r\n2.png   1\r\n", "lists/val.txt": "3.png 1\n"},
        "img/2.png 1 0, img/3.png 1 1, img/my cat.png 0 0",
    ),
    "zeros that a spreadsheet dropped": (
        "img/007.png img/010.png",
        {"l.csv": "id;age;label\n7;30;a\n10;31;b"},
        "img/007.png a 0, img/010.png b 0",
    ),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts(read, layout):
    images, texts, expected = LAYOUTS[layout]
    assert read(images, texts)[0] == expected


QUESTIONS = {
    "parts alone": ("train/1.png test/1.png", {}, "expected a folder of images for each class"),
    "no label column": ("i/1.png", {"l.csv": "file,age,dx\n1.png,3,a"}, "--label; the columns"),
    "only ids": ("i/1.png", {"l.csv": "id,file\n5,1.png"}, "--label; the columns"),
    "two marks": (
        "i/1.png",
        {"l.csv": "file,a,b\n1.png,1,1"},
        "row 2 is marked in the columns a, b",
    ),
    "two choices": ("1.png", {"l.json": [studio_task("1.png", "a", "b")]}, "is several labels"),
    "two lists": (
        "i/1.png",
        {"a.csv": "file,label\n1.png,a", "b.csv": "file,label\n1.png,b"},
        "is 'a' in .*a.csv, but 'b' in",
    ),
    "ids of absent images": (
        [],
        {"l.csv": "image_id,width,height,age,label\n1,8,8,30,a"},
        "holds ids, not pixels",
    ),
    "pairs": (
        [f"{label}/{n}.{kind}" for label in "ab" for n in range(3) for kind in ("bmp", "png")],
        {},
        r'--exclude "\*.bmp" or --exclude "\*.png"',
    ),
}


@pytest.mark.parametrize("layout", QUESTIONS)
def test_what_would_be_a_guess_is_asked(read, layout):
    images, texts, message = QUESTIONS[layout]
    with pytest.raises(DataError, match=message):
        read(images, texts)


def test_a_second_plausible_reading_is_named_and_can_be_chosen(read):
    sites = "x/a/1.png x/b/1.png y/a/1.png y/b/1.png"
    assert "--labels-from inner-folders" in read(sites)[1]
    by_inner = "x/a/1.png a 0, x/b/1.png b 0, y/a/1.png a 0, y/b/1.png b 0"
    assert read(sites, labels_from="inner-folders")[0] == by_inner

    listed = {"l.csv": "file,age,dx\nx/a/1.png,3,p\ny/a/1.png,4,q"}
    assert "l.csv lists the images too" in read(sites, listed)[1]
    assert read(sites, label="dx")[0] == "x/a/1.png p 0, y/a/1.png q 0"


def test_a_list_takes_the_namesake_of_its_part_and_no_other_folders(read):
    texts = {"labels.csv": "id,label\n1,a", "other.csv": "file,label\nc/1.png,a\ntest/1.png,b"}
    images = "set/train/1.png set/test/1.png"
    assert read(images, texts, "labels.csv")[0] == "set/train/1.png a 0"
    assert read(images, texts, "other.csv")[0] == "set/test/1.png b 0"


def test_an_image_that_is_listed_with_two_labels_is_pointed_out(read):
    assert "several labels" in read("1.png", {"l.csv": "file,label\n1.png,a\n1.png,b"}, "l.csv")[1]


def test_a_column_for_each_class_survives_a_spreadsheet(read):
    images, rows = [f"{n}.png" for n in range(8)], "".join(f"{n};1,0;0\n" for n in range(7))
    found, remarks = read(images, {"l.csv": f"image;a;b\n{rows}7;;1\nTotal;7;1"})
    assert [example.split()[1] for example in found.split(", ")] == [*"aaaaaaab"]
    assert "left out the totals" in remarks
    with pytest.raises(DataError, match="row 9, column 'a': 'x' is neither 0 nor 1"):
        read(images, {"l.csv": f"image;a;b\n{rows}7;x;1"})
