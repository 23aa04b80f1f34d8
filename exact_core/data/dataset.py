"""Labelled data in memory: images for a search, features for a federation."""

import hashlib
import json
import math
from abc import ABC, abstractmethod
from array import array
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from decimal import Decimal, InvalidOperation
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from exact_core.data.bounds import check_labels
from exact_core.data.examples import ChannelScale, Examples, ImageForm, Pack, PreparedData
from exact_core.data.groups import NO_GROUP, Groups
from exact_core.data.identity import Identity
from exact_core.data.looks import looks_of
from exact_core.data.memory import NOTHING_SEEN, Memory
from exact_core.data.notes import counted, first_few
from exact_core.data.preprocessing import Preprocessing
from exact_core.data.prints import Prints, distinct, trace_of
from exact_core.data.splits import (
    REPEATED,
    SEEN,
    UNLABELLED,
    Classes,
    Indices,
    Part,
    Parts,
    Validation,
    assign,
    divided_share,
    rows_of,
)
from exact_core.data.targets import Table, Targets, check_learnable, scales_of
from exact_core.errors import DataError
from exact_core.genome.genes import Shape
from exact_core.genome.objective import Objective, TaskName

Pixels = NDArray[np.uint8]

_VALUES_AT_ONCE = 1 << 18
_TARGETS_IN_A_KIND = 3


@dataclass(frozen=True, kw_only=True, eq=False)
class DataSet(ABC):
    """Labelled examples.

    Example n has the label `labels[classes[n]]`, and the source puts it in `parts[n]`. In any
    other task it has a value `targets[n]` for each of the `labels`, and all classes are 0.

    `notes` tell the user what reading changed or skipped, and `warnings` what it may have misread.
    Examples with the same number in `groups` belong together, and a split never parts them.
    """

    labels: tuple[str, ...]
    classes: Classes
    parts: Parts
    groups: Groups | None = None
    notes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    task: TaskName = "classes"
    targets: Table | None = None

    def __len__(self) -> int:
        return len(self.classes)

    @property
    def are_unlabelled(self) -> NDArray[np.bool_]:
        if self.targets is None:
            return np.zeros(len(self), bool)
        return np.asarray(np.isnan(self.targets).all(axis=1))

    @property
    @abstractmethod
    def values(self) -> NDArray[Any]: ...

    @property
    def digest(self) -> str:
        """A checksum of the values, labels, parts and groups, however they were stored."""
        digest = hashlib.sha256(json.dumps([self.values.shape, self.labels]).encode())
        for numbers in self.classes, self.parts, self.values, self.groups, self.targets:
            if numbers is not None:
                digest.update(np.ascontiguousarray(numbers, numbers.dtype.newbyteorder("<")).data)
        return digest.hexdigest()


