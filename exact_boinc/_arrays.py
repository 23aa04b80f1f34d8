"""From the caller's arrays and options to what is read, and from labels back to arrays."""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from os import PathLike
from pathlib import Path
from typing import Any, TypeAlias, cast

import msgspec
import numpy as np
from numpy.typing import ArrayLike, NDArray

from exact_core.configuration import with_changes
from exact_core.data.listing import Block
from exact_core.data.options import DEFAULT_OPTIONS, ReadOptions
from exact_core.data.sources import Source
from exact_core.data.splits import Part
from exact_core.errors import DataError, SettingsError

FilePath: TypeAlias = str | PathLike[str]
Labelled: TypeAlias = (
    tuple[ArrayLike | FilePath, ArrayLike | None]
    | tuple[ArrayLike | FilePath, ArrayLike | None, ArrayLike | None]
)
"""Images, their labels, and perhaps their groups."""

_TRUTHS = {"False": False, "True": True}


def block_of(
    name: str,
    part: Part,
    images: ArrayLike,
    labels: ArrayLike | None = None,
    groups: ArrayLike | None = None,
) -> Block:
    try:
        arrays = np.asarray(images), None if labels is None else np.asarray(labels)
    except ValueError:
        raise DataError(f"{name} must be an array, with every image of one shape") from None
    return Block.of(name, *arrays, part, None if groups is None else np.asarray(groups))


def source_of(parts: Mapping[Part, Labelled | None]) -> Source | list[Block]:
    """Returns the arrays as blocks, or a path that was given for the training part."""
    given = {part: arrays for part, arrays in parts.items() if arrays is not None}
    images, *beside = given[Part.TRAINING]
    if isinstance(images, str | PathLike):
        if len(given) > 1 or any(it is not None for it in beside):
            raise DataError(f"{images} has its own labels and parts; give none beside it")
        return images if isinstance(images, str) else Path(images)
    blocks = [
        block_of(f"the {part.name.lower()} data", part, *cast(tuple[ArrayLike, ...], arrays))
        for part, arrays in given.items()
    ]
    if empty := [block.name for block in blocks if not len(block.values)]:
        raise DataError(f"{empty[0]} holds no examples")
    return blocks


def plain_table(given: Mapping[str, Any] | None) -> dict[str, Any]:
    """Copies a table, with Python's own numbers and lists in place of NumPy's."""

    def plain(value: object) -> object:
        if isinstance(value, np.generic | np.ndarray):
            return value.tolist()
        raise SettingsError(f"{value!r} is not a number, a text, a list or a table")

    table: dict[str, Any] = msgspec.to_builtins(dict(given or {}), enc_hook=plain)
    return table


def read_options(given: Mapping[str, Any] | None) -> ReadOptions:
    """Parses `read`. As on the command line, one side is a square, and one text a list."""
    options = plain_table(given)
    if isinstance(labels := options.get("label"), list | tuple) and labels:
        options |= {"label": labels[0], "more_labels": labels[1:]}
    for name, value in options.items():
        if name in ("size", "shape") and isinstance(value, int):
            options[name] = value, value
        elif name in ("exclude", "ignore") and isinstance(value, str):
            options[name] = [value]
    return with_changes(DEFAULT_OPTIONS, options)


def are_text(labels: ArrayLike) -> bool:
    return isinstance(np.asarray(labels).flat[0], str | bytes)


def typed_labels(labels: Sequence[str]) -> NDArray[Any]:
    """Truth values or numbers, if that is exactly what all of them spell; else text."""
    if set(labels) == set(_TRUTHS):
        return np.array([_TRUTHS[label] for label in labels])
    with suppress(ValueError):
        numbers = [float(label) if "." in label else int(label) for label in labels]
        if list(map(str, numbers)) == list(labels):
            return np.array(numbers)
    return np.array(labels)


def plain_data(found: object) -> dict[str, Any]:
    """Returns a value as the command line's JSON would be read."""
    data: dict[str, Any] = msgspec.json.decode(msgspec.json.encode(found))
    return data


def warn_of(remarks: Iterable[str]) -> None:
    """Warns at the line that called the interface."""
    for remark in remarks:
        warnings.warn(remark, stacklevel=3)
