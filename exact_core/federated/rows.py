"""Labelled rows of features, as a silo holds them."""

from __future__ import annotations

from array import array
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import Annotated, Any

from msgspec import Meta, Struct

from exact_core.data.examples import Examples, ImageForm
from exact_core.federated.privacy.terms import Limit, Terms
from exact_core.federated.tables.schema import TableSchema
from exact_core.genome.objective import CLASSES, Objective
from exact_core.kernel.rng import Stream

FOLDS = 4
_MOST_VALIDATION_ROWS = 4096


@dataclass(frozen=True)
class Rows:
    """Labelled rows.

    `values` are [row][feature], as floats ("f") or 255ths ("B"); `classes` are "H".
    `groups` ("I") number each row's patient. Without them, each row is a patient of its own.
    In other tasks all classes are 0, and `targets` ("d") are [row][output] with NaN for a gap.
    """

    values: array[int] | array[float]
    classes: array[int]
    groups: array[int] = field(default_factory=lambda: array("I"))
    targets: array[float] = field(default_factory=lambda: array("d"))

    def __len__(self) -> int:
        return len(self.classes)

    @classmethod
    def none(cls) -> Rows:
        return cls(array("B"), array("H"))

    @classmethod
    def pooled(cls, parts: Sequence[Rows]) -> Rows:
        wide = any(part.values.typecode == "f" for part in parts)
        values: array[Any] = array("f" if wide else "B")
        classes, groups, targets = array("H"), array("I"), array("d")
        for part in parts:
            first = max(groups, default=0) + 1
            groups.extend(first + it for it in part.groups or range(len(part)))
            is_alike = part.values.typecode == values.typecode
            values.extend(part.values if is_alike else (value / 255 for value in part.values))
            classes += part.classes
            targets += part.targets
        return cls(values, classes, groups, targets)

    def picked(self, rows: Sequence[int]) -> Rows:
        values: array[Any] = array(self.values.typecode)
        width, outputs = len(self.values) // len(self), len(self.targets) // len(self)
        targets = array("d")
        for row in rows:
            values += self.values[row * width : (row + 1) * width]
            targets += self.targets[row * outputs : (row + 1) * outputs]
        groups = array("I", (self.groups[row] for row in rows if self.groups))
        return Rows(values, array("H", (self.classes[row] for row in rows)), groups, targets)

    @property
    def examples(self) -> Examples:
        return Examples(
            memoryview(self.values), self.classes, groups=self.groups, targets=self.targets
        )

    @property
    def patients(self) -> list[list[int]]:
        """The rows of each patient."""
        found = defaultdict(list)
        for row, group in enumerate(self.groups or range(len(self))):
            found[group].append(row)
        return list(found.values())

    def split(self, draws: Stream, most: int, fold: int = 0) -> tuple[Rows, Rows]:
        """Return up to `most` rows to train on, and one of four folds to validate on.

        Patients stay whole, and a single one is in both.
        """
        patients = self.patients
        count = min(max(round(len(patients) / FOLDS), 1), _MOST_VALIDATION_ROWS)
        order, first = draws.permutation(len(patients)), fold * count % len(patients)
        turned = [patients[place] for place in (*order[first:], *order[:first])]
        held_out, others = list(chain(*turned[:count])), list(chain(*turned[count:]))
        return self.picked(others[:most] or held_out), self.picked(held_out)


@dataclass(frozen=True)
class Schema:
    """What all silos agree on. A model sees (value - centre) * factor.

    The features come from a `table`, from `images`, or else from numbers that are used as they are.
    """

    features: tuple[str, ...]
    centres: array[float]
    factors: array[float]
    labels: tuple[str, ...]
    table: TableSchema | None = None
    images: ImageForm | None = None
    objective: Objective = CLASSES

    def widths(self, hidden: Sequence[int]) -> tuple[int, ...]:
        return (len(self.features), *hidden, len(self.labels))


class Count(Struct, frozen=True, array_like=True, forbid_unknown_fields=True):
    """How many patients the silo file with this digest trains on."""

    digest: str
    patients: Annotated[int, Meta(ge=0)]


@dataclass(frozen=True)
class SiloData:
    """A silo file's content. With only the public schema and probe set, it is the common file.

    test: the silo's held-out rows, on which no job trains.
    secret: the source of its noise.
    limit: in the common file, the one that the federation asks for.
    terms: those of the one federation that it serves.
    counted: the count that an earlier file of this silo has answered with.
    """

    schema: Schema
    probe: Rows
    rows: Rows
    test: Rows = field(default_factory=Rows.none)
    secret: str = field(default="", repr=False)
    limit: Limit | None = None
    terms: Terms | None = None
    counted: Count | None = None

    def count_of(self, digest: str) -> Count:
        """Return what a noisy count is made of. `digest` is this file's."""
        return self.counted or Count(digest, len(self.rows.patients))

    @property
    def count(self) -> int:
        return len(self.rows) + len(self.test)

    @property
    def is_common(self) -> bool:
        return not self.count


@dataclass(frozen=True)
class Holdout:
    """Rows that neither meta-training nor tuning sees: fresh models train, then are tested."""

    schema: Schema
    training: Rows
    test: Rows
