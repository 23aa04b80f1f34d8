"""Signs that examples belong together: in a column or array, a DICOM header, folders or names."""

import os
import re
import shlex
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from enum import IntEnum
from functools import cache
from typing import NamedTuple

from exact_core.data.splits import part_named_in, words_in
from exact_core.data.tree import normal_name

FOLDER, NAMES = "folder", "names"

_INDIVIDUALS = (
    *("patient", "subject", "participant", "person", "individual", "donor", "volunteer", "user"),
    *("speaker", "talker", "writer", "signer", "actor", "animal", "mouse", "rat"),
    *("specimen", "slide", "lesion", "video", "recording"),
)
# These may also be a treatment, or a row's number.
_PERHAPS = "group", "sample", "case", "session", "well", "plate", "study", "series", "scan", "scene"
_ID_WORDS = {"id", "ids", "uid", "no", "nr", "num", "number", "name", "code", "idx", "index"}
_IN_PATH = re.compile(rf"(?<![a-z])({'|'.join(_INDIVIDUALS)}|subj|sub)[_ -]?\d+")
_CODED = re.compile(r"[^\W\d]+[_ -]?\d+")
_TWO_NUMBERS = re.compile(r"(\D*+\d++)\D++(\d++)\D*")
_BY_CAMERA = re.compile(r"img|image|dsc|pxl|pic|photo|screen|whatsapp|download|(19|20)\d\d")
_MANY, _FEW, _FEWEST_OF_A_CLASS, _DEEPEST = 10, 4, 3, 4
_MOST_DISTINCT = 0.9


class Certainty(IntEnum):
    """`NAMED` groups are called patients or the like, and `LIKELY` ones only look like groups."""

    UNCLEAR = 0
    LIKELY = 1
    NAMED = 2


class Sign(NamedTuple):
    """Each example's key, empty if it has none, and the value of --group that asks for them."""

    what: str
    option: str
    keys: Sequence[str]
    certainty: Certainty


def names_an_individual(name: str) -> bool:
    return _is_called(name, _INDIVIDUALS)


def names_a_group(name: str) -> bool:
    return names_an_individual(name) or _is_called(name, _PERHAPS)


def _is_called(name: str, nouns: Sequence[str]) -> bool:
    """Tell whether a name is like Patient ID or speakers, and not like patient_age."""
    words = [word for word in words_in(name) if word not in _ID_WORDS]
    return bool(words) and any(words[-1].removesuffix(end) in nouns for end in ("s", "id"))


class _Spread:
    """How keys spread over the examples and their classes."""

    def __init__(self, keys: Sequence[str], labels: Sequence[str]) -> None:
        pairs = {pair for pair in zip(keys, labels, strict=True) if pair[0]}
        per_class, keyed = Counter(label for _, label in pairs), len(keys) - keys.count("")
        self.distinct = len({key for key, _ in pairs})
        self.fewest_of_a_class = min(per_class.values(), default=0)
        self.has_one_label_each = len(pairs) == self.distinct
        self.is_the_label = self.has_one_label_each and self.distinct == len(per_class) > 1
        self.repeats = len(pairs) <= _MOST_DISTINCT * keyed and 3 * keyed >= len(keys)
        self.are_many = self.distinct >= _MANY and self.fewest_of_a_class >= _FEWEST_OF_A_CLASS


def in_facts(
    facts: Mapping[str, Sequence[str]], labels: Sequence[str], noun: str
) -> Iterator[Sign]:
    """Yield the signs among the columns or arrays that are neither values nor labels."""
    for name, keys in facts.items():
        spread, certainty = _Spread(keys, labels), Certainty.UNCLEAR
        if spread.is_the_label or not spread.distinct:
            continue
        if _is_called(name, _INDIVIDUALS):
            certainty = Certainty.NAMED
        elif not spread.repeats or spread.distinct < _FEWEST_OF_A_CLASS:
            continue
        elif _is_called(name, _PERHAPS):
            certainty = Certainty.LIKELY if spread.are_many else Certainty.UNCLEAR
        elif not (
            noun == "array"
            or _ID_WORDS & set(words_in(name))
            or all(map(_CODED.fullmatch, filter(None, keys)))
            or (spread.are_many and spread.has_one_label_each and 2 * spread.distinct <= len(keys))
        ):
            continue
        yield Sign(f"the {noun} {name!r}", shlex.quote(name), keys, certainty)


