"""Pretrained networks, from the hub or from a user's own file."""

import hashlib
import json
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import numpy as np
import pooch
import pytest
from safetensors.numpy import load_file as load_arrays
from safetensors.numpy import save_file

from exact_core.errors import ExactError
from exact_core.genome.genes import Shape
from exact_core.transfer.hub import PRETRAINED, download
from exact_core.transfer.refitting import for_images
from exact_core.transfer.start import open_start
from tests.support.cli import exact, refusal
from tests.support.models import native_probabilities
from tests.support.specimens import specimens

pytestmark = pytest.mark.xdist_group("pretrained")

RESNET, MOBILENET = PRETRAINED
WEIGHTS = b"some weights"
STAND_IN = RESNET._replace(sha256=hashlib.sha256(WEIGHTS).hexdigest())


@pytest.mark.parametrize("shape", [Shape(3, 224, 224), Shape(3, 75, 120)])
def test_the_genome_gives_the_originals_outputs(pretrained_file, torch, shape):
    from safetensors.torch import load_file

    from tests.support.reference_resnet import log_probabilities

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


def test_the_mobilenet_gives_the_originals_outputs(mobilenet_file, torch):
    from safetensors.torch import load_file

    from tests.support.reference_mobilenet import log_probabilities

    blocks = np.random.default_rng(0).integers(0, 256, (2, 3, 8, 8), np.uint8)
    pixels = blocks.repeat(15, 2).repeat(15, 3)[:, :, :97]
    model = for_images(open_start(str(mobilenet_file)).model, Shape(3, 97, 120))
    expected = log_probabilities(load_file(mobilenet_file), pixels)
    assert np.log(native_probabilities(model, pixels)) == pytest.approx(expected, abs=5e-3)


def test_a_users_own_file_is_a_start_if_all_its_tensors_are_known(pretrained_file, tmp_path):
    def saved(**changes):
        kept = {name: it for name, it in (tensors | changes).items() if it is not None}
        save_file(kept, path := tmp_path / "own.safetensors")
        return path

    tensors = load_arrays(pretrained_file)
    tensors |= {name: tensors[name][:5].astype(np.float16) for name in ("fc.weight", "fc.bias")}
    start = open_start(str(saved()))
    assert start.description == "own.safetensors (a ResNet of your own)"
    assert start.model.genome.classes == 5
    for name, values, reason in [
        ("bn1.bias", None, "lacks the tensor 'bn1.bias'"),
        ("layer1.0.conv3.weight", tensors["conv1.weight"], "also has layer1.0.conv3.weight"),
        ("layer2.0.conv2.weight", tensors["conv1.weight"], "layer2.0.conv2 has the shape"),
        ("bn1.weight", np.nan * tensors["bn1.weight"], "bn1.weight is not finite"),
    ]:
        assert reason in refusal("run", "mnist-sample", "--start-from", saved(**{name: values}))


def test_the_mobilenet_keeps_its_batch_norm_through_training(mobilenet_file, tmp_path):
    source = specimens({"a": 20, "b": 20}, shots=1).save(tmp_path / "shots.npz")
    output = tmp_path / "tuned.model"
    exact("train", mobilenet_file, source, "--size", 32, "--epochs", 1, "-o", output)
    before, after = (open_start(str(it)).model for it in (mobilenet_file, output))
    frozen = [node.id for node in after.genome.nodes if node.frozen]
    assert len(frozen) == len(before.weights.norms) - 1
    assert all(after.weights.norms[it] == before.weights.norms[it] for it in frozen)
    assert after.weights.filters[0] != before.weights.filters[0]


def test_a_start_that_has_learned_nothing_loses_the_race(mobilenet_file, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tensors = load_arrays(mobilenet_file)
    tensors |= {"bn1.weight": 0 * tensors["bn1.weight"], "bn1.bias": 0 * tensors["bn1.bias"] - 1}
    save_file(tensors, "blind.safetensors")
    specimens({"a": 120, "b": 120}, shots=1).save("shots.npz")
    options = "--size", 12, "--genomes", 30, "--workers", 1
    shown = exact("run", "shots.npz", "--start-from", "blind.safetensors", *options)
    assert "where the pretrained network had" in shown
    assert json.loads(exact("status", "shots", "--json"))["best"]["weights"] < 500_000
    assert "verified" in exact("verify", "shots")


def test_another_file_is_refused(tmp_path):
    (path := tmp_path / "model.safetensors").write_bytes(b"other weights")
    assert "is damaged" in refusal("run", "mnist-sample", "--start-from", path)
    assert f"nor {RESNET.name}" in refusal("run", "mnist-sample", "--start-from", "timm/other")


@pytest.fixture
def served(tmp_path, monkeypatch):
    """The file that a mirror on loopback serves as the network. The cache starts out empty."""
    file = tmp_path / "hub" / RESNET.name / "resolve" / RESNET.revision / "model.safetensors"
    file.parent.mkdir(parents=True)
    file.write_bytes(WEIGHTS)
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path / "hub")
    with HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{server.server_port}/")
        monkeypatch.delenv("HF_HUB_OFFLINE", raising=False)
        monkeypatch.setattr(pooch, "os_cache", lambda name: tmp_path / "cache" / name)
        yield file
        server.shutdown()


def test_only_the_first_use_needs_a_connection(served, monkeypatch):
    path = download(STAND_IN)
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    assert download(STAND_IN) == path
    assert path.read_bytes() == WEIGHTS


def test_a_damaged_copy_is_fetched_again(served):
    download(STAND_IN).write_bytes(WEIGHTS[:-1])
    assert download(STAND_IN).read_bytes() == WEIGHTS


def test_a_wrong_or_missing_download_is_refused_and_not_kept(served, tmp_path):
    served.write_bytes(b"other weights")
    with pytest.raises(ExactError, match="SHA256"):
        download(STAND_IN)
    served.unlink()
    with pytest.raises(ExactError, match="404"):
        download(STAND_IN)
    assert not any(path.is_file() for path in (tmp_path / "cache").rglob("*"))


def test_without_a_connection_it_says_what_to_do(served, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    message = refusal("run", "mnist-sample", "--start-from", RESNET.name)
    assert "HF_HUB_OFFLINE is set" in message
    assert "give that file's path" in message
    assert not (tmp_path / "exact.db").exists()
