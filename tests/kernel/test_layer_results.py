"""The layer kernel against the double-precision reference."""

from dataclasses import replace

import numpy as np
import pytest

from exact_core.kernel.layer_plan import uses_winograd
from exact_core.kernel.layer_spec import Architecture, Augmentation, Edge, Layer, Norm, Step
from exact_core.kernel.layer_spec import Operation as Op
from tests.support.layer_networks import EVERY_CHANGE, PLAIN, Sketch, Trial, random_architecture
from tests.support.reference_layers import Reference, network_input, softmax, training_batch

SAME = {"side": 3, "padding": 1}


def reference_for(trial):
    return Reference(trial.architecture, trial.network.parameters, trial.network.statistics)


def batch_of(trial, augmentation=PLAIN):
    examples = trial.images, trial.labels, trial.architecture.layers[-1].maps
    return training_batch(*examples, trial.scales, augmentation, trial.noise())


def assert_close(found, expected, tolerance=1e-4):
    largest = np.abs(expected).max(initial=0)
    np.testing.assert_allclose(found, expected, rtol=0, atol=tolerance * largest + 1e-6)


def assert_agrees(trial, augmentation=PLAIN):
    network, reference = trial.network, reference_for(trial)
    logits = reference.logits(network_input(trial.images, trial.scales))
    assert_close(network.probabilities(trial.pixels), softmax(logits).ravel())

    expected_loss = reference.backpropagate(*batch_of(trial, augmentation), 0.1, trial.batch_size)
    trial.backpropagate(EVERY_CHANGE)  # Nothing of an earlier batch may linger.
    loss, _ = trial.backpropagate(augmentation)
    assert loss == pytest.approx(expected_loss, rel=1e-5)
    assert_close(network.statistics, reference.statistics)
    for at in trial.architecture.filter_slices + trial.architecture.norm_slices:
        assert_close(network.gradients[at], reference.gradients[at])


@pytest.mark.parametrize("seed", range(60))
def test_random_networks(seed):
    trial = Trial(random_architecture(seed), 2 + seed % 7, batch_size=8, threads=1 + seed % 3)
    assert_agrees(trial)


@pytest.mark.parametrize("seed", range(8))
def test_frozen_batch_norm(seed):
    net = random_architecture(seed)
    layers = (replace(it, frozen=it.norm == Norm.BATCH) for it in net.layers)
    trial = Trial(Architecture(tuple(layers), net.edges), 5, threads=1 + seed % 2)
    statistics = trial.network.statistics[:]
    assert_agrees(trial)
    assert trial.network.statistics == statistics


def test_the_references_gradient_is_the_slope_of_its_loss():
    for seed in range(6):
        trial = Trial(random_architecture(seed), 3)
        reference = reference_for(trial)
        batch = *batch_of(trial, EVERY_CHANGE), 0.1, 1
        nudge = np.random.default_rng(seed).normal(0, 1e-8, len(reference.parameters))
        before = reference.backpropagate(*batch)
        reference.parameters += nudge
        rise = reference.backpropagate(*batch) - before
        assert rise == pytest.approx(reference.gradients @ nudge, rel=1e-3)


@pytest.mark.parametrize("halved", [False, True])
@pytest.mark.parametrize("padding", [0, 1, 2])
@pytest.mark.parametrize(("height", "width"), [(4, 4), (5, 8), (6, 7), (9, 11), (10, 4)])
def test_winograd_with_whole_and_cut_cells(height, width, padding, halved):
    sketch = Sketch(2, height, width).add(9).add(12, side=3, padding=padding, halved=halved)
    assert_agrees(Trial(sketch.finish(), 3))


@pytest.mark.parametrize(
    ("ins", "outs", "side", "winograd"),
    [(7, 8, 3, False), (8, 7, 3, False), (8, 8, 2, False), (8, 8, 3, True)],
)
def test_both_sides_of_the_choice_of_winograd(ins, outs, side, winograd):
    net = Sketch(2, side, side).add(ins).add(outs, **SAME).finish()
    assert uses_winograd(net.edges[1], *net.layers[1:3]) == winograd
    assert_agrees(Trial(net, 5))


