"""Labels are names. A class is a label's place among them."""

from collections.abc import Sequence
from decimal import Decimal, InvalidOperation
from typing import Any

import numpy as np
from numpy.typing import NDArray

from exact_core.data.bounds import MAX_LABEL_LENGTH, check_classes
from exact_core.errors import DataError

Classes = NDArray[np.uint16]


def label_order(label: str) -> tuple[bool, Decimal, str]:
    """Numbers by value, then text by code point: the same in every locale."""
    try:
        number = Decimal(label)
    except InvalidOperation:
        number = Decimal("NaN")
    return (False, number, label) if number.is_finite() else (True, Decimal(0), label)


def number_labels(given: Sequence[str]) -> tuple[tuple[str, ...], Classes]:
    """The distinct labels in order, and each example's class."""
    distinct = set(given)
    check_classes(len(distinct))
    if len(longest := max(distinct, key=len)) > MAX_LABEL_LENGTH:
        raise DataError(
            f"the label {longest[:40]!r}... is over the limit of {MAX_LABEL_LENGTH:,} characters"
        )
    labels = tuple(sorted(distinct, key=label_order))
    number = {label: place for place, label in enumerate(labels)}
    return labels, np.fromiter(map(number.__getitem__, given), np.uint16, len(given))


def labels_of_array(values: NDArray[Any]) -> list[str]:
    """Names for a vector of labels, a column of them, or one-hot rows."""
    if values.ndim == 2 and values.shape[1] == 1:
        values = values[:, 0]
    elif values.ndim == 2 and np.isin(values, (0, 1)).all() and (values.sum(axis=1) == 1).all():
        values = values.argmax(axis=1)
    if values.ndim != 1:
        raise DataError(f"each example needs one label, but the labels have shape {values.shape}")
    if values.dtype.kind == "O":
        return [_name(value) for value in values]
    distinct, places = np.unique(values, return_inverse=True)
    names = [_name(value) for value in distinct]
    return [names[place] for place in places]


def _name(value: object) -> str:
    if value is None or value != value:
        raise DataError("some labels are missing (None or NaN)")
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    if isinstance(value, float | np.floating) and value.is_integer():
        return str(int(value))
    return str(value)
