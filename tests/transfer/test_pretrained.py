"""ResNet-18 from the hub."""

import json

import numpy as np
import pytest
from safetensors.torch import load_file

from exact_core.genome.genes import Shape
from exact_core.transfer.hub import PRETRAINED
from exact_core.transfer.refitting import for_images
from exact_core.transfer.start import open_start
from tests.support.cli import exact, refusal, start_exact
from tests.support.models import native_probabilities
from tests.support.reference_resnet import log_probabilities
from tests.support.specimens import specimens

pytestmark = pytest.mark.xdist_group("pretrained")

[RESNET] = PRETRAINED


@pytest.mark.parametrize("shape", [Shape(3, 224, 224), Shape(3, 75, 120)])
def test_the_genome_gives_the_originals_outputs(pretrained_file, shape):
    blocks = np.random.default_rng(0).integers(0, 256, (2, 3, 15, 15), np.uint8)
    pixels = blocks.repeat(15, 2).repeat(15, 3)[:, :, : shape.height, : shape.width]
    model = for_images(open_start(str(pretrained_file)).model, shape)
    expected = log_probabilities(load_file(pretrained_file), pixels)
    assert np.log(native_probabilities(model, pixels)) == pytest.approx(expected, abs=2e-3)


@pytest.mark.slow
def test_a_search_fine_tunes_it_on_grey_images_and_can_be_replayed(
    pretrained_file, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    specimens({"a": 30, "b": 30}, shots=2).save("shots.npz")
    (tmp_path / "short.toml").write_text("training.epochs = 5")
    options = "--size", 48, "--genomes", 2, "--config", "short.toml"
    assert "Apache-2.0" in exact("run", "shots.npz", "--start-from", RESNET.name, *options)
    assert "verified" in exact("verify", "shots")
    exact("export", "shots", "-o", "tuned.model")
    specimens({"a": 50, "b": 50}, shots=1, seed=1).save("unseen.npz")
    assert json.loads(exact("evaluate", "tuned.model", "unseen.npz", "--json"))["accuracy"] > 0.9


def test_another_file_is_refused_by_its_checksum(tmp_path):
    (path := tmp_path / "model.safetensors").write_bytes(b"other weights")
    assert "checksum is wrong" in refusal("run", "mnist-sample", "--start-from", path)
    assert f"nor {RESNET.name}" in refusal("run", "mnist-sample", "--start-from", "timm/other")


def test_without_a_connection_it_says_what_to_do(tmp_path, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path))
    process = start_exact("run", "mnist-sample", "--start-from", RESNET.name, cwd=tmp_path)
    assert "give that file's path" in process.communicate()[1]
    assert not (tmp_path / "exact.db").exists()
