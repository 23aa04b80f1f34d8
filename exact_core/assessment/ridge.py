"""Ridge regression on pixels, as the baseline of tasks with targets."""

import numpy as np
from numpy.typing import NDArray

from exact_core.assessment.simple_models import coarse, coarse_shape, one_thread
from exact_core.data.examples import Examples
from exact_core.genome.genes import Shape

_MOST_IMAGES, _MOST_VALUES = 10_000, 768
_PENALTIES = np.geomspace(1e-4, 100, 13)


@one_thread()
def ridge_answers(
    training: Examples, validation: Examples, scored: Examples, shape: Shape
) -> NDArray[np.float32]:
    """Returns the answers for `scored`. The validation images choose each output's penalty."""

    def arrays(of: Examples, most: int | None = None) -> tuple[NDArray[np.float64], ...]:
        pixels = np.frombuffer(of.pixels, np.uint8).reshape(-1, *shape)[:most]
        rows = coarse(pixels, coarse_shape(shape, _MOST_VALUES)).reshape(len(pixels), -1)
        return rows.astype(np.float64), np.frombuffer(of.targets).reshape(len(of), -1)[:most]

    (rows, targets), (held_out, truths) = arrays(training, _MOST_IMAGES), arrays(validation)
    centre, means = rows.mean(axis=0), np.nansum(targets, 0) / np.isfinite(targets).sum(0).clip(1)
    rows, held_out = rows - centre, held_out - centre
    sizes, axes = np.linalg.eigh(rows.T @ rows / len(rows))
    along = axes.T @ (rows.T @ np.nan_to_num(targets - means)) / len(rows)
    fits = np.array([axes @ (along / (sizes + it)[:, None]) for it in _PENALTIES])
    best = np.nansum((held_out @ fits + means - truths) ** 2, axis=1).argmin(axis=0)
    weights = fits[best, :, range(len(means))].T
    return np.asarray((arrays(scored)[0] - centre) @ weights + means, np.float32)
