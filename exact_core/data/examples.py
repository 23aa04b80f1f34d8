"""Labelled images in the one layout that the kernel reads."""

from __future__ import annotations

from array import array
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from exact_core.data.preprocessing import Preprocessing
from exact_core.genome.genes import Shape


@dataclass(frozen=True)
class Examples:
    """`pixels` are flat bytes, [example][channel][row][column]; `labels` are classes ("H")."""

    pixels: bytes | memoryview
    labels: array[int]

    def __len__(self) -> int:
        return len(self.labels)

    def picked(self, rows: Sequence[int]) -> Examples:
        """A copy, which does not keep the other examples alive."""
        size = len(self.pixels) // len(self)
        pixels = b"".join(self.pixels[row * size : (row + 1) * size] for row in rows)
        return Examples(pixels, array("H", (self.labels[row] for row in rows)))


class ChannelScale(NamedTuple):
    """A network sees (pixel / 255 - mean) / deviation."""

    mean: float
    deviation: float


@dataclass(frozen=True)
class Pack:
    """All that a worker may see of a data set. It never holds the unseen test images."""

    shape: Shape
    classes: int
    scales: tuple[ChannelScale, ...]
    training: Examples
    validation: Examples


@dataclass(frozen=True)
class PreparedData:
    """`test` is unseen: it never goes to a worker and influences nothing."""

    pack: Pack
    test: Examples
    labels: tuple[str, ...]
    preprocessing: Preprocessing