@pytest.mark.parametrize("side", [1, 3])
@pytest.mark.parametrize("maps", [8, 13, 15, 16, 17, 31, 33, 63, 65, 255, 257])
def test_widths_around_vectors_panels_and_chunks(maps, side):
    window = {"side": side, "padding": side // 2}
    sketch = Sketch(1, 4, 3).add(maps).add(11, **window).add(maps, **window)
    assert_agrees(Trial(sketch.finish(), 3, threads=3))


@pytest.mark.parametrize("images", [1, 5, 6, 7, 15, 16, 17, 71, 72, 73, 127, 128, 129, 257])
def test_batches_around_tiles_blocks_and_parts(images):
    """An image is one Winograd cell, and 16 pixels of the norm's blocks."""
    assert_agrees(Trial(Sketch(2, 4, 4).add(8).add(8, **SAME).finish(), images))


def test_filters_too_many_for_one_slice():
    assert_agrees(Trial(Sketch(1, 4, 4).add(190).add(170, **SAME).finish(), 2))


def test_an_image_of_many_blocks():
    assert_agrees(Trial(Sketch(1, 33, 38).add(8, **SAME).add(8, **SAME).finish(), 2))


@pytest.mark.parametrize(("side", "stride", "padding"), [(4, 4, 0), (7, 2, 3), (1, 2, 0)])
def test_strided_stems(side, stride, padding):
    sketch = Sketch(3, 21, 18).add(10, side=side, stride=stride, padding=padding)
    assert_agrees(Trial(sketch.finish(), 4))


@pytest.mark.parametrize("channels", [1, 3, 16])
@pytest.mark.parametrize("turned", [False, True])
def test_signals_along_either_axis(channels, turned):
    def sides(length, other=1):
        return (length, other) if turned else (other, length)

    sketch = Sketch(channels, *sides(45)).add(16, side=sides(9), padding=sides(4, 0), halved=True)
    sketch.add(9, side=sides(5), padding=sides(6, 0), dilation=sides(3), stride=sides(2))
    assert_agrees(Trial(sketch.finish(), 5, threads=2), EVERY_CHANGE)


@pytest.mark.parametrize("images", [3, 70])
@pytest.mark.parametrize("maps", [1, 8, 17, 40])
def test_depthwise_filters(maps, images):
    depthwise = {"operation": Op.DEPTHWISE, "side": (3, 5), "padding": (1, 4), "dilation": (1, 2)}
    sketch = Sketch(3, 6, 11).add(**depthwise).add(maps).add(**depthwise)
    sketch.join(2, **depthwise).add(operation=Op.DEPTHWISE, side=(6, 11), norm=Norm.BIAS)
    assert_agrees(Trial(sketch.finish(), images, threads=2))


def test_the_blocks_of_a_resnet_with_a_thousand_classes():
    sketch = Sketch(3, 30, 30).add(8, side=7, stride=2, padding=3)
    sketch.add(operation=Op.MAX_POOL, stride=2, norm=Norm.NONE, relu=False, **SAME)
    sketch.add(8, **SAME).add(8, relu=False, **SAME)
    sketch.add(operation=Op.IDENTITY, norm=Norm.NONE).join(2, operation=Op.IDENTITY)
    sketch.add(16, stride=2, **SAME).add(16, relu=False, **SAME)
    sketch.add(16, source=5, stride=2, relu=False)
    sketch.add(operation=Op.IDENTITY, norm=Norm.NONE).join(7, operation=Op.IDENTITY)
    assert_agrees(Trial(sketch.finish(1000), 4))


def test_a_network_without_parameters():
    layers = Layer(3, 4, 4), Layer(3, 1, 1, Norm.NONE, relu=False)
    trial = Trial(Architecture(layers, (Edge(0, 1, Op.GLOBAL_MEAN),)), 2)
    assert_agrees(trial)
    trial.network.update(Step(muon_rate=0.1, rate=0.1))


@pytest.mark.parametrize(("height", "width"), [(6, 6), (5, 8), (1, 4)])
@pytest.mark.parametrize(
    "change",
    [{"shift": 2}, {"shift": 11}, {"flip": True}, {"turns": True}, {"brightness": 0.5}]
    + [{"erase": side} for side in (1, 4, 9)]
    + [{"shift": 2, "shift_axis": axis} for axis in ("horizontal", "vertical")]
    + [{"stretch": 0.9, "stretch_axis": axis} for axis in ("both", "horizontal", "vertical")]
    + [{"contrast": 0.5}, {"mixup": 0.5}, vars(EVERY_CHANGE)],
    ids=str,
)
def test_augmentation(change, height, width):
    net = Sketch(3, height, width).add(4, norm=Norm.BIAS, **SAME).finish()
    assert_agrees(Trial(net, 12), Augmentation(**change))


def test_batch_norm_keeps_its_digits_beside_a_large_mean():
    trial = Trial(Sketch(1, 9, 9).add(2, norm=Norm.BIAS).add(4).finish(), 8)
    trial.network.parameters[trial.architecture.norm_slices[1].start] = 300
    reference = reference_for(trial)
    reference.logits(network_input(trial.images, trial.scales), training=True)
    trial.network.calibrate(trial.pixels, trial.examples, 1)
    np.testing.assert_allclose(trial.network.statistics, reference.statistics, rtol=1e-3)


def test_running_statistics_move_by_alpha():
    whole, partly = (Trial(Sketch(1, 5, 5).add(4, **SAME).finish(), 4) for _ in range(2))
    before = np.array(partly.network.statistics)
    whole.network.calibrate(whole.pixels, whole.examples, 1)
    partly.backpropagate(alpha=0.25)
    assert_close(
        partly.network.statistics, 0.75 * before + 0.25 * np.array(whole.network.statistics)
    )


@pytest.mark.parametrize("mirrored", [False, True])
def test_scores(mirrored):
    trial = Trial(Sketch(3, 6, 7).add(9, **SAME).finish(4, Op.GLOBAL_MAX), 23, batch_size=5)
    inputs = network_input(trial.images, trial.scales)
    views = [inputs, inputs[..., ::-1]] if mirrored else [inputs]
    chances = softmax(np.mean([reference_for(trial).logits(view) for view in views], 0))
    assert_close(trial.network.probabilities(trial.pixels, mirrored), chances.ravel())
    loss, correct = trial.network.score(trial.pixels, trial.labels, 2, 21, mirrored)
    assert loss == pytest.approx(-np.log(chances[range(23), trial.labels])[2:21].sum(), rel=1e-5)
    assert correct == (chances.argmax(1) == trial.labels)[2:21].sum()


@pytest.mark.parametrize(
    "settings",
    [{"muon_decay": 0.5, "decay": 0.3}, {"renormalise": True}]
    + [{"newton_steps": steps} for steps in (1, 5)],
    ids=str,
)
@pytest.mark.parametrize(("ins", "outs"), [(1, 1), (1, 9), (2, 40), (11, 17), (29, 70)])
def test_updates(ins, outs, settings):
    sketch = Sketch(2, 5, 5).add(ins).add(outs, **SAME).add(operation=Op.DEPTHWISE, side=(2, 3))
    trial = Trial(sketch.finish(), 6, threads=2)
    step = Step(muon_rate=0.03, rate=0.05, **settings)
    for _ in range(3):
        trial.backpropagate()
        reference = reference_for(trial)
        expected_velocities = np.array(trial.network.velocities, float)
        reference.gradients[:] = trial.network.gradients
        before = reference.parameters.copy()
        reference.update(expected_velocities, step)
        trial.network.update(step)
        assert_close(trial.network.velocities, expected_velocities, 1e-6)
        moved = np.array(trial.network.parameters) - before
        assert_close(moved, reference.parameters - before, 1e-4 if step.newton_steps < 5 else 1e-2)


def test_a_step_without_a_gradient_moves_nothing():
    network = Trial(Sketch(2, 5, 5).add(9, **SAME).finish(), 2).network
    before = network.parameters[:]
    network.update(Step(muon_rate=0.1, rate=0.1))
    assert network.parameters == before
