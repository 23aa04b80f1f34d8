"""Where a model looked, by occlusion sensitivity (Zeiler and Fergus, 2014).

A window slides over the image and hides what is under it. A pixel's importance is the mean loss of
evidence over the windows that hide it. That needs no gradient, so it suits every network and task.
"""

from itertools import product

import numpy as np
from numpy.typing import NDArray

from exact_core.data.dataset import Pixels
from exact_core.formats.model import Model
from exact_core.tasks import task_of
from exact_core.training.prediction import Predictor

_WINDOWS_ACROSS_IMAGE, _WINDOWS_ALONG_SIGNAL, _STEPS_PER_WINDOW = 5, 12, 2
_IMAGES_AT_ONCE = 64


def importance(model: Model, pixels: Pixels) -> NDArray[np.float32]:
    """Returns [image][row][column], with 1 where an image matters most and 0 where it does not."""
    predictor, task, shape = Predictor(model), task_of(model), model.genome.input_shape
    count = _WINDOWS_ALONG_SIGNAL if shape.is_signal else _WINDOWS_ACROSS_IMAGE
    windows = list(product(*(_windows(side, count) for side in shape[1:])))
    maps, covers = np.zeros((len(pixels), *shape[1:]), np.float32), np.zeros(shape[1:])
    for window in windows:
        covers[window] += 1
    for found, image in zip(maps, pixels, strict=True):
        [plain] = predictor.probabilities(image[None])
        background = np.median(image, axis=(1, 2), keepdims=True)
        for start in range(0, len(windows), _IMAGES_AT_ONCE):
            some = windows[start : start + _IMAGES_AT_ONCE]
            hidden = image[None].repeat(len(some), axis=0)
            for copy, (rows, columns) in zip(hidden, some, strict=True):
                copy[:, rows, columns] = background
            lost = task.evidence_lost(plain, predictor.probabilities(hidden))
            for window, amount in zip(some, lost, strict=True):
                found[window] += amount
        found /= covers
        found /= found.max() or 1
    return maps


def _windows(side: int, count: int) -> list[slice]:
    """The first and the last reach over the edge, so that every pixel is hidden as often."""
    step = -(-side // (count * _STEPS_PER_WINDOW))
    length = step * _STEPS_PER_WINDOW
    starts = range(step - length, side, step) if side > 1 else [0]
    return [slice(max(start, 0), start + length) for start in starts]
