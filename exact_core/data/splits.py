"""Step 5: an example's part follows from a hash of its content or of its group's name."""

import re
from enum import IntEnum
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from exact_core.data.groups import Groups
from exact_core.data.prints import Prints, distinct
from exact_core.errors import DataError
from exact_core.kernel.rng import Stream

Validation = Literal["training", "test-half"]
Classes = NDArray[np.uint16]
Parts = NDArray[np.uint8]
Indices = NDArray[np.intp]
Mask = NDArray[np.bool_]

# In place of a part: it belongs with an example of another part, a model has seen it, or all its
# targets are gaps.
REPEATED, SEEN, UNLABELLED = 3, 4, 5


class Part(IntEnum):
    TRAINING = 0
    VALIDATION = 1
    TEST = 2


PART_NAMES = {
    **dict.fromkeys(["train", "training"], Part.TRAINING),
    **dict.fromkeys(["val", "valid", "validation", "dev", "publictest"], Part.VALIDATION),
    **dict.fromkeys(["test", "testing", "t10k", "privatetest"], Part.TEST),
}
_WORD = re.compile(r"t10k|P(?:ublic|rivate)Test|[A-Z]+(?![a-z])|[A-Z]?[^\W\d_A-Z]+|\d+")


def words_in(name: str) -> list[str]:
    """Return the words of a name such as x_train, trainX or Train 2, in lower case."""
    return [word.lower() for word in _WORD.findall(name)]


def part_named_in(name: str) -> Part | None:
    """Return the part that a word in the name gives, as in mnist_test.csv or x_train."""
    return next((PART_NAMES[word] for word in words_in(name) if word in PART_NAMES), None)


class Units(NamedTuple):
    """The sets of examples that stay together: each example's number, and each set's hash."""

    numbers: Groups
    keys: Prints


def assign(
    classes: Classes,
    given: Parts,
    units: Units,
    last_allowed: Parts,
    validation: Validation | None,
    fraction: float,
    seed: int,
) -> Parts:
    """Return each example's part, or why it has none. No example goes past its `last_allowed`.

    A part that the source lacks gets about `fraction` of the training part. With "test-half", a
    source's test part gives half for validation instead. With None, only a test part is drawn.
    """
    if not 0 < fraction < 0.5:
        raise DataError(f"the validation fraction must lie between 0 and 0.5, not {fraction}")
    parts = np.where(given < last_parts(given, units.numbers), REPEATED, given).astype(np.uint8)
    parts[(parts < REPEATED) & (parts > last_allowed)] = SEEN
    home, shares = Part.TRAINING, {}
    if validation and Part.VALIDATION not in parts:
        shares[Part.VALIDATION] = fraction
    if Part.TEST not in given:
        if shares and validation == "training":
            shares[Part.VALIDATION] *= 1 - fraction
        shares[Part.TEST] = fraction
    elif shares and validation == "test-half":
        home, shares[Part.VALIDATION] = Part.TEST, 0.5
    rows = np.flatnonzero(parts == home)
    limits = np.zeros(len(units.keys), np.uint8)
    limits[units.numbers] = last_allowed
    draw = _Draw(classes[rows], units.numbers[rows], _lots(units.keys, seed), limits)
    parts[rows] = draw.parts(home, shares)[units.numbers[rows]]
    return parts


def last_parts(parts: Parts, groups: Groups) -> Parts:
    """Return for each example the last part that its group is in, test being the last of all."""
    last = np.zeros(groups.max() + 1, np.uint8)
    for part in Part.VALIDATION, Part.TEST:
        last[groups[parts == part]] = part
    return last[groups]


def _lots(keys: Prints, seed: int) -> NDArray[np.float64]:
    mixed = keys * np.uint64(Stream(seed, "split").bits() | 1)
    return (mixed >> np.uint64(11)).astype(np.float64) / (1 << 53)


class _Draw:
    """Low lots are for the test and high ones for validation, whatever else the data holds.

    A class that so misses a part gives it the unit whose lot comes nearest. Growth can only put a
    new unit in that one's place, so it brings no unit that was trained on into a scored part.
    """

    def __init__(
        self, classes: Classes, units: Groups, lots: NDArray[np.float64], limits: Parts
    ) -> None:
        self._lots, self._limits = lots, limits
        self._class_count = int(classes.max(initial=0)) + 1
        pairs = distinct(units.astype(np.int64) * self._class_count + classes)
        self._units, self._classes = np.divmod(pairs, self._class_count)

    def parts(self, home: Part, shares: dict[Part, float]) -> Parts:
        """Return each unit's part."""
        lots, limits = self._lots, self._limits
        ranks = {Part.VALIDATION: 1 - lots, Part.TEST: lots, home: np.abs(lots - 0.5)}
        parts = np.full(len(lots), home, np.uint8)
        for part, share in shares.items():
            parts[(ranks[part] < share) & (limits >= part)] = part
        counts = np.zeros((self._class_count, len(Part)), np.intp)
        np.add.at(counts, (self._classes, parts[self._units]), 1)
        for part in home, *shares:
            for lacking in np.flatnonzero(counts[:, part] == 0):
                members = self._units[self._classes == lacking]
                members = members[limits[members] >= part]
                for unit in members[np.argsort(ranks[part][members])]:
                    own = self._classes[slice(*np.searchsorted(self._units, [unit, unit + 1]))]
                    is_spare = part == home or counts[own, parts[unit]].min() > 1
                    if is_spare and not counts[lacking, part]:
                        counts[own, parts[unit]] -= 1
                        counts[own, part] += 1
                        parts[unit] = part
        return parts


def rows_of(parts: Parts, seed: int = 0) -> tuple[Indices, Indices, Indices]:
    """Return the rows for training (shuffled), validation and test."""
    order = shuffled(len(parts), Stream(seed, "training order"))
    return (
        order[parts[order] == Part.TRAINING],
        np.flatnonzero(parts == Part.VALIDATION),
        np.flatnonzero(parts == Part.TEST),
    )


def divided_groups(parts: Parts, groups: Groups | None) -> int:
    """Count the groups that have examples in several parts."""
    if groups is None:
        return 0
    present = [np.bincount(groups[parts == part], minlength=groups.max() + 1) > 0 for part in Part]
    return int(np.sum(np.sum(present, axis=0) > 1))


def divided_share(parts: Parts, groups: Groups) -> float:
    """Return the share of the training examples whose group is held out too."""
    is_training = parts == Part.TRAINING
    return np.count_nonzero(last_parts(parts, groups)[is_training]) / max(int(is_training.sum()), 1)


def shuffled(count: int, stream: Stream) -> Indices:
    return np.asarray(stream.permutation(count), np.intp)
