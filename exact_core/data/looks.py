"""Telling images that are unlike a model's training images, by a Mahalanobis distance.

It is over their brightness, colour, contrast and texture, so it finds noise, blanks and another
instrument's images. An unknown object in a usual photograph escapes it.
"""

from array import array

import numpy as np
from numpy.typing import NDArray

from exact_core.data.examples import Looks
from exact_core.errors import FormatError

Pixels = NDArray[np.uint8]

_FEWEST_IMAGES, _MOST_IMAGES, _MOST_VALUES = 40, 4000, 1 << 23
_LAGS, _COLOURS = (1, 2, 4), 3
_STATISTICS, _LARGEST = 13, 1e9
_STEPS_PER_OCTAVE = 32
# A statistic that never varied may still move by a few steps.
_LEAST_VARIANCE = 4
_QUANTILE, _MARGIN = 0.99, 1.5


def looks_of(pixels: Pixels) -> Looks | None:
    """Describe shuffled images. Half of them set the limit, since the others fit too well."""
    count = min(len(pixels), _MOST_IMAGES, max(_MOST_VALUES // pixels[0].size, 10 * _FEWEST_IMAGES))
    if count < _FEWEST_IMAGES:
        return None
    statistics = _statistics(pixels[:count])
    fitted, others = statistics[::2], statistics[1::2]
    # Whole numbers, so that a model's bytes are the same on every machine.
    sums, size = fitted.sum(axis=0), len(fitted)
    covariance = (size * (fitted.T @ fitted) - np.outer(sums, sums)) / size**2
    looks = Looks(tuple(array("f", sums / size)), tuple(array("f", covariance.ravel())), 0)
    limit = _MARGIN * np.quantile(_distances(looks, others), _QUANTILE)
    return looks._replace(limit=float(np.ceil(4 * limit + 1) / 4))


def is_sound(looks: Looks) -> bool:
    count, values = len(looks.mean), np.array([*looks.mean, *looks.covariance, looks.limit])
    return (count, len(looks.covariance)) == (_STATISTICS, count**2) and bool(
        np.all(np.abs(values) < _LARGEST)
    )


def are_unfamiliar(looks: Looks, pixels: Pixels) -> NDArray[np.bool_]:
    if not is_sound(looks):
        raise FormatError("the model's statistics of its training images are malformed")
    return _distances(looks, _statistics(pixels)) > looks.limit


def _distances(looks: Looks, statistics: NDArray[np.int64]) -> NDArray[np.float64]:
    count, apart = len(looks.mean), statistics - np.array(looks.mean)
    covariance = np.reshape(looks.covariance, (count, count)) + _LEAST_VARIANCE * np.eye(count)
    return np.asarray(np.sqrt((apart @ np.linalg.pinv(covariance) * apart).sum(axis=1).clip(0)))


def _statistics(pixels: Pixels) -> NDArray[np.int64]:
    step = max(_MOST_VALUES // pixels[0].size, 1)
    return np.concatenate([_of_few(pixels[at : at + step]) for at in range(0, len(pixels), step)])


def _of_few(pixels: Pixels) -> NDArray[np.int64]:
    values = pixels.astype(np.int16)

    def mean(of: NDArray[np.int16]) -> NDArray[np.float64]:
        return np.asarray(of.sum(axis=(1, 2, 3), dtype=np.int64) / max(of[0].size, 1))

    def size(of: NDArray[np.int16]) -> NDArray[np.float64]:
        return np.asarray(_STEPS_PER_OCTAVE * np.log2(1 + mean(np.abs(of))))

    height, width = pixels.shape[2:]
    middle = values[..., height // 4 : height - height // 4, width // 4 : width - width // 4]
    found = [*map(mean, np.array_split(values, _COLOURS, axis=1)), mean(middle)]
    found.append(size(values - mean(values).astype(np.int16)[:, None, None, None]))
    found += (size(values[..., lag:] - values[..., :-lag]) for lag in _LAGS)
    found += (size(values[:, :, lag:] - values[:, :, :-lag]) for lag in _LAGS)
    found += size(colour := np.diff(values, axis=1)), size(np.diff(colour))
    return np.asarray(np.rint(found).astype(np.int64).T)
