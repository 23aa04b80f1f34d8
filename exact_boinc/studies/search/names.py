"""The names of a search's images as they may be shown: relative to the data."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import takewhile

import numpy as np

from exact_boinc.studies.search.search import Search
from exact_core.data.examples import Examples
from exact_core.data.identity import Identity
from exact_core.data.notes import printable
from exact_core.genome.genes import Shape
from exact_core.search.problem import Part

# A search may have been submitted from Windows, so both separators count everywhere.
_SEPARATOR = re.compile(r"[/\\]+")
_DRIVE = re.compile(r"[A-Za-z]:")
_CLASS_AND_FILE = 2


def all_images(search: Search) -> tuple[Examples, list[Part]]:
    """Returns the images of all parts with their names, and each one's part.

    An image whose name was not stored is called after its part and its place there.
    """
    order: tuple[Part, ...] = "training", "validation", "hidden", "test"
    validation = search.strategy.scorer.public_images  # It is loaded already, unlike the pack.
    loaded = {part: validation if part == "validation" else search.examples(part) for part in order}
    held = {part: examples for part, examples in loaded.items() if examples}
    parts: list[Part] = []
    for part, examples in held.items():
        parts += ["validation" if part == "hidden" else part] * len(examples)
    names = [
        name
        for part, it in held.items()
        for name in it.names or (f"{part}:{place}" for place in range(len(it)))
    ]
    whole = Examples.joined(*held.values())
    spelled = [printable(name) for it in held.values() for name in it.group_names]
    spelled = spelled if len(spelled) == len(whole.groups) else []
    images = replace(whole, names=names, group_names=spelled)
    return images if search.data.memory else _with_copies_linked(images, search.data.shape), parts


def _with_copies_linked(images: Examples, shape: Shape) -> Examples:
    """Puts copies into one group, which the releases before models' memories did not."""
    pixels = np.frombuffer(images.pixels, np.uint8).reshape(-1, *shape)
    own = np.array(images.groups, np.int32) if images.groups else None
    names = list(map(str, range(max(images.groups, default=-1) + 1)))
    numbers, keys = Identity(pixels, None, own, names).units
    if len(keys) == images.independent:
        return images
    spelled = images.group_names if images.groups else [""] * len(images)
    return replace(images, groups=numbers.tolist(), group_names=spelled)


def relative_names(names: Sequence[str], source: str) -> list[str]:
    """Returns the names without the folders that lead to the data, which the user called `source`.

    Those that lie elsewhere, as a list's may, lose the folders that they all share.
    """
    paths, root = list(map(_steps, names)), _steps(source)
    inside = [_below(path, root) or _below(path, root[:-1]) for path in paths]
    outside = [path[:-1] for path, rest in zip(paths, inside, strict=True) if not rest]
    shared = list(takewhile(lambda steps: len(set(steps)) == 1, zip(*outside, strict=False)))
    start = len(shared) if any(_is_a_name(steps[0]) for steps in shared) else -_CLASS_AND_FILE
    return [
        printable("/".join(rest or filter(_is_a_name, path[start:])))
        for path, rest in zip(paths, inside, strict=True)
    ]


def _steps(path: str) -> list[str]:
    return [step for step in _SEPARATOR.split(path.rstrip("/\\")) if step != "."] if path else []


def _below(path: list[str], root: list[str]) -> list[str]:
    """Returns the path from the root on, or nothing if it lies elsewhere."""
    rest = path[len(root) :]
    is_top = bool(root) and not any(it and not _DRIVE.fullmatch(it) for it in root)
    return rest if path[: len(root)] == root and not is_top and all(map(_is_a_name, rest)) else []


def _is_a_name(step: str) -> bool:
    return step not in ("", "..") and not _DRIVE.fullmatch(step)
