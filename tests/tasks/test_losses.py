"""The kernel's losses for targets, against double precision."""

from array import array

import numpy as np
import pytest

from exact_core.data.examples import ChannelScale
from exact_core.genome.objective import Objective
from exact_core.kernel.layer_spec import Architecture, Augmentation, Edge, Layer, Norm
from exact_core.kernel.layers import LayerNetwork
from exact_core.kernel.rng import Stream

IMAGES, INPUTS, OUTPUTS = 9, 5, 3
SCALES = (0.4, 2.0), (100.0, 0.5), (-3.0, 7.0)
LINEAR = Architecture((Layer(INPUTS, 1, 1), Layer(OUTPUTS, 1, 1, Norm.BIAS, False)), (Edge(0, 1),))


def oracle(task, logits, targets, smoothing):
    """Returns the answers, each target's loss, and the logits' gradients."""
    if task == "regression":
        means, deviations = np.array(SCALES).T
        errors = logits / 8 - (targets - means) / deviations
        return means + deviations * logits / 8, errors**2, errors.clip(-2, 2) / 8
    chances, soft = 1 / (1 + np.exp(-logits)), targets * (1 - smoothing) + smoothing / 2
    return chances, -soft * np.log(chances) - (1 - soft) * np.log1p(-chances), chances - soft


@pytest.mark.parametrize("task", ["regression", "multilabel"])
@pytest.mark.parametrize("smoothing", [0, 0.1])
def test_losses_answers_and_gradients_match_the_oracle(task, smoothing):
    rng = np.random.default_rng(0)
    pixels = rng.integers(256, size=(IMAGES, INPUTS), dtype=np.uint8)
    targets = rng.normal(*np.array(SCALES).T, (IMAGES, OUTPUTS)) * 1.02
    targets = targets if task == "regression" else 1.0 * (rng.random(targets.shape) < 0.4)
    targets[rng.random(targets.shape) < 0.2] = np.nan
    scales = [ChannelScale(0, 1)] * INPUTS
    network = LayerNetwork(LINEAR, scales, IMAGES, 1, Objective(task, SCALES))
    network.parameters[:] = array("f", rng.normal(0, 3, len(network.parameters)))
    filters, biases = np.split(np.array(network.parameters, float), [INPUTS * OUTPUTS])
    logits = pixels / 255 @ filters.reshape(OUTPUTS, INPUTS).T + biases

    answers, losses, gradients = oracle(task, logits, targets, smoothing)
    truths, batch = array("d", targets.ravel()), array("I", range(IMAGES))
    arguments = pixels.tobytes(), truths, batch, Stream(0, "noise"), Augmentation(), smoothing, 0.1
    loss, _ = network.backpropagate(*arguments)
    assert loss == pytest.approx(np.nanmean(losses, axis=1).sum(), rel=1e-5)
    gradients = np.nan_to_num(gradients) / IMAGES
    expected = [*(gradients.T @ (pixels / 255)).ravel(), *gradients.sum(axis=0)]
    assert list(network.gradients) == pytest.approx(expected, abs=1e-6)
    assert list(network.probabilities(pixels.tobytes())) == pytest.approx(answers.ravel(), rel=1e-4)
    with pytest.raises(IndexError, match="no targets"):
        network.score(pixels.tobytes(), truths[:-1], 0, IMAGES)
