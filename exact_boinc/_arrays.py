"""From the caller's arrays and options to what is read, and from labels back to arrays."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import msgspec
import numpy as np
from numpy.typing import ArrayLike, NDArray

from exact_core.configuration import with_changes
from exact_core.data.listing import Block
from exact_core.data.options import DEFAULT_OPTIONS, ReadOptions
from exact_core.data.splits import Part
from exact_core.errors import DataError, SettingsError

_TRUTHS = {"False": False, "True": True}


def block_of(
    name: str, images: ArrayLike, labels: ArrayLike | None = None, part: Part = Part.TRAINING
) -> Block:
    try:
        arrays = np.asarray(images), None if labels is None else np.asarray(labels)
    except ValueError:
        raise DataError(f"{name} must be an array, with every image of one shape") from None
    return Block.of(name, *arrays, part)


def plain_table(given: Mapping[str, Any] | None) -> dict[str, Any]:
    """With Python's own numbers and lists in place of NumPy's."""

    def plain(value: object) -> object:
        if isinstance(value, np.generic | np.ndarray):
            return value.tolist()
        raise SettingsError(f"{value!r} is not a number, a text, a list or a table")

    table: dict[str, Any] = msgspec.to_builtins(dict(given or {}), enc_hook=plain)
    return table


def read_options(given: Mapping[str, Any] | None) -> ReadOptions:
    """As on the command line, one side stands for a square, and one text for a list of them."""
    options = plain_table(given)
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