@dataclass(frozen=True, kw_only=True, eq=False)
class ImageSet(DataSet):
    """Labelled images.

    `pixels` are [example][channel][row][column]. `names` are what the user knows them by.

    originals: the images' prints before they were conformed, as `Identity` takes them.
    group_names: by each group's number.
    has_told_groups: the user has named the groups, or said that there are none.
    question: what the user must settle about groups before any image is scored.
    known: the memory of the model that these images are for.
    """

    pixels: Pixels
    preprocessing: Preprocessing
    names: Sequence[str] = ()
    originals: Prints | None = None
    group_names: Sequence[str] = ()
    has_told_groups: bool = False
    question: str = ""
    known: Memory = NOTHING_SEEN

    @property
    def values(self) -> Pixels:
        return self.pixels

    @property
    def shape(self) -> Shape:
        return Shape(*self.pixels.shape[1:])

    @cached_property
    def identity(self) -> Identity:
        return Identity(self.pixels, self.originals, self.groups, self.group_names)

    @cached_property
    def kinds(self) -> Classes:
        """The classes, or a coarse stand-in for them: which of the first targets are high."""
        if self.targets is None:
            return self.classes
        first = self.targets[:, :_TARGETS_IN_A_KIND]
        are_high = first > np.array(scales_of(first))[:, 0]
        return np.asarray(are_high @ (1 << np.arange(first.shape[1])), np.uint16)

    @cached_property
    def last_allowed(self) -> Parts:
        """Each image's last possible part: it may not be scored beyond what it was used for."""
        parts = np.full(len(self), Part.TEST, np.uint8)
        if self.known.traces:
            parts[self.identity.seen(self.known, "validation")] = Part.VALIDATION
            parts[self.identity.seen(self.known, "training")] = Part.TRAINING
        return parts

    @property
    def is_split_anew(self) -> bool:
        """Whether the source's parts are dropped, since most training groups are held out too."""
        if self.groups is None or NO_GROUP in self.group_names:
            return False
        return divided_share(self.parts, self.groups) > 0.5

    @property
    def has_test_part(self) -> bool:
        return Part.TEST in self.parts and not self.is_split_anew

    def assigned(
        self, validation: Validation | None = "training", fraction: float = 0.1, seed: int = 0
    ) -> Parts:
        """Return each image's part, as `splits.assign` does."""
        if self.question:
            raise DataError(self.question)
        given = np.zeros_like(self.parts) if self.is_split_anew else self.parts
        units = self.identity.units
        parts = assign(self.classes, given, units, self.last_allowed, validation, fraction, seed)
        parts[self.identity.repeated_blanks(parts)] = REPEATED
        parts[self.are_unlabelled] = UNLABELLED
        return parts

    def split(
        self, validation: Validation = "training", fraction: float = 0.1, seed: int = 0
    ) -> tuple[Indices, Indices, Indices]:
        """Return the rows for training (shuffled), validation and test."""
        return rows_of(self.checked(self.assigned(validation, fraction, seed)), seed)

    def prepare(
        self, validation: Validation = "training", fraction: float = 0.1, seed: int = 0
    ) -> PreparedData:
        """Split and pack the images. The first training images are a fair sample."""
        return self.packed(self.checked(self.assigned(validation, fraction, seed)), seed)

    def packed(self, parts: Parts, seed: int = 0) -> PreparedData:
        """Pack the images in these parts, with what a model that learns from them has seen."""
        rows, memory = rows_of(parts, seed), self.remembering(self.known, parts)
        with_test = self.identity.added_to(memory, "training", rows[Part.TEST])
        training, held_out, test = map(self.examples, rows)
        pixels = np.frombuffer(training.pixels, np.uint8).reshape(-1, *self.shape)
        of_targets = () if self.targets is None else scales_of(self.targets[rows[Part.TRAINING]])
        scales, objective = channel_scales(pixels), Objective(self.task, of_targets)
        return PreparedData(
            Pack(self.shape, len(self.labels), scales, training, held_out, objective=objective),
            test,
            self.labels,
            self.preprocessing,
            self.digest,
            memory=memory,
            test_traces=with_test.traces[len(memory.traces) :],
            inherited=self._inherited(),
            notes=self.notes_on(parts),
            looks=looks_of(pixels),
        )

    def _inherited(self) -> Memory:
        seen = distinct(self.identity.prints[self.last_allowed < Part.TEST])
        traces = (trace_of("images", "training", seen),) if len(seen) else ()
        return Memory(traces, self.known.is_whole)

    def remembering(self, memory: Memory, parts: Parts) -> Memory:
        """Return `memory` with the training and validation images of these parts."""
        memory = self.identity.added_to(memory, "training", np.flatnonzero(parts == Part.TRAINING))
        rows = np.flatnonzero(parts == Part.VALIDATION)
        return self.identity.added_to(memory, "validation", rows)

    def examples(self, rows: Indices) -> Examples:
        """Return these rows, in which copies count as a group."""
        numbers, keys = self.identity.units
        are_grouped = self.groups is not None or len(keys) < len(self)
        return Examples(
            self.pixels[rows].reshape(-1).data,
            array("H", self.classes[rows].tobytes()),
            [self.names[row] for row in rows] if self.names else (),
            array("i", numbers[rows].tobytes()) if are_grouped else (),
            [self._group_name(row) for row in rows] if are_grouped else (),
            array("d", b"" if self.targets is None else self.targets[rows].tobytes()),
        )

    def _group_name(self, row: int) -> str:
        name = NO_GROUP if self.groups is None else self.group_names[self.groups[row]]
        return "" if name == NO_GROUP else name

    def named(self, rows: Indices) -> str:
        """List the first few of these images."""
        return first_few([self.names[row] if self.names else row for row in rows])

    def notes_on(self, parts: Parts) -> tuple[str, ...]:
        """Say which images are in none of these parts, and why."""
        reasons = {
            REPEATED: "whose copy or group is in another part",
            SEEN: "that the model has seen, or their copies or groups",
            UNLABELLED: "without any target",
        }
        return tuple(
            f"left out {counted(len(rows), 'image')} {reason}: {self.named(rows)}"
            for mark, reason in reasons.items()
            if len(rows := np.flatnonzero(parts == mark))
        )

    def checked(self, parts: Parts) -> Parts:
        """Refuse parts from which nothing can be learned or scored.

        A label without any examples is one that a model already knows.
        """
        if self.targets is None and len(self.labels) < 2:
            raise DataError(
                f"every example has the label {self.labels[0]!r}; at least 2 classes are needed"
            )
        if len(self.conflicts) == len(self):
            raise DataError(
                "every image is the same as one with another label, so nothing can be learned: "
                f"{self.named(self.conflicts)}. See how they are read with `exact data inspect -o`"
            )
        causes = "".join(f"; {note}" for note in self.notes_on(parts))
        if self.targets is not None:
            if Part.TRAINING in parts:
                check_learnable(
                    self.task, Targets(self.labels, self.targets[parts == Part.TRAINING])
                )
        elif len(untrained := np.setdiff1d(self.classes, self.classes[parts == Part.TRAINING])):
            label = self.labels[untrained[0]]
            raise DataError(f"the class {label!r} has no training examples{causes}")
        if not all(part in parts for part in Part):
            raise DataError(self._why_too_few() + causes)
        return parts

    def _why_too_few(self) -> str:
        if (self.last_allowed < Part.TEST).any():
            return (
                "the model has seen so many of these images, or their groups, that none is left "
                "for validation or test; add new ones, or start without the model"
            )
        noun, remedy = "examples", ""
        if self.groups is not None:
            noun, remedy = "groups", ". If the images are independent, give --group none"
        elif len(self.identity.units.keys) < len(self):
            numbers = self.identity.units.numbers
            copies = np.flatnonzero(numbers == np.bincount(numbers).argmax())
            remedy = f", and copies count as one, such as {self.named(copies)}"
        return (
            f"there are too few {noun} to hold some out for validation and test; "
            f"a class needs at least 3{remedy}"
        )

    @cached_property
    def conflicts(self) -> Indices:
        """The images that equal one with another label, side by side.

        A turned copy does not count, since a 6 may be a turned 9.
        """
        order = np.argsort(self.identity.prints)
        prints, classes = self.identity.prints[order], self.kinds[order]
        torn = prints[1:][(prints[1:] == prints[:-1]) & (classes[1:] != classes[:-1])]
        alike = defaultdict(list)
        for row in np.flatnonzero(np.isin(self.identity.prints, torn)):
            alike[hashlib.sha256(self.pixels[row].tobytes()).digest()].append(row)
        found = [row for rows in alike.values() if np.ptp(self.kinds[rows]) for row in rows]
        return np.array(found, np.intp)

    def with_labels(self, first: Sequence[str]) -> "ImageSet":
        """Return a copy whose classes begin with `first`, even if those have no examples."""
        labels = tuple(dict.fromkeys((*first, *self.labels)))
        check_labels(set(labels))
        if self.targets is not None:
            columns = dict(zip(self.labels, self.targets.T, strict=True))
            gaps = np.full(len(self), np.nan)
            targets = np.stack([columns.get(it, gaps) for it in labels], axis=1)
            return replace(self, labels=labels, targets=targets)
        place = {label: number for number, label in enumerate(labels)}
        numbers = np.array([place[label] for label in self.labels], np.uint16)
        return replace(self, labels=labels, classes=numbers[self.classes])


