"""What a reader finds in a source, before any value is changed."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from exact_core.data.bounds import MAX_VALUE
from exact_core.data.labels import labels_of_array
from exact_core.data.splits import Part, Parts
from exact_core.errors import DataError

IMAGE_SUFFIXES = (
    *(".png", ".jpg", ".jpeg", ".jfif", ".tif", ".tiff"),
    *(".bmp", ".gif", ".webp", ".pgm", ".ppm", ".pbm"),
)


class ImageFile(NamedTuple):
    path: Path
    label: str = ""
    part: Part = Part.TRAINING


@dataclass(frozen=True, eq=False)
class Block:
    """Examples along an array's first axis. The user knows example n as `name`:`numbers[n]`."""

    name: str
    values: NDArray[Any]
    labels: list[str] | None
    parts: Parts
    numbers: Sequence[int]

    @classmethod
    def of(
        cls,
        name: str,
        values: NDArray[Any],
        labels: NDArray[Any] | None = None,
        part: Part = Part.TRAINING,
    ) -> "Block":
        if values.dtype.kind not in "buif":
            raise DataError(f"{name} holds values of type {values.dtype}, not real numbers")
        if not 2 <= values.ndim <= 4 or 0 in values.shape[1:]:
            raise DataError(f"{name} has shape {values.shape}, which is not a list of examples")
        names = None if labels is None else labels_of_array(labels)
        if names is not None and len(names) != len(values):
            raise DataError(f"{name} has {len(values):,} examples but {len(names):,} labels")
        if values.dtype.kind == "b":
            values = values * np.uint8(255)
        if values.size and not _are_usable(np.array([values.min(), values.max()])).all():
            first = _are_usable(values).reshape(len(values), -1).all(axis=1).argmin()
            raise DataError(f"{name}: example {first} holds NaN or a value beyond {MAX_VALUE:g}")
        return cls(name, values, names, np.full(len(values), part, np.uint8), range(len(values)))


def _are_usable(values: NDArray[Any]) -> NDArray[np.bool_]:
    return np.asarray(np.abs(values) <= np.float64(MAX_VALUE))


@dataclass
class Contents:
    """Either `blocks` or `files`. `lost` says which examples could not be read, and why."""

    blocks: list[Block] = field(default_factory=list)
    files: list[ImageFile] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    lost: list[str] = field(default_factory=list)
    columns: tuple[str, ...] = ()
    other_columns: tuple[str, ...] = ()
    silo_keys: list[str] = field(default_factory=list)

    def block_labels(self) -> list[str]:
        labels: list[str] = []
        for block in self.blocks:
            if block.labels is None:
                raise DataError(f"found no labels for {block.name}")
            labels += block.labels
        return labels

    def block_parts(self) -> Parts:
        return np.concatenate([block.parts for block in self.blocks])
