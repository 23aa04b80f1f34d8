"""What each column of a table is for."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

from exact_core.data.notes import first_few
from exact_core.data.numerals import MISSING, is_number
from exact_core.data.options import ReadOptions, Request
from exact_core.data.preprocessing import Preprocessing
from exact_core.data.readers.group_signs import names_a_group
from exact_core.data.readers.tables import image_columns
from exact_core.data.readers.tables.header import USUAL_LABEL_NAMES, Table, key_of, text_of
from exact_core.data.readers.tables.image_index import ImageIndex
from exact_core.data.splits import PART_NAMES
from exact_core.errors import DataError

PART_COLUMNS = ("split", "subset")
# These may mean something else, so they count only if they hold the names of parts.
_PERHAPS_PART_COLUMNS = ("usage", "set", "data set", "dataset", "partition", "part", "phase")
_NUMBERED = re.compile(r"(\D*)(\d{1,9})")
_NAMELESS = re.compile(r"|unnamed: \d+")


class NoLabelError(DataError):
    def __init__(self, table: Table, asked: str | None = None) -> None:
        problem = f" has no column {asked!r}" if asked else ": name the label column with --label"
        super().__init__(
            f"{table.grid.path}{problem}; the columns are {first_few(table.names, 12)}"
        )
        self.table, self.columns = table.grid.path, table.names


@dataclass(frozen=True, kw_only=True)
class Columns:
    """The columns' places in a row, by role.

    A table has a `file` column, a column of `packed` pixels, or `values`.

    The label is in one column, or is the name of that `one_hot` column which holds a 1. Or
    each of the `targets` has a number of its own.
    `categories` are text among the values. The `ignored`, `nameless` and `unused` are left out.
    """

    label: int | None = None
    one_hot: Sequence[int] = ()
    targets: Sequence[int] = ()
    part: int | None = None
    silo: int | None = None
    group: int | None = None
    file: int | None = None
    folder: int | None = None
    packed: int | None = None
    values: Sequence[int] = ()
    categories: Sequence[int] = ()
    ignored: Sequence[int] = ()
    nameless: Sequence[int] = ()
    unused: Sequence[int] = ()
    warnings: Sequence[str] = ()


def is_nameless(key: str) -> bool:
    return bool(_NAMELESS.fullmatch(key))


def assign_columns(
    table: Table, request: Request, index: ImageIndex, *, only_images: bool = False
) -> Columns:
    """Give each column its role. With `only_images`, a table that lists none gets no columns."""
    options, silo_column, trained_on, _ = request
    keys = list(map(key_of, table.names))
    nameless = [place for place, key in enumerate(keys) if is_nameless(key)]
    unwanted = set(map(key_of, options.ignore))
    counts = Counter(key for key in keys if not (is_nameless(key) or key in unwanted))
    if repeated := [key for key, count in counts.items() if count > 1]:
        raise DataError(
            f"{table.grid.path} has more than one column named {first_few(repeated)}; "
            "rename them, or leave them out with --ignore"
        )

    if trained_on and (known := _known_pixels(table, trained_on)):
        return Columns(values=known)

    ignored = list(map(table.place_of, options.ignore))
    ignored += [place for place, key in enumerate(keys) if key in unwanted and place not in ignored]
    ignored += _known_others(table, trained_on) if trained_on else []
    silo = table.place_of(silo_column) if silo_column else None
    group = table.places.get(key_of(options.group)) if options.group else None
    free = {key: place for place, key in enumerate(keys) if place not in (*ignored, silo, group)}
    label = free.get(key_of(options.label)) if options.label else _usual_label(free)
    if targets := _target_columns(table, free, options):
        label = None
    free = {key: place for key, place in free.items() if place not in (label, *targets)}
    part = part_column(table, free)
    taken = {label, *targets, part, silo, group, *ignored, *nameless}
    places = [place for place in range(len(keys)) if place not in taken]

    file, packed = image_columns.find(table, places, options.images, index)
    if only_images and file is None:
        return Columns()
    columns = Columns(part=part, silo=silo, group=group, ignored=ignored, nameless=nameless)
    if file is None and packed is None:
        columns = _with_values(columns, table, places, request)
    else:
        folder = None if file is None else image_columns.folder_of(table, file, places)
        unused = [place for place in places if place not in (file, packed, folder)]
        columns = replace(columns, file=file, folder=folder, packed=packed, unused=unused)
    if not request.needs_labels:
        return replace(columns, part=None)
    if label is not None or targets:
        return replace(columns, label=label, targets=targets)
    if columns.values or columns.categories or options.label:
        raise NoLabelError(table, options.label)
    try:
        return _with_label_beside_images(columns, table, options)
    except NoLabelError:
        if only_images and group is not None:
            return columns  # The images' folders may give the labels.
        raise


def _target_columns(table: Table, free: dict[str, int], options: ReadOptions) -> list[int]:
    """Return those that the user names, or else those of a model's outputs if all are here."""
    if not options.label:
        places = [free.get(key_of(name)) for name in options.outputs if table.has_header]
        return [] if None in places else [place for place in places if place is not None]
    names = (options.label, *options.more_labels) if options.more_labels else ()
    if lacking := [name for name in names if key_of(name) not in free]:
        raise NoLabelError(table, lacking[0])
    return list(dict.fromkeys(free[key_of(name)] for name in names))


