"""Step 2: listing a source's examples, with the first reader that recognises it."""

from collections.abc import Callable
from typing import NamedTuple

from msgspec.structs import replace

from exact_core.data.listing import Listing
from exact_core.data.options import ReadOptions, Request
from exact_core.data.readers import classics, containers, folders, tables
from exact_core.data.readers.grouping import NONE, settle_groups
from exact_core.data.readers.tables.header import USUAL_LABEL_NAMES, key_of
from exact_core.data.sources import Location
from exact_core.data.targets import task_of
from exact_core.errors import DataError


class Reader(NamedTuple):
    """One format's reader.

    `read` returns None for a source of another format, and raises `DataError` for a bad one.

    It calls `bounds.check_amount` before it loads an array, and changes no value.
    description: how the refusal of an unknown format offers this one, if it does.
    has_columns: it can supply a request's silo column.
    """

    read: Callable[[Location, Request], Listing | None]
    description: str = ""
    has_columns: bool = False


READERS = [
    Reader(tables.read_table, "a table (.csv, .tsv, .xlsx, .json, .parquet)", has_columns=True),
    Reader(classics.read_idx, "IDX images"),
    Reader(classics.read_cifar, "a CIFAR-10 .bin batch"),
    Reader(tables.read_parts),
    Reader(containers.read_containers, "arrays (.npz, .npy, .h5, .mat)"),
    Reader(folders.read_images, "a .zip of any of these"),  # Last, because it takes any folder.
]


def list_examples(location: Location, request: Request) -> Listing:
    asked = request.options.group
    if asked == NONE:
        request = request._replace(options=replace(request.options, group=None))
    with location.discarding_bad_download():
        listing = _read(location, request)
        listing.blocks = [block for block in listing.blocks if len(block.values)]
        if not listing.blocks and not listing.files:
            raise DataError("; ".join([f"{location.given} holds no examples", *listing.skipped]))
        location.verify(listing)
    if request.needs_labels:
        settle_task(listing, request.options)
    if request.needs_labels and asked != NONE:
        settle_groups(listing, location.path, request)
    return listing


def settle_task(listing: Listing, options: ReadOptions) -> None:
    """Folders' names are classes, unless the user says otherwise."""
    listing.target = listing.target or options.label or ""
    if listing.blocks or listing.target or listing.is_table or options.task:
        is_called_label = key_of(listing.target or "label") in USUAL_LABEL_NAMES
        listing.task = task_of(listing.labels(), options.task, is_called_label=is_called_label)
    if not options.task and listing.task != "classes":
        listing.notes.append(f"took the labels for {listing.task}; see --task")


def _read(location: Location, request: Request) -> Listing:
    path, column = location.given, request.silo_column
    for reader in READERS:
        if (reader.has_columns or not column) and (listing := reader.read(location, request)):
            return listing
    if column:
        raise DataError(f"{path} is not a table, so it has no column {column!r}")
    *kinds, last = (reader.description for reader in READERS if reader.description)
    raise DataError(
        f"{path} is not a kind of data that can be read here: "
        f"give a folder, {', '.join(kinds)} or {last}"
    )
