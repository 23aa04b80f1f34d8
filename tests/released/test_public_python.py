"""Every name and argument of c736d69's `exact_boinc`."""

from pathlib import Path

import numpy as np
import onnx
import pytest

import exact_boinc
from exact_boinc.optimizer import LearnedOptimizer
from tests.released.inputs import stripes
from tests.released.studies import assert_holds, status
from tests.support.datasets import save_image
from tests.support.system import require_module

GRADIENT = np.array([0.5, -2, 0.01], np.float32)


def test_a_search_and_its_model():
    images, labels = stripes()
    model = exact_boinc.search(
        images=images,
        labels=labels,
        validation=stripes(33, seed=1),
        test=stripes(36, seed=2),
        minutes=10,
        genomes=2,
        preset="paper-fixed",
        settings={"training": {"epochs": 20}, "data": {"validation": "training"}},
        seed=3,
        workers=1,
        name="rows",
        db=Path("own.db"),
        progress=False,
    )
    assert isinstance(model, exact_boinc.Model)
    asked = {"name": "rows", "preset": "paper-fixed", "seed": 3, "genomes_evaluated": 2}
    assert_holds(model.status, asked | {"validation_images": 33, "test_images": 36})
    assert model.status["best"] == status("rows", "--db", "own.db")["best"]
    assert (model.shape, model.labels.tolist()) == ((1, 8, 8), [0, 1, 2])
    assert (model.predict(images=images) == labels).mean() > 0.9
    probabilities = model.probabilities(images=images)
    assert (probabilities.dtype, probabilities.shape) == (np.float32, (120, 3))

    model.save(path="rows.onnx")
    onnx.checker.check_model("rows.onnx")
    model.save(Path("rows.model"))
    loaded = exact_boinc.load_model(path="rows.model")
    assert loaded.status is None
    file = save_image(Path("first.png"), images[0])
    for one in file, [str(file)], images[0]:
        assert np.array_equal(loaded.probabilities(one), probabilities[:1])


def test_a_search_with_the_defaults():
    images, labels = stripes()
    short = {"training": {"epochs": 1}}
    model = exact_boinc.search(images, np.array(list("abc"))[labels], genomes=1, settings=short)
    assert model.labels.tolist() == ["a", "b", "c"]
    assert status("arrays")["preset"] == "fast"


def test_the_errors():
    with pytest.raises(exact_boinc.ExactError):
        exact_boinc.search(*stripes(), preset="none such")
    with pytest.raises(OSError, match="absent"):
        exact_boinc.load_model("absent.model")


def numpy_step(released, lr):
    values = np.zeros(3, np.float32)
    optimizer = LearnedOptimizer(parameters=[values], path=released / "learned.optimizer", lr=lr)
    assert optimizer.lr == lr
    optimizer.step(gradients=[GRADIENT])
    return values


def test_the_numpy_optimizer(released):
    assert numpy_step(released, 1).all()
    assert np.array_equal(numpy_step(released, 0.5), numpy_step(released, 1) / 2)


def test_the_pytorch_optimizer(released):
    require_module("torch", "pip install torch")
    import torch

    from exact_boinc.torch import LSTMOptimizer

    values = torch.zeros(3, requires_grad=True)
    values.grad = torch.tensor(GRADIENT)
    optimizer = LSTMOptimizer(params=[values], path=released / "learned.optimizer", lr=0.5)
    assert optimizer.step(closure=lambda: 7) == 7
    assert values.tolist() == numpy_step(released, 0.5).tolist()
