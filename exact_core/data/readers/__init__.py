"""Step 2: listing a source's examples, with the first reader that recognises it."""

from collections.abc import Callable
from typing import NamedTuple

from exact_core.data.listing import Listing
from exact_core.data.options import Request
from exact_core.data.readers import cifar, folders, idx, npz, tables
from exact_core.data.sources import Location
from exact_core.errors import DataError


class Reader(NamedTuple):
    """`read` returns None for a source of another format, and raises `DataError` for a bad one.

    It calls `bounds.check_amount` before it loads an array, and changes no value.

    description: how the refusal of an unknown format offers this one, if it does.
    has_columns: it can supply a request's silo column.
    """

    read: Callable[[Location, Request], Listing | None]
    description: str = ""
    has_columns: bool = False


READERS = [
    Reader(idx.read_folder),
    Reader(cifar.read_folder),
    Reader(tables.read_folder),
    Reader(folders.read_folder, "a folder"),  # It takes every folder that gets this far.
    Reader(tables.read_file, "a table (.csv, .tsv, .xlsx)", has_columns=True),
    Reader(folders.read_image),
    Reader(npz.read_npz, "an .npz file"),
    Reader(npz.read_npy),
    Reader(idx.read_file, "IDX images"),
    Reader(cifar.read_file, "a CIFAR-10 .bin batch"),
]


def list_examples(location: Location, request: Request) -> Listing:
    with location.discarding_bad_download():
        listing = _read(location, request)
        listing.blocks = [block for block in listing.blocks if len(block.values)]
        if not listing.blocks and not listing.files:
            raise DataError("; ".join([f"{location.given} holds no examples", *listing.skipped]))
        location.verify(listing)
    return listing


def _read(location: Location, request: Request) -> Listing:
    path, column = location.given, request.silo_column
    for reader in READERS:
        if (reader.has_columns or not column) and (listing := reader.read(location, request)):
            return listing
    if column:
        raise DataError(f"{path} is not a table, so it has no column {column!r}")
    *kinds, last = (reader.description for reader in READERS if reader.description)
    raise DataError(
        f"{path} is not a kind of data that can be read here: give {', '.join(kinds)} or {last}"
    )
