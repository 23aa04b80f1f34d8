"""Where a model looked, what it saw, and what it has never seen."""

import json

import numpy as np
import pytest
from PIL import Image

import exact_boinc
from tests.support.cli import exact, refusal
from tests.support.dots import counted_dots

pytestmark = pytest.mark.xdist_group("tasks")

QUICK = {"genomes": 3, "settings": {"layers": {"width": 8}, "training": {"epochs": 3}}}
PATCH = 4


def patched(count, shape, seed=0):
    """The class shows only in one patch, whose place is returned."""
    rng = np.random.default_rng(seed)
    images = rng.integers(100, 140, (count, *shape), dtype=np.uint8)
    labels, corners = (
        rng.integers(2, size=count),
        rng.integers(np.subtract(shape, PATCH).clip(1), size=(count, 2)),
    )
    for image, label, (top, left) in zip(images, labels, corners, strict=True):
        image[top : top + PATCH, left : left + PATCH] = 255 * label
    return images, labels, corners


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    db = tmp_path_factory.mktemp("patches") / "exact.db"
    return exact_boinc.search(*patched(800, (20, 20))[:2], db=db, **QUICK)


@pytest.mark.parametrize(
    ("shape", "task"), [((20, 20), "classes"), ((20, 20), "regression"), ((1, 96), "multilabel")]
)
def test_the_map_peaks_on_the_deciding_patch(shape, task, tmp_path):
    images, labels, _ = patched(800, shape)
    model = exact_boinc.search(images, labels, task=task, db=tmp_path / "exact.db", **QUICK)
    images, labels, corners = patched(40, shape, seed=1)
    maps = model.explain(images)
    peaks = np.transpose(np.unravel_index(maps.reshape(40, -1).argmax(axis=1), shape))
    on_the_patch = np.all((corners - 2 <= peaks) & (peaks < corners + PATCH + 1), axis=1)
    # A network may learn one class, and take its absence for the other.
    assert max(on_the_patch[labels == it].mean() for it in (0, 1)) >= 0.9
    model.save(tmp_path / "m.model")
    np.save(tmp_path / "new.npy", images)
    sheet = tmp_path / "why.png"
    said = exact("explain", tmp_path / "m.model", tmp_path / "new.npy", "-o", sheet, "--limit", 3)
    assert "Wrote" in said
    assert (np.array(Image.open(sheet), int) @ (1, 0, -1)).max() > 150


def test_explain_replaces_no_image(model, tmp_path):
    model.save(tmp_path / "m.model")
    Image.fromarray(patched(1, (20, 20))[0][0]).save(image := tmp_path / "input.png")
    assert "choose another name" in refusal("explain", tmp_path / "m.model", image, "-o", image)


def test_the_last_layer_gives_the_answers_from_the_embeddings(model):
    images = patched(200, (20, 20), seed=1)[0]
    features, chances = model.embeddings(images), model.probabilities(images).astype(float)
    rows, odds = np.pad(features, ((0, 0), (0, 1)), constant_values=1), np.diff(np.log(chances))
    assert features.shape == (200, 24)
    fitted = rows @ np.linalg.lstsq(rows, odds)[0]
    assert fitted == pytest.approx(odds, abs=1e-2 * odds.std())


def test_noise_blanks_and_other_images_are_unfamiliar(model, tmp_path):
    usual, rng = patched(300, (20, 20), seed=1)[0], np.random.default_rng(0)
    assert model.unfamiliar(usual).mean() <= 0.01
    odd = [rng.integers(256, size=usual.shape, dtype=np.uint8), 0 * usual, counted_dots(50)[0]]
    assert all(model.unfamiliar(it).all() for it in odd)
    model.save(tmp_path / "m.model")
    np.save(tmp_path / "both.npy", [usual[0], odd[0][0]])
    lines = exact("predict", tmp_path / "m.model", tmp_path / "both.npy", "--json").splitlines()
    assert [json.loads(it)["unfamiliar"] for it in lines if it[0] == "{"] == [False, True]
