"""Finding out which augmentations suit the data.

A network that has seen only plain images is shown validation images, and the same ones changed.
If it gets the changed ones right about as often, the change leaves an image's class alone. So
photographs may be mirrored, cells may also be turned, and digits neither. `erase` is Cutout
(DeVries and Taylor, 2017).
"""

import math
from collections.abc import Callable, Collection
from typing import Literal, NamedTuple, Self, get_args

import numpy as np
from msgspec import Struct
from msgspec.structs import replace
from numpy.typing import NDArray

from exact_core.data.examples import Examples
from exact_core.formats.model import Model
from exact_core.genome.genes import Shape
from exact_core.genome.recipe import Plan
from exact_core.kernel.rng import Stream
from exact_core.search.history import History
from exact_core.search.layers.settings import TrainingSettings
from exact_core.search.layers.sizing import FEW_IMAGES
from exact_core.search.population import Member
from exact_core.search.scoring import Scorer
from exact_core.tasks import task_of
from exact_core.training.prediction import Predictor

Augmentation = Literal["flip", "turns", "brightness", "erase"]
Images = NDArray[np.uint8]

_SYMMETRIES: tuple[Augmentation, ...] = "flip", "turns"
# Shares of the schedule. Any sooner, a network may not have learned what a mirror would spoil.
_TEST_AT, _PROBATION_UNTIL = 0.1, 0.5
# Brightness and erasing only counter overfitting, which takes many passes over the data.
_OVERFITTING_PASSES = 30
_MOST_IMAGES, _FEWEST_IMAGES, _MOST_MACS = 1000, 200, 25e9
_BRIGHTNESS = 0.2
_SIDE_PER_ERASED = 4
# Of the network's lead over guessing the commonest class. A symmetry's limit is chance, and its
# share matters only with so few images that chance would explain anything.
_TOLERATED_SHARE, _SYMMETRY_SHARE = 0.1, 0.25
_DEVIATIONS = 3
# So much is chance, however small the lead.
_LEAST_DEVIATIONS = 1.5


class _Change(NamedTuple):
    """A symmetry must cost nothing beyond chance. The others always lose some information."""

    apply: Callable[[Images, Model], Images]
    is_symmetry: bool


class Augmentations(Struct, frozen=True):
    """Which of the augmentations that the settings leave open are in use.

    chosen: None until a network could tell.
    on_probation: those of them that failed the test, and stay only if the fitness holds up.
    tested, fitness: the last genome that was asked, and its fitness.
    """

    chosen: tuple[Augmentation, ...] | None = None
    on_probation: tuple[Augmentation, ...] = ()
    tested: int = 0
    fitness: float = 0.0

    def added_to(self, plan: Plan, shape: Shape) -> Plan:
        chosen = self.chosen or ()
        return replace(
            plan,
            flip=plan.flip or "flip" in chosen,
            turns=plan.turns or "turns" in chosen,
            brightness=_BRIGHTNESS if "brightness" in chosen else plan.brightness,
            erase=_erased_side(shape) if "erase" in chosen else plan.erase,
        )

    @classmethod
    def for_many_passes(cls, model: Model, scorer: Scorer, training: TrainingSettings) -> Self:
        """Returns the choice of a plainly trained network. Few images need no test to be relit."""
        candidates = _open(scorer, training, get_args(Augmentation))
        found = suitable(model, scorer.selection_images, candidates)
        if found is not None and scorer.problem.data.training_images < FEW_IMAGES:
            found = tuple(name for name in candidates if name in found or name not in _SYMMETRIES)
        return cls(found)

    @classmethod
    def symmetries_of(cls, model: Model, scorer: Scorer, training: TrainingSettings) -> Self:
        """Returns those that a trained network does not mind. They pay too late for a trial."""
        candidates = _open(scorer, training, _SYMMETRIES)
        return cls(suitable(model, scorer.selection_images, candidates) or ())

    @property
    def has_symmetry(self) -> bool:
        return any(name in _SYMMETRIES for name in self.chosen or ())

    def reviewed(
        self, best: Member, history: History, scorer: Scorer, training: TrainingSettings
    ) -> "Augmentations":
        """Returns the choice in the light of the best genome, if that is the first that can tell.

        A network that has seen few images fails under any change, harmless or not. Yet those few
        need augmentation most, so there brightness and erasing begin on probation.
        """
        trial, available = history.trial(best.number), scorer.problem.data.training_images
        plan = trial.plan
        if self.on_probation and plan.anneal_to >= _PROBATION_UNTIL:
            failed = self.on_probation if best.fitness > self.fitness + scorer.noise / 2 else ()
            kept = tuple(name for name in self.chosen or () if name not in failed)
            return replace(self, chosen=kept, on_probation=())
        if self.chosen is not None or plan.anneal_to < _TEST_AT or self.tested == best.number:
            return self
        passes = plan.epochs * plan.epoch_images(available) / available
        may_overfit = passes >= _OVERFITTING_PASSES * (plan.anneal_to - plan.anneal_from)
        names = get_args(Augmentation) if may_overfit else _SYMMETRIES
        if not (candidates := _open(scorer, training, names)):
            return replace(self, chosen=())
        model = scorer.model(trial, history.weights(best.number))
        found = suitable(model, scorer.selection_images, candidates)
        doubtful: tuple[Augmentation, ...] = ()
        if found is not None and available < FEW_IMAGES and plan.anneal_to < _PROBATION_UNTIL:
            doubtful = tuple(name for name in candidates if name not in (*found, *_SYMMETRIES))
            found += doubtful
        return Augmentations(found, doubtful, best.number, best.fitness)


