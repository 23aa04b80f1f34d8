"""docs/arithmetic-2.md in double-precision NumPy, by the plainest method: no Winograd, no blocks.

Arrays are [image][map][y][x].
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from exact_core.kernel.layer_spec import Norm, Operation

EPSILON = 1e-5
CONVOLUTIONS = Operation.CONVOLUTION, Operation.DEPTHWISE
MAX_POOLS = Operation.MAX_POOL, Operation.GLOBAL_MAX
GLOBAL_POOLS = Operation.GLOBAL_MAX, Operation.GLOBAL_MEAN


def both(sides):
    return tuple(np.broadcast_to(sides, 2).tolist())


def network_input(images, scales):
    mean, deviation = np.array(scales, float).T[:, :, None, None]
    return (images / 255 - mean) / deviation


def training_batch(images, labels, classes, scales, limits, noise):
    """The augmented inputs, and the probabilities that their labels stand for."""
    changed = [augmented(image, scales, limits, noise) for image in images]
    inputs, erased, shares = map(np.array, zip(*changed, strict=True))

    def mixed(rows):
        share = shares.reshape(-1, *[1] * (rows.ndim - 1))
        return (1 - share) * rows + share * np.roll(rows, -1, 0)

    return np.where(erased, 0, mixed(inputs)), mixed(np.eye(classes)[labels])


def augmented(image, scales, limits, noise):
    """An image before erasing and mixing, what to erase, and the share of the next image."""

    def around_zero(most):
        return noise.below(2 * most + 1) - most if most else 0

    def around_one(most):
        return 1 + most * around_zero(1024) / 1024 if most else 1

    _, height, width = image.shape
    if limits.flip and noise.below(2):
        image = image[:, :, ::-1]
    if limits.turns:
        image = np.rot90(image, noise.below(4) & (3 if height == width else 2), axes=(1, 2))
    other = "horizontal", "vertical"
    moves = [around_zero(limits.shift * (limits.shift_axis != name)) for name in other]
    gain, erased = around_one(limits.brightness), np.zeros(image.shape, bool)
    if side := limits.erase:
        top, left = (noise.below(length) - side // 2 for length in (height, width))
        erased[:, max(top, 0) : top + side, max(left, 0) : left + side] = True
    change = around_zero(int(256 * limits.stretch)) / 256
    for axis, move, name in zip((1, 2), moves, other, strict=True):
        image = resampled(image, axis, move, 1 + change * (limits.stretch_axis != name))
    inputs = network_input(image * gain, scales) * around_one(limits.contrast)
    return inputs, erased, limits.mixup and limits.mixup * noise.below(1025) / 1024


def resampled(image, axis, move, pace):
    length, margin = image.shape[axis], 100
    centre = (length - 1) / 2
    places = margin + centre + (np.arange(length) - move - centre) * pace

    def line(values):
        padded = np.pad(values, margin, "reflect")
        return np.interp(places, np.arange(len(padded)), padded)

    return np.apply_along_axis(line, axis, image)


def windows_of(values, shape, stride, padding, background=0.0, dilation=1):
    """[image][map][y][x][tap], and the function that sends their gradient back."""
    height, width = values.shape[2:]
    (down, across), (top, left), (tall, wide) = map(both, (stride, padding, dilation))
    padded = np.pad(values, [(0, 0), (0, 0), (top, top), (left, left)], constant_values=background)
    spans = (shape[0] - 1) * tall + 1, (shape[1] - 1) * wide + 1
    windows = sliding_window_view(padded, spans, (2, 3))[:, :, ::down, ::across, ::tall, ::wide]
    rows, columns = windows.shape[2:4]

    def back(gradient):
        total = np.zeros_like(padded)
        for tap, (y, x) in enumerate(np.ndindex(shape)):
            met = total[:, :, y * tall :: down, x * wide :: across]
            met[:, :, :rows, :columns] += gradient[..., tap]
        return total[:, :, top : top + height, left : left + width]

    return windows.reshape(*windows.shape[:4], -1), back


def max_pool(values, shape, stride, padding):
    windows, back = windows_of(values, shape, stride, padding, -np.inf)
    winners = windows.argmax(-1)[..., None] == np.arange(windows.shape[-1])
    return windows.max(-1), lambda gradient: back(winners * gradient[..., None])


def mean_pool(values, shape, stride, padding):
    windows, back = windows_of(values, shape, stride, padding)
    area = windows.shape[-1]
    return windows.mean(-1), lambda gradient: back(np.repeat(gradient[..., None] / area, area, -1))


def convolution(edge, values, filters, filter_gradients):
    windows, back = windows_of(values, both(edge.side), edge.stride, edge.padding, 0, edge.dilation)
    taps = windows.shape[-1]
    if edge.operation == Operation.DEPTHWISE:
        filters, of_filters, of_sums = filters.reshape(-1, taps), "it", "niyx"
    else:
        filters, of_filters, of_sums = filters.reshape(-1, values.shape[1], taps), "oit", "noyx"
    sums = np.einsum(f"niyxt,{of_filters}->{of_sums}", windows, filters, optimize=True)
    pooled = tuple(min(side, 2) if edge.halved else 1 for side in sums.shape[2:])
    sums, unhalve = max_pool(sums, pooled, pooled, 0)

    def backward(gradient):
        gradient = unhalve(gradient)
        found = np.einsum(f"niyxt,{of_sums}->{of_filters}", windows, gradient, optimize=True)
        filter_gradients[:] = found.ravel()
        return back(np.einsum(f"{of_sums},{of_filters}->niyxt", gradient, filters, optimize=True))

    return sums, backward


def along(edge, values, filters, filter_gradients):
    """What an edge adds to its target, and the function that sends a gradient back."""
    if edge.operation in CONVOLUTIONS:
        return convolution(edge, values, filters, filter_gradients)
    shape = values.shape[2:] if edge.operation in GLOBAL_POOLS else both(edge.side)
    pool = max_pool if edge.operation in MAX_POOLS else mean_pool
    return pool(values, shape, edge.stride, edge.padding)


def batch_norm(sums, parameters, gradients, statistics, training):
    """In training, `statistics` become the batch's."""
    over = 0, 2, 3
    if training:
        statistics[:] = np.concatenate([sums.mean(over), sums.var(over)])
    scale, shift = parameters.reshape(2, -1, 1, 1)
    mean, variance = statistics.reshape(2, -1, 1, 1)
    deviation = np.sqrt(variance + EPSILON)
    normal = (sums - mean) / deviation

    def backward(gradient):
        if not training:
            return scale / deviation * gradient
        gradients[:] = np.concatenate([(gradient * normal).sum(over), gradient.sum(over)])
        of_scale, of_shift = gradients.reshape(2, -1, 1, 1) / sums[:, 0].size
        return scale / deviation * (gradient - of_shift - normal * of_scale)

    return normal * scale + shift, backward


