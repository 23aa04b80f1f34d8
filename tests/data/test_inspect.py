import json

import numpy as np
from click.testing import CliRunner
from PIL import Image

from exact_cli.main import main
from tests.support.cli import exact, refusal
from tests.support.datasets import noise, save_image, write_rows


def inspect(*arguments):
    return json.loads(exact("data", "inspect", *arguments, "--json"))


def test_the_sample():
    summary = inspect("mnist-sample")
    assert (summary["examples"], summary["shape"]) == (12_000, [1, 28, 28])
    assert summary["classes"] == {str(digit): 1200 for digit in range(10)}
    assert summary["notes"] == summary["warnings"] == []


def test_changes_and_trouble_are_shown(tmp_path):
    for n in range(10):
        save_image(tmp_path / "train" / "[red]cat" / f"{n}.png", noise(8, 8, seed=n))
    save_image(tmp_path / "train" / "dog" / "1.png", noise(9, 12))
    save_image(tmp_path / "test" / "Dog" / "1.bmp", noise(8, 8, seed=3))
    (tmp_path / "test" / "Dog" / "2.png").touch()
    shown = exact("data", "inspect", tmp_path)
    assert ["[red]cat", "10", "0", "10"] in map(str.split, shown.splitlines())
    for remark in [
        "note: 1 image resized to 8x8",
        "2.png: it is not an image",
        "fewer than 10 training examples: 'Dog' (0), 'dog' (1)\n",
        "spelled alike: 'Dog' and 'dog'",
        "duplicates: 1 image repeated",
    ]:
        assert remark in shown
    assert inspect(tmp_path, "--size", "4x6", "--colour", "rgb")["shape"] == [3, 4, 6]


def test_a_table_is_shown_as_pixels_or_features(tmp_path):
    pixels = noise(3, 16)
    rows = [[n, *row] for n, row in enumerate(pixels)]
    numbered = write_rows(tmp_path / "a.csv", [["digit", *(f"p{n}" for n in range(16))], *rows])
    named = write_rows(tmp_path / "b.csv", [["digit", *"abcdefghijklmnop"], *rows])
    np.savez(tmp_path / "c.npz", x=pixels.reshape(3, 4, 4), y=range(3))
    assert inspect(numbered, "--label", "digit") == inspect(tmp_path / "c.npz")
    assert inspect(named, "--label", "digit")["shape"] == [2 * 16], "each has a flag for gaps"
    assert inspect(named, "--label", "digit", "--as", "images")["shape"] == [1, 4, 4]


def test_bad_arguments_are_explained(tmp_path):
    assert "mnist-sample, mnist, fashion-mnist" in refusal("data", "inspect", "minst")
    assert "not a size" in refusal("data", "inspect", "mnist-sample", "--size", "3x4x5")
    assert "1 to 1024" in refusal("data", "inspect", "mnist-sample", "--size", "0")
    table = write_rows(tmp_path / "a.csv", [["x", "label"], [1, 2]])
    assert "no text encoding" in refusal("data", "inspect", table, "--encoding", "hex")


def test_labels_that_differ_by_a_slip_are_pointed_out(tmp_path):
    labels = "T-cell", "t cell.", "O'Neil", "O\N{RIGHT SINGLE QUOTATION MARK}Neil", "A-", "A+", "A"
    rows = [["x", "label"], *enumerate([*labels, "1", "-1", "1.5", "15"])]
    table = write_rows(tmp_path / "a.csv", rows)
    assert len(inspect(table)["classes"]) == 9, "a draft joins them"
    [alike] = (it for it in inspect(table, "--as", "images")["warnings"] if "alike" in it)
    assert alike.endswith(f": {labels[2]!r} and {labels[3]!r}, 'T-cell' and 't cell.'")


def test_the_contact_sheet_shows_each_class_as_the_network_sees_it(tmp_path):
    images = {"a": noise(8, 8, 3, seed=1), "b": noise(8, 8, 3, seed=2)}
    for label, image in images.items():
        save_image(tmp_path / "photos" / label / "1.png", image)
    for _ in range(2):
        inspect(tmp_path / "photos", "--colour", "grey", "-o", sheet := tmp_path / "sheet.png")
    drawn = np.asarray(Image.open(sheet))
    for top, image in zip([22, 112], images.values(), strict=True):
        seen = np.asarray(Image.fromarray(image).convert("L"))
        assert np.array_equal(drawn[top : top + 64 : 8, 4:68:8, 0], seen)
    for output, message in ("photos/a/1.png", "no contact sheet"), ("sheet.pdf", "end in .png"):
        assert message in refusal("data", "inspect", tmp_path / "photos", "-o", tmp_path / output)


def test_only_slow_reading_shows_progress(tmp_path, monkeypatch):
    for number in range(20):
        save_image(tmp_path / "a" / f"{number}.png", noise(8, 8))
    arguments = ["data", "inspect", str(tmp_path)]
    assert CliRunner().invoke(main, arguments).stderr == ""
    monkeypatch.setattr("exact_boinc.reports.terminal._SLOW_SECONDS", -1)
    assert "reading: 20 of 20" in CliRunner().invoke(main, arguments).stderr
    (uncounted := tmp_path / "rows.json").write_text('[{"x": 1, "label": "a"}]')
    assert inspect(uncounted)["examples"] == 1


def test_categories_that_differ_by_a_slip_are_pointed_out(tmp_path):
    rows = [["ward", "label"], *([ward, 1] for ward in ("north", "north", "North."))]
    assert (
        "'ward=North.' and 'ward=north'"
        in inspect(write_rows(tmp_path / "a.csv", rows))["warnings"][-2]
    )
