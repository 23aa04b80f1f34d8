"""Files of arrays, in which the names say which array holds the images and labels of each part."""

import math
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from exact_core.data import suffixes
from exact_core.data.bounds import check_amount, check_resized
from exact_core.data.listing import Block, Listing, names_in
from exact_core.data.notes import first_few, spell_shape
from exact_core.data.options import Request
from exact_core.data.readers.stored_arrays import StoredArray, arrays_in
from exact_core.data.sources import Location
from exact_core.data.splits import PART_NAMES, Part, part_named_in, words_in
from exact_core.data.targets import joined
from exact_core.errors import DataError

Role = Literal["images", "label", "group"]

_USUAL_NAMES: dict[Role, set[str]] = {
    "images": {"x", "images", "image", "imgs", "img", "data", "features", "arr 0"},
    "label": {"y", "labels", "label", "target", "targets", "arr 1"},
    "group": set(),
}
# With more, each file is an example.
_MOST_FILES = 32


def read_containers(location: Location, request: Request) -> Listing | None:
    """List the arrays of one file, or of a folder of a few such as X_train.npy and y_train.npy."""
    is_file = location.has_suffix(*suffixes.CONTAINERS)
    paths = [location.path] if is_file else _containers_in(location)
    arrays = _Arrays(location.path, [array for path in paths for array in arrays_in(path)], request)
    images = arrays.by_part("images")
    if not images and is_file and len(arrays.all) == 1:
        images = {part_named_in(arrays.name(arrays.all[0])) or Part.TRAINING: arrays.all[0]}
    if not images:
        if is_file or any(array.key for array in arrays.all):
            raise arrays.question("images")
        return None
    if is_file and request.needs_labels and len(arrays.all) == 1:
        arrays.add_labels_beside(location.path)
    labels, groups, listing = arrays.by_part("label"), arrays.by_part("group"), Listing()
    if request.needs_labels and not labels.keys() & images.keys() and len(arrays.all) > len(images):
        raise arrays.question("label")
    more = [arrays.by_part("label", name) for name in request.options.more_labels]
    used = [array for found in (images, labels, groups, *more) for array in found.values()]
    for part, array in sorted(images.items()):
        if request.needs_labels and labels and part not in labels:
            listing.notes.append(f"left out {array}, which has no labels")
        else:
            listing.blocks.append(_block(array, labels.get(part), groups.get(part), part, request))
            if request.needs_labels and more:
                _join_labels(listing.blocks[-1], [it.get(part) for it in more], request)
            if request.needs_labels and not groups:
                block = listing.blocks[-1]
                block.facts.update(arrays.facts(part, len(block.values), used))
    if is_file and not arrays.all[0].key:
        listing.blocks[0].parts[:] = Part.TRAINING  # Even X_test.npy, if it is all there is.
    if unused := [arrays.name(array) for array in arrays.all if array not in used]:
        listing.notes.append(f"these arrays are neither images nor labels: {first_few(unused)}")
    return listing


def _containers_in(location: Location) -> list[Path]:
    """Return a folder's files of arrays, or none if folders of images are the data."""
    tree = location.tree
    files = [*tree.all_images(), *tree.all_others()]
    paths = [path for path in files if path.suffix.lower() in suffixes.CONTAINERS]
    has_images = any(suffixes.is_image(it.name) for sub in tree.folders for it in sub.all_images())
    return [] if has_images or len(paths) > _MOST_FILES else paths


