"""Labelled rows of features, as a silo holds them."""

from __future__ import annotations

from array import array
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Rows:
    """`values` are [row][feature], as floats ("f") or 255ths ("B"); `classes` are "H"."""

    values: array[int] | array[float]
    classes: array[int]

    def __len__(self) -> int:
        return len(self.classes)

    @classmethod
    def none(cls) -> Rows:
        return cls(array("B"), array("H"))

    @classmethod
    def pooled(cls, parts: Sequence[Rows]) -> Rows:
        wide = any(part.values.typecode == "f" for part in parts)
        values: array[Any] = array("f" if wide else "B")
        classes = array("H")
        for part in parts:
            is_alike = part.values.typecode == values.typecode
            values.extend(part.values if is_alike else (value / 255 for value in part.values))
            classes += part.classes
        return cls(values, classes)


@dataclass(frozen=True)
class Schema:
    """What all silos agree on. A model sees (value - centre) * factor."""

    features: tuple[str, ...]
    centres: array[float]
    factors: array[float]
    labels: tuple[str, ...]

    def widths(self, hidden: Sequence[int]) -> tuple[int, ...]:
        return (len(self.features), *hidden, len(self.labels))


@dataclass(frozen=True)
class SiloData:
    """The schema and the probe set are public. Without `rows`, this is the common file."""

    schema: Schema
    probe: Rows
    rows: Rows


@dataclass(frozen=True)
class Holdout:
    """Rows that neither meta-training nor tuning sees: fresh models train, then are tested."""

    schema: Schema
    training: Rows
    test: Rows