@dataclass(frozen=True, kw_only=True, eq=False)
class FeatureSet(DataSet):
    """Labelled rows of features.

    `features` are [example][feature]; `silo_keys` are a table's silo column, if one is named.
    `group_keys` name each example's patient. One with an empty name, or none, stands alone.

    `images` says how they came from images, if they did.
    """

    features: NDArray[np.float32]
    feature_names: tuple[str, ...]
    silo_keys: tuple[str, ...] = ()
    group_keys: tuple[str, ...] = ()
    images: ImageForm | None = None

    @property
    def values(self) -> NDArray[np.float32]:
        return self.features

    def aligned(self, feature_names: Sequence[str], labels: Sequence[str]) -> "FeatureSet":
        """Return the same data with the features and classes of an agreed list, in its order.

        A category that no example here has is a feature of zeros.
        """
        here = {name.casefold(): place for place, name in enumerate(self.feature_names)}
        columns = {name.partition("=")[0] for name in here if "=" in name}
        absent = [
            name
            for name in map(str.casefold, feature_names)
            if name not in here and name.partition("=")[0] in columns
        ]
        here |= dict.fromkeys(absent, len(self.feature_names))
        features = np.pad(self.features, ((0, 0), (0, 1))) if absent else self.features
        agreed = {name.casefold() for name in feature_names}
        if lacking := [name for name in feature_names if name.casefold() not in here]:
            raise DataError(f"these features are missing: {first_few(lacking)}")
        if extra := [name for name in self.feature_names if name.casefold() not in agreed]:
            raise DataError(f"these features are not among the agreed ones: {first_few(extra)}")
        if unknown := [label for label in self.labels if label not in labels]:
            raise DataError(f"these labels are not among the agreed ones: {first_few(unknown)}")
        classes, targets = self.classes, None
        if self.targets is None:
            classes = np.array(list(map(labels.index, self.labels)), np.uint16)[classes]
        else:
            targets = np.full(
                (len(self), len(labels)), 0.0 if self.task == "multilabel" else np.nan
            )
            targets[:, list(map(labels.index, self.labels))] = self.targets
        return replace(
            self,
            features=features.take([here[name.casefold()] for name in feature_names], axis=1),
            feature_names=tuple(feature_names),
            labels=tuple(labels),
            classes=classes,
            targets=targets,
        )