class _Arrays:
    def __init__(self, root: Path, arrays: list[StoredArray], request: Request) -> None:
        self.all = arrays
        self._root, self._options = root, request.options

    def name(self, array: StoredArray) -> str:
        """Return an array's key, after its file's name unless the key alone identifies it."""
        if array.path == self._root and array.key:
            return array.key
        folder = self._root if self._root.is_dir() else self._root.parent
        file = array.path.relative_to(folder).with_suffix("").as_posix()
        return f"{file}/{array.key}" if array.key else file

    def by_part(self, role: Role, asked: str | None = None) -> dict[Part, StoredArray]:
        """Return each part's array for a role.

        A name that is just the role and a part counts before one that only ends in the role.
        """
        asked = asked or getattr(self._options, role)
        wanted = {_without_part(asked)} if asked else _USUAL_NAMES[role]
        names = [(array, _without_part(self.name(array))) for array in self.all]
        found = [array for array, name in names if name in wanted] or [
            array for array, name in names if name.endswith(tuple(f" {it}" for it in wanted))
        ]
        if asked and not found:
            raise self.question(role)
        chosen: dict[Part, StoredArray] = {}
        for array in found:
            if (other := chosen.setdefault(self._part(array), array)) is not array:
                raise DataError(
                    f"{self._root} holds both {self.name(other)} and {self.name(array)}; "
                    f"choose with --{role}"
                )
        return chosen

    def facts(self, part: Part, count: int, used: Sequence[StoredArray]) -> dict[str, list[str]]:
        """Return the spare arrays that have a name or a whole number for each example of a part."""
        found = {}
        for array in self.all:
            is_one_each = count in array.shape and math.prod(array.shape) == count
            if is_one_each and array not in used and self._part(array) == part:
                with suppress(DataError):
                    values = array.load().reshape(-1)
                    if values.dtype.kind != "f" or np.array_equal(values, np.rint(values)):
                        name = self.name(array)
                        name = name if part_named_in(name) is None else _without_part(name)
                        found[name] = names_in(values, "group")
        return found

    def _part(self, array: StoredArray) -> Part:
        return part_named_in(array.key) or part_named_in(self.name(array)) or Part.TRAINING

    def add_labels_beside(self, path: Path) -> None:
        """Add the labels from a neighbouring file, such as y_train.npy beside X_train.npy."""
        words = words_in(path.stem)
        for other in sorted(path.parent.glob(f"*{path.suffix}")):
            differing = set(words_in(other.stem)) - set(words)
            is_twin = len(words_in(other.stem)) == len(words) and len(differing) == 1
            if is_twin and differing <= {*_USUAL_NAMES["label"], self._options.label}:
                self.all += arrays_in(other)

    def question(self, role: Role) -> DataError:
        arrays = [f"{self.name(array)} ({spell_shape(array.shape)})" for array in self.all]
        options = "--images and --label" if role == "images" else f"--{role}"
        return DataError(
            f"{self._root} holds the arrays {first_few(arrays, 12) or '(none)'}; expected names "
            f"such as x and y, or x_train and y_train. Choose among them with {options}"
        )


def _without_part(name: str) -> str:
    return " ".join(word for word in words_in(name) if word not in PART_NAMES)


def _block(
    images: StoredArray,
    labels: StoredArray | None,
    groups: StoredArray | None,
    part: Part,
    request: Request,
) -> Block:
    shape = images.shape or (1,)
    axis = -1 if images.is_matlabs and _examples_come_last(shape, labels) else 0
    check_amount(shape[axis], math.prod(shape) // max(shape[axis], 1))
    check_resized(shape[axis], request.options)

    def one_each(array: StoredArray | None) -> NDArray[Any] | None:
        if not (array and request.needs_labels):
            return None
        check_amount((array.shape or (1,))[0], math.prod(array.shape[1:]))
        names = array.load()
        is_across = names.ndim == 2 and len(names) != shape[axis] == names.shape[1]
        return names.T if is_across else names

    values = np.moveaxis(images.load(), axis, 0) if axis else images.load()
    return Block.of(str(images), values, one_each(labels), part, one_each(groups))


def _join_labels(block: Block, more: list[StoredArray | None], request: Request) -> None:
    """Give each example the values of all the arrays that the user has named."""
    assert block.labels is not None
    columns = {request.options.label or "": block.labels[:]}
    for name, array in zip(request.options.more_labels, more, strict=True):
        if not array or math.prod(array.shape) != len(block.values):
            raise DataError(f"{name!r} does not have one value for each example of {block.name}")
        columns[name] = names_in(array.load().reshape(-1), "label")
    rows = zip(*columns.values(), strict=True)
    block.labels[:] = (joined(zip(columns, row, strict=True)) for row in rows)


def _examples_come_last(shape: tuple[int, ...], labels: StoredArray | None) -> bool:
    """Tell whether examples run along the last axis.

    That is MATLAB's custom for images, though not for flat rows or for what Python wrote.
    """
    count = max(labels.shape, default=0) if labels else None
    if (shape[0] == count) != (shape[-1] == count):
        return shape[-1] == count
    if len(shape) == 4:
        return shape[2] <= 4 < shape[1] or shape[3] > 4
    return len(shape) == 3 and not shape[0] != shape[1] == shape[2]
