"""Finding out which augmentations suit the data.

A network that has seen only plain images is shown validation images, and the same ones changed.
If it gets the changed ones right about as often, the change leaves an image's class alone. So
photographs may be mirrored, cells may also be turned, and digits neither.
"""

import math
from collections import Counter
from collections.abc import Callable, Collection
from typing import Literal, NamedTuple

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from exact_core.data.examples import Examples
from exact_core.formats.model import Model
from exact_core.genome.genes import Shape
from exact_core.genome.recipe import Plan
from exact_core.kernel.rng import Stream
from exact_core.training.evaluation import network_of

Augmentation = Literal["flip", "turns", "brightness", "erase"]
Images = NDArray[np.uint8]

_MOST_IMAGES, _FEWEST_IMAGES, _MOST_MACS = 1000, 200, 25e9
_BRIGHTNESS = 0.2
_SIDE_PER_ERASED = 4
# Of the network's lead over guessing the commonest class. A symmetry's limit is chance, and its
# share matters only with so few images that chance would explain anything.
_TOLERATED_SHARE, _SYMMETRY_SHARE = 0.1, 0.25
_DEVIATIONS = 3
# So much is chance, however small the lead.
_LEAST_DEVIATIONS = 1.5


class _Trial(NamedTuple):
    """A symmetry must cost nothing beyond chance. The others always lose some information."""

    change: Callable[[Images, Model], Images]
    is_symmetry: bool


def suitable(
    model: Model, validation: Examples, candidates: Collection[Augmentation]
) -> tuple[Augmentation, ...] | None:
    """None if the network is not yet clearly better than a guess, and so cannot tell."""
    count = min(max(round(_MOST_MACS / model.genome.cost.macs), _FEWEST_IMAGES), _MOST_IMAGES)
    chosen = np.array(Stream(0, "augmentation trial").permutation(len(validation))[:count])
    images = np.frombuffer(validation.pixels, np.uint8).reshape(-1, *model.genome.input_shape)
    images, labels = images[chosen], np.array(validation.labels)[chosen]
    network = network_of(model)

    def right(shown: Images) -> NDArray[np.bool_]:
        answers = np.reshape(network.probabilities(shown.tobytes()), (len(shown), -1)).argmax(1)
        return np.asarray(answers == labels)

    plain = right(images)
    if (lead := _lead(plain, labels)) is None:
        return None

    found: list[Augmentation] = []
    for name, trial in _TRIALS.items():
        if name not in candidates:
            continue
        changed = right(trial.change(images, model))
        lost, gained = int((plain & ~changed).sum()), int((changed & ~plain).sum())
        cost, deviation = lost - gained, math.sqrt(lost + gained)
        chance = min(_DEVIATIONS * deviation, _SYMMETRY_SHARE * lead)
        chance = max(chance, _LEAST_DEVIATIONS * deviation)
        if trial.is_symmetry and lead / 2 < cost <= chance:
            return None  # The lead is too small to tell chance from ruin.
        if cost <= max(chance, 0 if trial.is_symmetry else _TOLERATED_SHARE * lead):
            found.append(name)
    return tuple(found)


def _lead(right: NDArray[np.bool_], labels: NDArray[np.intp]) -> float | None:
    """In images, over always guessing one class; None if luck could explain it.

    A network that minds rare classes may lead only when each class weighs the same.
    """
    counts = Counter(labels.tolist())
    for weights in [1.0] * len(labels), [len(labels) / len(counts) / counts[it] for it in labels]:
        guessed = max(np.bincount(labels, weights))
        lead = math.fsum(np.extract(right, weights)) - float(guessed)
        if lead >= math.sqrt(math.fsum(weight * weight for weight in weights)):
            return lead
    return None


def augmented(plan: Plan, shape: Shape, found: Collection[Augmentation]) -> Plan:
    return replace(
        plan,
        flip=plan.flip or "flip" in found,
        turns=plan.turns or "turns" in found,
        brightness=_BRIGHTNESS if "brightness" in found else plan.brightness,
        erase=_erased_side(shape) if "erase" in found else plan.erase,
    )


def _erased_side(shape: Shape) -> int:
    return min(shape.height, shape.width) // _SIDE_PER_ERASED


def _mirrored(images: Images, _: Model) -> Images:
    return images[..., ::-1]


def _turned(images: Images, _: Model) -> Images:
    is_square = images.shape[2] == images.shape[3]
    return np.rot90(images, 1 if is_square else 2, axes=(2, 3))


def _relit(images: Images, _: Model) -> Images:
    """Every other image is darker, and the rest are brighter."""
    relit = images.copy()
    for first, factor in enumerate((1 - _BRIGHTNESS, 1 + _BRIGHTNESS)):
        levels = np.array([min(round(level * factor), 255) for level in range(256)], np.uint8)
        relit[first::2] = levels[images[first::2]]
    return relit


def _erased(images: Images, model: Model) -> Images:
    shape, erased, places = model.genome.input_shape, images.copy(), Stream(0, "erasing trial")
    side = _erased_side(shape)
    colour = np.array([round(255 * scale.mean) for scale in model.scales])[:, None, None]
    for image in erased:
        top, left = (places.below(length) - side // 2 for length in shape[1:])
        image[:, max(top, 0) : top + side, max(left, 0) : left + side] = colour
    return erased


_TRIALS: dict[Augmentation, _Trial] = {
    "flip": _Trial(_mirrored, is_symmetry=True),
    "turns": _Trial(_turned, is_symmetry=True),
    "brightness": _Trial(_relit, is_symmetry=False),
    "erase": _Trial(_erased, is_symmetry=False),
}