def bias(sums, parameters, gradients):
    def backward(gradient):
        gradients[:] = gradient.sum((0, 2, 3))
        return gradient

    return sums + parameters[:, None, None], backward


class Reference:
    def __init__(self, architecture, parameters, statistics):
        self.architecture = architecture
        self.parameters, self.statistics = np.array(parameters, float), np.array(statistics, float)
        self.gradients = np.zeros_like(self.parameters)

    def logits(self, inputs, training=False):
        net = self.architecture
        self.values, self.edge_backs, self.norm_backs = [inputs], {}, {}
        for place, layer in enumerate(net.layers[1:], 1):
            sums = 0
            for index, (edge, at) in enumerate(zip(net.edges, net.filter_slices, strict=True)):
                if edge.target == place:
                    own = self.parameters[at], self.gradients[at]
                    share, self.edge_backs[index] = along(edge, self.values[edge.source], *own)
                    sums = sums + share
            values, self.norm_backs[place] = self.normalised(place, sums, training)
            self.values.append(np.maximum(values, 0) if layer.relu else values)
        return self.values[-1][:, :, 0, 0]

    def normalised(self, place, sums, training):
        net = self.architecture
        own = self.parameters[net.norm_slices[place]], self.gradients[net.norm_slices[place]]
        if net.layers[place].norm == Norm.BATCH:
            statistics = self.statistics[net.statistic_slices[place]]
            return batch_norm(sums, *own, statistics, training and not net.layers[place].frozen)
        return bias(sums, *own) if net.layers[place].norm == Norm.BIAS else (sums, lambda it: it)

    def backpropagate(self, inputs, targets, smoothing, batch_size):
        """Sets `gradients`, and `statistics` to the batch's. Returns the summed loss."""
        net = self.architecture
        chances = softmax(self.logits(inputs, training=True))
        classes = chances.shape[1]
        wanted = targets * (1 - smoothing) + smoothing / classes
        value_gradients = [0] * (len(net.layers) - 1) + [
            (chances - wanted)[:, :, None, None] / batch_size
        ]
        for place in range(len(net.layers) - 1, 0, -1):
            passing = self.values[place] > 0 if net.layers[place].relu else 1
            gradient = self.norm_backs[place](value_gradients[place] * passing)
            for index, edge in enumerate(net.edges):
                if edge.target == place:
                    value_gradients[edge.source] = value_gradients[edge.source] + self.edge_backs[
                        index
                    ](gradient)
        return -(wanted * np.log(chances)).sum()

    def update(self, velocities, step):
        net = self.architecture
        for edge, at in zip(net.edges, net.filter_slices, strict=True):
            if edge.target == len(net.layers) - 1:
                self.nesterov(at, velocities, step, step.decay)
            elif edge.operation in CONVOLUTIONS:
                self.muon(at, velocities, step, net.layers[edge.target].maps)
        self.nesterov(slice(net.norm_slices[0].start, None), velocities, step, 0)

    def direction(self, at, velocities, momentum):
        velocities[at] = momentum * velocities[at] + self.gradients[at]
        return self.gradients[at] + momentum * velocities[at]

    def nesterov(self, at, velocities, step, decay):
        self.parameters[at] *= 1 - step.rate * decay
        self.parameters[at] -= step.rate * self.direction(at, velocities, step.momentum)

    def muon(self, at, velocities, step, maps):
        matrix = self.direction(at, velocities, step.muon_momentum).reshape(maps, -1)
        matrix /= np.linalg.norm(matrix) + 1e-7
        # A Newton-Schulz step applies an odd polynomial to each singular value.
        left, values, right = np.linalg.svd(matrix, full_matrices=False)
        for _ in range(step.newton_steps):
            values = 3.4445 * values - 4.775 * values**3 + 2.0315 * values**5
        if step.renormalise:
            self.parameters[at] *= np.sqrt(maps) / np.linalg.norm(self.parameters[at])
        else:
            self.parameters[at] *= 1 - step.muon_rate * step.muon_decay
        self.parameters[at] -= step.muon_rate * (left * values @ right).ravel()


def softmax(logits):
    powers = np.exp(logits - logits.max(1, keepdims=True))
    return powers / powers.sum(1, keepdims=True)