def _with_values(columns: Columns, table: Table, places: list[int], request: Request) -> Columns:
    """Add the columns of values. Text is a remark beside pixels, and a category beside features."""
    if not places:
        raise DataError(f"{table.grid.path} has no column of numbers or of image files")
    numeric = {place for place in places if any(map(is_number, table.sample_of(place)))}
    plain = {place for place in numeric if not names_a_group(table.names[place])}
    if request.finds_groups and are_pixels([table.names[place] for place in plain], len(plain)):
        numeric = plain  # A patient's number is no pixel.
    text = [place for place in places if place not in numeric]
    if are_pixels([table.names[place] for place in numeric], len(numeric)):
        columns = replace(columns, unused=text)
    else:
        text = [place for place in text if request.needs_labels and _has_words(table, place)]
        columns = replace(columns, categories=text)
    values = [place for place in places if place not in text]
    return replace(columns, values=_in_numbered_order(table, values))


def _has_words(table: Table, place: int) -> bool:
    return any(text_of(cell).lower() not in MISSING for cell in table.sample_of(place))


def _with_label_beside_images(columns: Columns, table: Table, options: ReadOptions) -> Columns:
    label, one_hot = image_columns.label_among(table, columns.unused, columns.file)
    if label is None and not one_hot:
        raise NoLabelError(table)
    unused = [place for place in columns.unused if place != label and place not in one_hot]
    warnings = []
    if label is not None and unused and not table.has_header:
        warnings = [f"{table.grid.path}: took the labels from column {label + 1}; see --label"]
    if options.task == "multilabel":
        columns, one_hot = replace(columns, targets=one_hot), ()
    return replace(columns, label=label, one_hot=one_hot, unused=unused, warnings=warnings)


def part_column(table: Table, free: dict[str, int]) -> int | None:
    def names_parts(key: str) -> bool:
        cells = table.sample_of(free[key])
        return sum(text_of(cell).lower() in PART_NAMES for cell in cells) > 0.9 * len(cells)

    certain = [key for key in PART_COLUMNS if key in free]
    likely = [key for key in _PERHAPS_PART_COLUMNS if key in free and names_parts(key)]
    return next((free[key] for key in certain + likely), None)


def are_pixels(names: Sequence[str], count: int) -> bool:
    """Tell whether `count` columns make a square of 4x4 or more, and `names` only number them."""
    stems = {re.sub(r"\d+", "", name.lower()) for name in names}
    return len(stems) <= 1 and count >= 16 and math.isqrt(count) ** 2 == count


def _known_pixels(table: Table, trained_on: Preprocessing) -> list[int]:
    """Return the training table's columns in its order, or none if no name is the same."""
    names = trained_on.columns.splitlines() if table.has_header else []
    lacking = [name for name in names if key_of(name) not in table.places]
    if len(lacking) == len(names):
        return []
    if lacking:
        raise DataError(f"{table.grid.path} lacks the model's columns {first_few(lacking)}")
    return list(map(table.place_of, names))


def _known_others(table: Table, trained_on: Preprocessing) -> list[int]:
    """Return the training table's label and ignored columns, where this table has them too."""
    if not table.has_header and len(table.names) == math.prod(trained_on.row_axes):
        return []
    keys = map(key_of, trained_on.other_columns.splitlines())
    return [table.places[key] for key in keys if key in table.places]


def _usual_label(free: dict[str, int]) -> int | None:
    usual = [key for key in USUAL_LABEL_NAMES if key in free]
    return free[usual[0]] if "label" in usual or len(usual) == 1 else None


def _in_numbered_order(table: Table, places: list[int]) -> list[int]:
    """Sort numbered columns so that pixel10 follows pixel9, even if they were sorted as text."""
    matches = [_NUMBERED.fullmatch(table.names[place]) for place in places]
    numbered = [(match[1].lower(), int(match[2])) for match in matches if match]
    if len(numbered) < len(places) or len({stem for stem, _ in numbered}) > 1:
        return places
    return [place for _, place in sorted(zip(numbered, places, strict=True))]