def in_paths(paths: Sequence[str], labels: Sequence[str]) -> Iterator[Sign]:
    """Yield the signs in paths below the data's folder, the coarsest first."""
    spelled = {label: normal_name(label).casefold() for label in set(labels)}
    paths, labels = list(map(str.casefold, paths)), list(map(spelled.__getitem__, labels))
    classes = set(spelled.values())
    matches = map(_IN_PATH.search, paths)
    named = [match[0] if match and match[1] not in classes else "" for match in matches]
    if (spread := _Spread(named, labels)).repeats and not spread.is_the_label:
        yield Sign(f"names such as {max(named)!r}", NAMES, named, Certainty.NAMED)
    stems = _stems(paths, labels)
    numbers = _numbers(stems, labels)
    for what, option, keys in *_folders(paths, classes), *numbers, *_beginnings(stems):
        spread, example = _Spread(keys, labels), max(keys)
        are_several = spread.distinct >= _FEW and spread.fewest_of_a_class > 1
        if spread.repeats and spread.are_many:
            yield Sign(f"{what} such as {example!r}", option, keys, Certainty.LIKELY)
        elif spread.repeats and are_several and not any(map(_BY_CAMERA.match, set(keys))):
            yield Sign(f"{what} such as {example!r}", option, keys, Certainty.UNCLEAR)


def _folders(paths: Sequence[str], classes: set[str]) -> Iterator[tuple[str, str, list[str]]]:
    """Yield the folders at each depth, but for those of classes and parts."""

    @cache
    def others(folder: str) -> tuple[list[str], str]:
        names = folder.split("/")
        return [it for it in names if it not in classes and part_named_in(it) is None], names[-1]

    found = [others(path.rpartition("/")[0]) for path in paths]
    for depth in range(max(len(names) for names, _ in found)):
        keys = [names[depth] if depth < len(names) else "" for names, _ in found]
        is_last = all(key == last for key, (_, last) in zip(keys, found, strict=True))
        yield "folders", FOLDER if is_last else NAMES, keys


def _stems(paths: Sequence[str], labels: Sequence[str]) -> list[str]:
    """Return the files' names, less their suffix and a label that all of them have."""
    stems = [os.path.splitext(path.rpartition("/")[2])[0] for path in paths]  # noqa: PTH122
    for strip in str.removeprefix, str.removesuffix:
        bare = list(map(strip, stems, labels))
        if sum(map(str.__ne__, bare, stems)) >= _MOST_DISTINCT * len(stems):
            stems = [stem.strip("_ -") for stem in bare]
    return stems


def _numbers(stems: list[str], labels: Sequence[str]) -> Iterator[tuple[str, str, list[str]]]:
    """Yield the groups in names of one form with two numbers, such as s3f1 or frame1_of_3.

    A number that decides the label is no frame's. Otherwise the first is taken for the group.
    """
    matches = list(map(_TWO_NUMBERS.fullmatch, stems))
    if sum(map(bool, matches)) < _MOST_DISTINCT * len(stems):
        return
    firsts, lasts = ([match[n] if match else "" for match in matches] for n in (1, 2))
    by_first, by_last = _Spread(firsts, labels), _Spread(lasts, labels)
    if by_last.has_one_label_each and by_last.repeats and not by_first.has_one_label_each:
        yield "ends of names", NAMES, lasts
    else:
        yield "beginnings of names", NAMES, firsts


def _beginnings(stems: list[str]) -> Iterator[tuple[str, str, list[str]]]:
    """Yield the names' first word, their first two and so on."""
    for count in range(1, _DEEPEST):
        first_words = re.compile(rf"(?:[_ -]*[^_ -]++){{{count}}}(?=[_ -])")
        keys = [match[0] if match else "" for match in map(first_words.match, stems)]
        if not (known := set(keys) - {""}):
            return
        # leaf3 belongs with leaf3_flip.
        keys = [key or (it if it in known else "") for key, it in zip(keys, stems, strict=True)]
        yield "beginnings of names", NAMES, keys