def label_order(label: str) -> tuple[bool, Decimal, str]:
    """Return a sort key, the same in every locale: numbers by value, then text by code point."""
    try:
        number = Decimal(label)
    except InvalidOperation:
        number = Decimal("NaN")
    return (False, number, label) if number.is_finite() else (True, Decimal(0), label)


def number_labels(given: Sequence[str]) -> tuple[tuple[str, ...], Classes]:
    """Return the distinct labels in order, and each example's class: its label's place in them."""
    if "" in (distinct := set(given)):
        raise DataError("some labels are missing (None or NaN)")
    check_labels(distinct)
    labels = tuple(sorted(distinct, key=label_order))
    number = {label: place for place, label in enumerate(labels)}
    return labels, np.fromiter(map(number.__getitem__, given), np.uint16, len(given))


def channel_scales(pixels: Pixels) -> tuple[ChannelScale, ...]:
    """Return each channel's mean and deviation, from integer sums that no machine changes."""
    step = max(1, _VALUES_AT_ONCE // pixels[0, 0].size)
    scales = []
    for channel in pixels.swapaxes(0, 1):
        total = squares = 0
        for start in range(0, len(channel), step):
            values = channel[start : start + step].astype(np.uint16)
            total += int(values.sum(dtype=np.uint64))
            squares += int(np.square(values).sum(dtype=np.uint64))
        full = 255 * channel.size
        variance = (channel.size * squares - total**2) / full**2
        scales.append(ChannelScale(total / full, math.sqrt(variance) or 1.0))
    return tuple(scales)
