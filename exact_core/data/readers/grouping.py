"""Which examples belong together, as the shots of one specimen do."""

import os
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from exact_core.data.groups import NO_GROUP, number_groups
from exact_core.data.listing import ImageFile, Listing
from exact_core.data.notes import counted, first_few
from exact_core.data.options import Request
from exact_core.data.readers import group_signs
from exact_core.data.readers.dicom_tags import PATIENT, tag_values
from exact_core.data.readers.group_signs import FOLDER, NAMES, Certainty, Sign
from exact_core.data.splits import divided_share
from exact_core.data.tree import normal_name
from exact_core.errors import DataError

NONE = "none"
_STAND_IN_CLASSES = 3

# If more of the training part is in held-out groups, each part may have numbered its own.
_MOST_DIVIDED = {Certainty.UNCLEAR: 0.0, Certainty.LIKELY: 0.1, Certainty.NAMED: 0.5}


def settle_groups(listing: Listing, root: Path, request: Request) -> None:
    """Give the examples the groups that were asked for, or else those that can be recognised."""
    if not (asked := request.options.group):
        _recognise(listing, root, request)
    elif listing.blocks:
        if lacking := [block.name for block in listing.blocks if not block.groups]:
            raise DataError(f"{lacking[0]} has no column or array {asked!r} to group by")
    elif not any(file.group for file in listing.files):
        _give(listing, tag_values(listing.files, asked) or _from_paths(listing.files, root, asked))
    elif paths := [str(file.path) for file in listing.files if not file.group]:
        raise DataError(
            f"the column {asked!r} gives no group to {counted(len(paths), 'image')}: "
            f"{first_few(paths)}"
        )


def _recognise(listing: Listing, root: Path, request: Request) -> None:
    if not (signs := _surest(_signs(listing, root))):
        return
    sign = min(signs, key=lambda it: len(set(it.keys)))
    rivals = [it for it in signs if not _lies_within(it.keys, sign.keys)]
    choice = f"give --group {sign.option} to keep each group in one part, or --group {NONE}"
    if not request.finds_groups:
        listing.warnings.append(
            f"{sign.what} may say which examples belong together, and the scores may be too good"
        )
    elif sign.certainty == Certainty.UNCLEAR:
        listing.question = f"{sign.what} may say which examples belong together; {choice}"
    elif rivals:
        listing.question = (
            f"{sign.what} and {rivals[0].what} put different examples together; choose "
            f"--group {sign.option}, --group {rivals[0].option} or --group {NONE}"
        )
    elif _divided_share(listing, sign.keys) > _MOST_DIVIDED[sign.certainty]:
        listing.question = (
            f"going by {sign.what}, the same groups are in training and held out; {choice} if "
            "they only share their names"
        )
    else:
        _give(listing, sign.keys)
        listing.notes.append(
            f"took {counted(len(set(sign.keys) - {''}), 'group')} from {sign.what}, and keeps "
            f"each whole; --group {NONE} does not"
        )


def _signs(listing: Listing, root: Path) -> list[Sign]:
    files, blocks, labels = listing.files, listing.blocks, listing.labels()
    if listing.task != "classes":
        # Every patient may have an age of their own, and yet their name is not the label.
        places = {label: place for place, label in enumerate(dict.fromkeys(labels))}
        labels = [f"#{places[label] % _STAND_IN_CLASSES}" for label in labels]
    if blocks:
        names = dict.fromkeys(name for block in blocks for name in block.facts)
        facts = {
            name: [key for it in blocks for key in it.facts.get(name, [""] * len(it.values))]
            for name in names
        }
        noun = "column" if listing.other_columns else "array"
        return list(group_signs.in_facts(facts, labels, noun)) if facts else []
    facts = defaultdict[str, list[str]](lambda: [""] * len(files))
    for row, file in enumerate(files):
        for name, cell in file.facts:
            facts[name][row] = cell
    signs = list(group_signs.in_facts(facts, labels, "column"))
    if patients := tag_values(files, PATIENT):
        signs.append(Sign(f"DICOM's {PATIENT}", PATIENT, patients, Certainty.NAMED))
    # Paths only repeat what a header or a column has said, if perhaps more coarsely.
    if any(it.certainty == Certainty.NAMED and len(set(it.keys)) > 1 for it in signs):
        return signs
    return signs + _surest(list(group_signs.in_paths(_below(files, root), labels)))[:1]


def _surest(signs: list[Sign]) -> list[Sign]:
    """Return the most certain signs. One key for all, such as Anonymous, counts only alone."""
    signs = [sign for sign in signs if len(set(sign.keys)) > 1] or signs
    return [sign for sign in signs if sign.certainty == max(it.certainty for it in signs)]


def _lies_within(inner: Sequence[str], outer: Sequence[str]) -> bool:
    pairs = {pair for pair in zip(inner, outer, strict=True) if all(pair)}
    return len(pairs) == len(dict(pairs))


def _divided_share(listing: Listing, keys: Sequence[str]) -> float:
    of_files = np.array([file.part for file in listing.files], np.uint8)
    parts = np.concatenate([of_files, *(block.parts for block in listing.blocks)])
    keyed = np.fromiter(map(bool, keys), bool, len(keys))
    return divided_share(parts[keyed], number_groups(keys)[keyed])


def _give(listing: Listing, keys: Sequence[str]) -> None:
    left = (key or NO_GROUP for key in keys)
    listing.files = [file._replace(group=next(left)) for file in listing.files]
    listing.blocks = [replace(it, groups=[next(left) for _ in it.parts]) for it in listing.blocks]


def _from_paths(files: list[ImageFile], root: Path, asked: str) -> Sequence[str]:
    if asked != NAMES:
        return _matches(_below(files, root), asked)
    signs = group_signs.in_paths(_below(files, root), [file.label for file in files])
    if found := _surest([sign for sign in signs if sign.option == NAMES]):
        return found[0].keys
    raise DataError("the names show no groups; give --group a pattern, such as 'slide\\d+'")


def _below(files: list[ImageFile], root: Path) -> list[str]:
    folder = f"{root if root.is_dir() else root.parent}{os.sep}"
    paths = (str(file.path).removeprefix(folder).replace(os.sep, "/") for file in files)
    return list(map(normal_name, paths))


def _matches(paths: list[str], asked: str) -> list[str]:
    try:
        pattern = re.compile(r"([^/]+)/[^/]+$" if asked == FOLDER else normal_name(asked))
    except re.error as error:
        raise DataError(f"--group {asked!r} is no column, and no pattern either: {error}") from None
    found = map(pattern.search, paths)
    groups = [match and "/".join(filter(None, match.groups() or [match[0]])) for match in found]
    if lacking := [path for path, group in zip(paths, groups, strict=True) if not group]:
        raise DataError(
            f"--group {asked!r} is no column, and as a pattern it misses "
            f"{counted(len(lacking), 'image')}: {first_few(lacking)}"
        )
    if len(set(groups)) == 1:
        raise DataError(f"--group {asked!r} is no column, and as a pattern it gives one group only")
    return [str(group) for group in groups]
