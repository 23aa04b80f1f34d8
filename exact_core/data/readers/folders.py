"""Folders of images: one folder a class, with or without train, val and test folders above."""

import unicodedata
from collections.abc import Iterator
from pathlib import Path

from exact_core.data.bounds import check_amount, check_classes
from exact_core.data.contents import IMAGE_SUFFIXES, Contents, ImageFile
from exact_core.data.notes import counted, first_few, printable
from exact_core.data.splits import PART_NAMES, Part
from exact_core.errors import DataError

_SYSTEM_NAMES = {"__macosx", "__pycache__", "@eadir", "desktop.ini", "thumbs.db"}


def visible_entries(folder: Path) -> list[Path]:
    """Sorted, so that nothing depends on the file system."""
    entries = [
        entry
        for entry in folder.iterdir()
        if not entry.name.startswith(".") and entry.name.lower() not in _SYSTEM_NAMES
    ]
    return sorted(entries, key=_name)


def read_class_folders(root: Path) -> Contents:
    contents = Contents()
    strays: list[Path] = []
    for part, folder in _part_folders(root, strays):
        entries = visible_entries(folder)
        strays += [entry for entry in entries if not entry.is_dir()]
        class_folders = [entry for entry in entries if entry.is_dir()]
        check_classes(len(class_folders))
        for class_folder in class_folders:
            label = _name(class_folder)
            paths = images_under(class_folder, strays)
            if not paths:
                contents.notes.append(f"skipped the folder {class_folder}, which holds no images")
            contents.files += [ImageFile(path, label, part) for path in paths]
            check_amount(len(contents.files))
    if not contents.files:
        found = f", but found only {first_few([path.name for path in strays])}" if strays else ""
        raise DataError(
            f"{root}: expected a folder of images for each class, IDX files or CIFAR-10 binary "
            f"batches{found}. To read a table or an .npz file, give that file's path"
        )
    contents.notes += _note_skipped(strays, "not an image in a class's folder")
    return contents


def read_any_images(root: Path) -> Contents:
    """Every image under `root`, without labels."""
    strays: list[Path] = []
    files = [ImageFile(path) for path in images_under(root, strays)]
    return Contents(files=files, notes=_note_skipped(strays, "not an image"))


def _part_folders(root: Path, strays: list[Path]) -> list[tuple[Part, Path]]:
    entries = visible_entries(root)
    named = sorted(
        (PART_NAMES[entry.name.lower()], entry)
        for entry in entries
        if entry.name.lower() in PART_NAMES and entry.is_dir()
    )
    # A folder "train" with no folders in it is the class of that name.
    training = [folder for part, folder in named if part == Part.TRAINING]
    if not any(entry.is_dir() for folder in training for entry in visible_entries(folder)):
        return [(Part.TRAINING, root)]
    strays += [entry for entry in entries if entry not in {folder for _, folder in named}]
    return named


def images_under(folder: Path, strays: list[Path]) -> list[Path]:
    images: list[Path] = []
    for path in _files_under(folder, set()):
        (images if path.name.lower().endswith(IMAGE_SUFFIXES) else strays).append(path)
    return images


def _files_under(folder: Path, visited: set[Path]) -> Iterator[Path]:
    visited.add(folder.resolve())
    for entry in visible_entries(folder):
        if not entry.is_dir():
            yield entry
        elif entry.resolve() not in visited:
            yield from _files_under(entry, visited)


def _name(path: Path) -> str:
    """macOS stores an accent apart from its letter."""
    return unicodedata.normalize("NFC", printable(path.name))


def _note_skipped(paths: list[Path], reason: str) -> list[str]:
    return [f"skipped {counted(len(paths), 'item')}, {reason}: {first_few(paths)}"] if paths else []
