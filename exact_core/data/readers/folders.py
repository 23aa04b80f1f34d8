"""Image files: one folder a class, with or without train, val and test folders above."""

from pathlib import Path

from exact_core.data.bounds import check_amount, check_classes
from exact_core.data.listing import ImageFile, Listing
from exact_core.data.notes import counted, first_few
from exact_core.data.options import Request
from exact_core.data.sources import (
    IMAGE_SUFFIXES,
    Location,
    images_under,
    normal_name,
    visible_entries,
)
from exact_core.data.splits import PART_NAMES, Part
from exact_core.errors import DataError


def read_images(location: Location, request: Request) -> Listing | None:
    """Takes any folder. A lone image has no label, so it can only be classified."""
    if request.needs_labels:
        return _read_classes(location.path) if location.path.is_dir() else None
    if location.path.is_dir():
        others: list[Path] = []
        files = [ImageFile(path) for path in images_under(location.path, others)]
        return Listing(files=files, notes=_note_skipped(others, "not an image"))
    is_image = location.has_suffix(*IMAGE_SUFFIXES)
    return Listing(files=[ImageFile(location.path)]) if is_image else None


def _read_classes(root: Path) -> Listing:
    listing = Listing()
    others: list[Path] = []
    for part, folder in _part_folders(root, others):
        entries = visible_entries(folder)
        others += [entry for entry in entries if not entry.is_dir()]
        class_folders = [entry for entry in entries if entry.is_dir()]
        check_classes(len(class_folders))
        for class_folder in class_folders:
            label = normal_name(class_folder)
            paths = images_under(class_folder, others)
            if not paths:
                listing.notes.append(f"skipped the folder {class_folder}, which holds no images")
            listing.files += [ImageFile(path, label, part) for path in paths]
            check_amount(len(listing.files))
    if not listing.files:
        found = f", but found only {first_few([path.name for path in others])}" if others else ""
        raise DataError(
            f"{root}: expected a folder of images for each class, IDX files or CIFAR-10 binary "
            f"batches{found}. To read a table or an .npz file, give that file's path"
        )
    listing.notes += _note_skipped(others, "not an image in a class's folder")
    return listing


def _part_folders(root: Path, others: list[Path]) -> list[tuple[Part, Path]]:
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
    others += [entry for entry in entries if entry not in {folder for _, folder in named}]
    return named


def _note_skipped(paths: list[Path], reason: str) -> list[str]:
    return [f"skipped {counted(len(paths), 'item')}, {reason}: {first_few(paths)}"] if paths else []
