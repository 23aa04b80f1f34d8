"""What a data set holds, and what about it may mislead a search."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

import numpy as np
from msgspec import Struct

from exact_core.data.dataset import DataSet, FeatureSet, ImageSet, label_order
from exact_core.data.duplicates import copy_notes, near_duplicates, repeated_rows
from exact_core.data.groups import NO_GROUP
from exact_core.data.notes import counted, first_few
from exact_core.data.readers.tables.labels import bare_label
from exact_core.data.splits import Part, Parts, divided_groups
from exact_core.errors import DataError
from exact_core.genome.objective import TaskName

TINY_CLASS = 10
LARGE_IMAGE = 180 * 180  # Just above what a pretrained network is given.
_FEWEST_LEVELS = 8
_MANY_CLASSES, _FEWEST_GROUPS = 12, 3


class DataSummary(Struct, frozen=True, kw_only=True):
    """What `exact data inspect` reports.

    `shape` is (channels, height, width), or (features,). `parts` are the source's own. Unless the
    task is classes, they and `classes` count the examples that have each target, or label.
    """

    task: TaskName
    examples: int
    shape: tuple[int, ...]
    classes: dict[str, int]
    groups: int | None
    digest: str
    parts: dict[str, dict[str, int]]
    features: tuple[str, ...]
    notes: tuple[str, ...]
    warnings: tuple[str, ...]


def summarise(data: DataSet) -> DataSummary:
    parts = {part.name.lower(): label_counts(data, part) for part in Part if part in data.parts}
    notes, warnings = list(data.notes), [*_label_warnings(data), *_flat_channels(data)]
    if isinstance(data, FeatureSet):
        warnings += repeated_rows(data)
    elif isinstance(data, ImageSet):
        notes += copy_notes(data)
        try:
            drawn = data.checked(data.assigned())
            notes += data.notes_on(drawn)
            warnings += _copy_warnings(data, drawn)
        except DataError as error:
            warnings.append(f"training would stop: {error}")
    return DataSummary(
        task=data.task,
        examples=len(data),
        shape=data.values.shape[1:],
        classes=label_counts(data),
        groups=_group_count(data),
        digest=data.digest,
        parts=parts,
        features=data.feature_names if isinstance(data, FeatureSet) else (),
        notes=tuple(notes),
        warnings=tuple(warnings),
    )


def training_warnings(data: ImageSet) -> Iterator[str]:
    """Yield the warnings that every command gives before it trains, or refuse near-duplicates."""
    yield from _label_warnings(data)
    try:
        parts = data.checked(data.assigned())
    except DataError:
        return  # Training stops with the cause.
    yield from _copy_warnings(data, parts)


def _label_warnings(data: DataSet) -> Iterator[str]:
    yield from data.warnings
    if data.targets is None:
        yield from _class_warnings(data)
    yield from _group_warnings(data)
    if alike := _spelled_alike(data.labels):
        yield f"these are separate classes, though spelled alike: {first_few(alike)}"
    names = data.feature_names if isinstance(data, FeatureSet) else ()
    if alike := _spelled_alike([name for name in names if "=" in name]):
        yield f"these are separate categories, though spelled alike: {first_few(alike)}"
    if isinstance(data, ImageSet) and data.shape.height * data.shape.width > LARGE_IMAGE:
        yield "a search on images this large is slow; consider a smaller --size, such as 64"


def _class_warnings(data: DataSet) -> Iterator[str]:
    if len(data.labels) < 2:
        yield "there is only one class; training needs at least 2"
    present = {data.labels[number] for number in np.unique(data.classes)}
    training = [each for each in label_counts(data, Part.TRAINING).items() if each[0] in present]
    if _look_measured(data):
        yield (
            f"the labels look like measurements: {len(data):,} examples have "
            f"{len(data.labels):,} different numbers, and each becomes a class of its own; "
            "give --task regression, or choose another column with --label"
        )
    elif tiny := [f"{label!r} ({count})" for label, count in training if count < TINY_CLASS]:
        yield f"tiny classes, with fewer than {TINY_CLASS} training examples: {first_few(tiny, 20)}"


def _copy_warnings(data: ImageSet, parts: Parts) -> Iterator[str]:
    if len(torn := data.conflicts):
        yield f"{len(torn):,} images are copies with conflicting labels: {data.named(torn)}"
    yield from near_duplicates(data, parts)


def _group_count(data: DataSet) -> int | None:
    if isinstance(data, FeatureSet) and data.group_keys:
        return len({*data.group_keys} - {""})
    has_loners = isinstance(data, ImageSet) and NO_GROUP in data.group_names
    return None if data.groups is None else int(data.groups.max()) + 1 - has_loners


def _look_measured(data: DataSet) -> bool:
    are_numbers = not any(label_order(label)[0] for label in data.labels)
    is_sparse = np.median(np.bincount(data.classes)) < TINY_CLASS / 2
    return are_numbers and len(data.labels) >= _MANY_CLASSES and bool(is_sparse)


def _group_warnings(data: DataSet) -> Iterator[str]:
    if data.groups is None or not isinstance(data, ImageSet):
        return
    if data.is_split_anew:
        divided = divided_groups(data.parts, data.groups)
        yield f"the source's own parts divide {counted(divided, 'group')}, so it is split anew"
    if data.targets is not None:
        return
    pairs = np.unique(np.stack([data.classes, data.identity.units.numbers]), axis=1)
    counts = zip(data.labels, np.bincount(pairs[0], minlength=len(data.labels)), strict=True)
    if few := [f"{label!r} ({count})" for label, count in counts if 0 < count < _FEWEST_GROUPS]:
        yield f"these classes have too few groups to be in every part: {first_few(few, 20)}"


def _spelled_alike(names: Iterable[str]) -> list[str]:
    spellings = defaultdict(list)
    for name in names:
        spellings[bare_label(name)].append(repr(name))
    return [" and ".join(found) for found in spellings.values() if len(found) > 1]


def label_counts(data: DataSet, part: Part | None = None) -> dict[str, int]:
    """Count the examples that are of each class, have each label, or have each target."""
    rows = slice(None) if part is None else data.parts == part
    counts = np.bincount(data.classes[rows], minlength=len(data.labels))
    if data.targets is not None:
        counts = (data.targets[rows] >= (1 if data.task == "multilabel" else -np.inf)).sum(axis=0)
    return dict(zip(data.labels, counts.tolist(), strict=True))


def _flat_channels(data: DataSet) -> Iterator[str]:
    """Yield a warning of channels that are lost in the range which all channels share."""
    if isinstance(data, ImageSet) and data.preprocessing.deep and data.shape.channels > 1:
        spans = np.ptp(data.pixels, axis=(0, 2, 3))
        if flat := (np.flatnonzero(spans < _FEWEST_LEVELS) + 1).tolist():
            yield f"these channels are almost flat within the range of all: {first_few(flat, 16)}"
