"""Which reader a path is for."""

from pathlib import Path

from exact_core.data.contents import IMAGE_SUFFIXES, Contents, ImageFile
from exact_core.data.options import ReadOptions
from exact_core.data.readers.cifar import is_cifar_batch, read_cifar
from exact_core.data.readers.folders import read_any_images, read_class_folders, visible_entries
from exact_core.data.readers.idx import is_idx_images, read_idx_files
from exact_core.data.readers.npz import read_npy, read_npz
from exact_core.data.readers.part_tables import part_tables, read_part_tables
from exact_core.data.tables.columns import Wanted
from exact_core.data.tables.records import read_table
from exact_core.data.tables.rows import TABLE_SUFFIXES
from exact_core.errors import DataError


def read_contents(path: Path, options: ReadOptions, wanted: Wanted) -> Contents:
    name = path.name.lower()
    if name.endswith(TABLE_SUFFIXES) and path.is_file():
        contents = read_table(path, options, wanted)
    elif wanted.silo_column:
        raise DataError(f"{path} is not a table, so it has no column {wanted.silo_column!r}")
    elif path.is_dir():
        contents = _read_folder(path, options, wanted)
    elif name.endswith(IMAGE_SUFFIXES) and not wanted.labels:
        contents = Contents(files=[ImageFile(path)])
    elif name.endswith(".npz"):
        contents = read_npz(path)
    elif name.endswith(".npy"):
        contents = read_npy(path)
    elif name.endswith(".bin"):
        contents = read_cifar([path])
    elif is_idx_images(path):
        contents = read_idx_files([path])
    else:
        raise DataError(
            f"{path} is not a kind of data that can be read here: give a folder, "
            "a table (.csv, .tsv, .xlsx), an .npz file, IDX images or a CIFAR-10 .bin batch"
        )
    contents.blocks = [block for block in contents.blocks if len(block.values)]
    if not contents.blocks and not contents.files:
        raise DataError("; ".join([f"{path} holds no examples", *contents.lost]))
    return contents


def _read_folder(folder: Path, options: ReadOptions, wanted: Wanted) -> Contents:
    entries = visible_entries(folder)
    if idx_files := list(filter(is_idx_images, entries)):
        return read_idx_files(idx_files)
    if batches := list(filter(is_cifar_batch, entries)):
        return read_cifar(batches)
    if len(entries) == 1 and _is_wrapper(entries[0]):
        return _read_folder(entries[0], options, wanted)
    if wanted.labels and (tables := part_tables(entries)):
        return read_part_tables(tables, options)
    return read_class_folders(folder) if wanted.labels else read_any_images(folder)


def _is_wrapper(path: Path) -> bool:
    """Archives often unpack into one more folder."""
    if not path.is_dir() or path.is_symlink():
        return False
    return not any(entry.name.lower().endswith(IMAGE_SUFFIXES) for entry in visible_entries(path))
