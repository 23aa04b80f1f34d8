"""What the layer kernel refuses, and what it says that a network will cost."""

import tracemalloc
from array import array
from dataclasses import replace

import numpy as np
import pytest

from exact_core.kernel.layer_spec import Architecture, Augmentation, Edge, Layer, Norm, Step
from exact_core.kernel.layer_spec import Operation as Op
from exact_core.kernel.layers import LayerNetwork, memory_needed
from tests.support.layer_networks import PLAIN, Sketch, Trial

NET = Sketch(3, 8, 6).add(10, side=3, padding=1, halved=True).finish(4)
SCALES = [(0.5, 0.25)] * 3


def changed(items, place, **changes):
    return (*items[:place], replace(items[place], **changes), *items[place + 1 :])


@pytest.mark.parametrize(
    ("place", "changes", "complaint"),
    [
        (0, {"maps": 0}, "must have 1 to 65,536 maps"),
        (0, {"height": -8}, "sides of 1 to"),
        (0, {"width": 1 << 40}, "sides of 1 to"),
        (0, {"maps": 1 << 16, "height": 4096}, "has more than"),
        (0, {"maps": 3.0}, "whole numbers"),
        (0, {"maps": np.uint8(3)}, "whole numbers"),
        (1, {"height": 5}, "gives 4x3 pixels, but its target has 5x3"),
        (1, {"norm": "group"}, "unknown norm"),
        (2, {"maps": 11}, "change the number of maps"),
        (3, {"width": 2}, "last layer must be 1x1"),
        (3, {"relu": True}, "without ReLU"),
    ],
)
def test_a_wrong_layer(place, changes, complaint):
    with pytest.raises(ValueError, match=complaint):
        Architecture(changed(NET.layers, place, **changes), NET.edges)


@pytest.mark.parametrize(
    ("place", "changes", "complaint"),
    [
        (0, {"source": -1}, "to a later one"),
        (0, {"source": 1}, "to a later one"),
        (0, {"target": 4}, "to a later one"),
        (0, {"stride": 0}, "a stride and a dilation"),
        (0, {"side": 33}, "a stride and a dilation"),
        (0, {"padding": -1}, "padding of 0 or more"),
        (0, {"padding": 3}, "less than its filter"),
        (0, {"side": 11}, "gives 0x0 pixels"),
        (0, {"halved": 0.5}, "whole numbers"),
        (0, {"operation": "attention"}, "unknown operation"),
        (1, {"side": 2}, "has no window"),
        (1, {"halved": True}, "neither be halved"),
        (1, {"operation": Op.IDENTITY}, "gives 4x3 pixels"),
    ],
)
def test_a_wrong_edge(place, changes, complaint):
    with pytest.raises(ValueError, match=complaint):
        Architecture(NET.layers, changed(NET.edges, place, **changes))


def test_a_wrong_graph():
    dot, wide = Layer(1, 1, 1, Norm.BIAS, relu=False), Layer(1 << 15, 1, 1, relu=False)
    for layers, edges, complaint in [
        ((dot,), (), "an input layer and an output layer"),
        ((dot,) * 3, (Edge(0, 2), Edge(1, 2)), "no edge leads to layer 1"),
        ((dot,) * 3, (Edge(0, 1), Edge(0, 2)), "no edge leaves layer 1"),
        ((wide, wide), (Edge(0, 1),), "at most 268,435,456 parameters"),
    ]:
        with pytest.raises(ValueError, match=complaint):
            Architecture(layers, edges)


def test_an_architecture_that_changed_after_its_check():
    net = Architecture(list(NET.layers), NET.edges)
    net.layers[1] = Layer(10, 40, 30)
    with pytest.raises(ValueError, match="its target has 40x30"):
        LayerNetwork(net, SCALES, 4)


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ((SCALES[:2], 4), "each channel"),
        (([(0.5, 0)] * 3, 4), "positive deviation"),
        ((SCALES, 0), "batch size"),
        ((SCALES, 1 << 20), "batch size"),
        ((SCALES, 4, 0), "number of threads"),
        ((SCALES, 4, 257), "number of threads"),
    ],
)
def test_a_wrong_network(arguments, complaint):
    with pytest.raises(ValueError, match=complaint):
        LayerNetwork(NET, *arguments)


def test_wrong_settings():
    for limits in {"shift": -1}, {"erase": 1 << 31}, {"brightness": float("nan")}:
        with pytest.raises(ValueError, match="must be from 0"):
            Augmentation(**limits)
    with pytest.raises(ValueError, match="finite"):
        Step(muon_rate=float("inf"), rate=0.1)
    with pytest.raises(ValueError, match="1 to 5 Newton-Schulz steps"):
        Step(muon_rate=0.1, rate=0.1, newton_steps=0)


def test_wrong_batches():
    trial = Trial(NET, 4)
    network, pixels, labels = trial.network, trial.pixels, trial.labels
    for given, examples, error, complaint in [
        ((pixels, labels), [], ValueError, "does not fit"),
        ((pixels, labels), [0] * 5, ValueError, "does not fit"),
        ((pixels, labels), [0, 0xFFFFFFFF], IndexError, "no example 4294967295"),
        ((pixels[:-1], labels), [3], IndexError, "no example 3"),
        ((pixels, labels[:3]), [3], IndexError, "has no label"),
        ((pixels, array("H", [4] * 4)), [0], ValueError, "no output"),
    ]:
        with pytest.raises(error, match=complaint):
            network.backpropagate(*given, array("I", examples), trial.noise(), PLAIN, 0, 0.1)
    for start, stop in (-1, 2), (2, 5):
        with pytest.raises(IndexError, match="no example"):
            network.score(pixels, labels, start, stop)
    with pytest.raises(IndexError, match="no example 4"):
        network.calibrate(pixels, array("I", [4]), 0.1)
    with pytest.raises(ValueError, match="not whole images"):
        network.probabilities(pixels[1:])
    assert not network.probabilities(b"")


def test_arrays_of_the_wrong_length():
    network = LayerNetwork(NET, SCALES, 4)
    network.velocities.pop()
    with pytest.raises(ValueError, match="one velocity for each"):
        network.update(Step(muon_rate=0.1, rate=0.1))
    with pytest.raises(BufferError):
        network.parameters.pop()


def test_the_layout_and_the_multiply_adds():
    assert NET.filter_slices == (slice(0, 270), slice(270, 270), slice(270, 310))
    assert NET.norm_slices[1:] == (slice(310, 330), slice(330, 330), slice(330, 334))
    assert (NET.parameter_count, NET.statistic_count) == (334, 20)
    assert NET.multiply_adds == 270 * 8 * 6 + 40


@pytest.mark.parametrize("threads", [1, 3])
def test_the_memory_is_what_was_foretold(threads):
    sketch = Sketch(3, 64, 64).add(24, side=4, stride=4)
    net = sketch.add(50, side=3, halved=True).add(50, side=3).finish(100)
    tracemalloc.start()
    try:
        network = LayerNetwork(net, SCALES, 32, threads)
        taken, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert len(network.parameters) == net.parameter_count
    assert taken == pytest.approx(memory_needed(net, 32, threads), rel=0.02)