def _open(
    scorer: Scorer, training: TrainingSettings, names: Collection[Augmentation]
) -> list[Augmentation]:
    """Returns those that the settings leave open, and that are safe to take without a race."""
    safe = names if scorer.problem.data.task.tolerates_changes else _SYMMETRIES
    return [name for name in names if name in safe and getattr(training, name) == "auto"]


def suitable(
    model: Model, validation: Examples, candidates: Collection[Augmentation]
) -> tuple[Augmentation, ...] | None:
    """Returns the harmless candidates, or None if the network is too weak to tell."""
    count = min(max(round(_MOST_MACS / model.genome.cost.macs), _FEWEST_IMAGES), _MOST_IMAGES)
    some = validation.picked(Stream(0, "augmentation trial").permutation(len(validation))[:count])
    images = np.frombuffer(some.pixels, np.uint8).reshape(-1, *model.genome.input_shape)
    answer = Predictor(model).probabilities
    right, lead = task_of(model).hit_test(table := answer(images), some)
    if lead is None:
        return None

    plain = right(table)
    found: list[Augmentation] = []
    for name, change in _CHANGES.items():
        if name not in candidates:
            continue
        changed = right(answer(change.apply(images, model)))
        lost, gained = int((plain & ~changed).sum()), int((changed & ~plain).sum())
        cost, deviation = lost - gained, math.sqrt(lost + gained)
        chance = min(_DEVIATIONS * deviation, _SYMMETRY_SHARE * lead)
        chance = max(chance, _LEAST_DEVIATIONS * deviation)
        if change.is_symmetry and lead / 2 < cost <= chance:
            return None  # The lead is too small to tell chance from ruin.
        if cost <= max(chance, 0 if change.is_symmetry else _TOLERATED_SHARE * lead):
            found.append(name)
    return tuple(found)


def _erased_side(shape: Shape) -> int:
    return min(shape.height, shape.width) // _SIDE_PER_ERASED


def _mirrored(images: Images, _: Model) -> Images:
    return images[..., ::-1]


def _turned(images: Images, _: Model) -> Images:
    is_square = images.shape[2] == images.shape[3]
    return np.rot90(images, 1 if is_square else 2, axes=(2, 3))


def _relit(images: Images, _: Model) -> Images:
    """Makes every other image darker, and the rest brighter."""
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


_CHANGES: dict[Augmentation, _Change] = {
    "flip": _Change(_mirrored, is_symmetry=True),
    "turns": _Change(_turned, is_symmetry=True),
    "brightness": _Change(_relit, is_symmetry=False),
    "erase": _Change(_erased, is_symmetry=False),
}
