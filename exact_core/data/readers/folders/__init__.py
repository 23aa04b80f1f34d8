"""Image files in folders. Each part takes its labels from its folders, a list or names."""

from pathlib import Path

from exact_core.data.listing import ImageFile, Listing
from exact_core.data.notes import counted, first_few
from exact_core.data.options import Request
from exact_core.data.readers.folders import layout
from exact_core.data.readers.folders.label_lists import LabelLists
from exact_core.data.readers.masks import check_unpaired, remove_masks
from exact_core.data.readers.tables.columns import NoLabelError
from exact_core.data.sources import Location
from exact_core.data.splits import PART_NAMES, Part
from exact_core.data.tree import Folder
from exact_core.errors import DataError


def read_images(location: Location, request: Request) -> Listing | None:
    """List any folder's images. A file is tried as a lone image, which can only be classified."""
    if not location.path.is_dir():
        return None if request.needs_labels else Listing(files=[ImageFile(location.path)])
    tree = location.tree
    masks = _skipped(remove_masks(tree), "taken for segmentation masks")
    if request.needs_labels:
        listing = _Labeller(tree, request).listing()
    else:
        files = list(map(ImageFile, tree.all_images()))
        listing = Listing(files=files, notes=_skipped(tree.all_others(), "not an image"))
    listing.notes += masks
    return listing


class _Labeller:
    def __init__(self, tree: Folder, request: Request) -> None:
        self._tree, self._options = tree, request.options
        self._listing = Listing()
        self._used_lists: list[Path] = []
        wants_labels = self._options.labels_from in (None, "list")
        wants_lists = tree.has_images and (wants_labels or request.finds_groups)
        lists = LabelLists.of(tree, request) if wants_lists else LabelLists()
        self._lists = lists if wants_labels else LabelLists(groups=lists.groups, facts=lists.facts)

    def listing(self) -> Listing:
        root, listing = layout.unwrapped(self._tree), self._listing
        parts = layout.part_folders(root)
        if self._options.labels_from == "folders" and not any(it.folders for _, it in parts):
            parts = []
        for part, folder in parts:
            listing.files += [it._replace(part=part) for it in self._labelled(folder, part)]
            if not listing.files:
                raise self._no_labels(folder)
        if not parts:
            listing.files = self._labelled(self._tree, Part.TRAINING)
        if not listing.files:
            raise self._no_labels(root)
        self._note_the_rest()
        listing.files = self._lists.grouped(listing.files)
        return listing

    def _labelled(self, folder: Folder, part: Part) -> list[ImageFile]:
        chosen, inner = self._options.labels_from, layout.unwrapped(folder)
        if chosen == "names":
            return layout.by_names(folder, part)
        if chosen == "inner-folders":
            return layout.by_inner_folders(folder, part)
        in_folders = [] if chosen == "list" else layout.by_folders(inner, part)
        has_classes = self._are_classes(inner, in_folders) or chosen == "folders"
        listed, tables = self._lists.within(folder)
        if listed and not (has_classes and self._folders_win(folder, in_folders, listed, tables)):
            self._lists.check_agreement(listed)
            self._take_lists(tables, over_folders=has_classes)
            return listed
        if not has_classes:
            # A single class can still be inspected, unless it is plainly none.
            may_be_one = folder is self._tree and not (
                self._lists.problems or _named_classes(folder)
            )
            if not (may_be_one and in_folders) or in_folders[0].label.lower() in PART_NAMES:
                return []
        differs = listed and not {it[:2] for it in listed} <= {it[:2] for it in in_folders}
        self._remark_on_folders(inner, in_folders, tables if differs else [])
        return in_folders

    def _are_classes(self, folder: Folder, files: list[ImageFile]) -> bool:
        """Tell whether the subfolders are classes, as val/images and test/unknown are not."""
        names = {inner.name.casefold() for inner in folder.folders}
        if len(names) != 1 or len(folder.folders) > 1:
            return bool(files)
        return names <= {file.label.casefold() for file in self._listing.files}

    def _folders_win(
        self,
        folder: Folder,
        in_folders: list[ImageFile],
        listed: list[ImageFile],
        tables: list[Path],
    ) -> bool:
        """Tell whether the folders give the labels, and not a list beside them.

        Such a list may well hold predictions, or other facts.
        """
        if self._options.label:
            return False
        classes = {file.label for file in in_folders}
        if 2 * len(listed) <= len(in_folders) or classes & {file.label for file in listed}:
            return True
        if layout.unwrapped(folder) is not folder:
            return False
        by_path = {file.path: file.label for file in in_folders}
        pairs = {(by_path.get(file.path), file.label) for file in listed}
        if len({name for name, _ in pairs}) == 1:
            return False  # The other folders hold illustrations or the like.
        return len(pairs) <= len(classes) or not self._lists.name_their_labels(tables)

    def _take_lists(self, tables: list[Path], *, over_folders: bool) -> None:
        listing, new = self._listing, [it for it in tables if it not in self._used_lists]
        self._used_lists += new
        for table in new:
            found = self._lists.listings[table]
            listing.target = found.target
            listing.notes += [f"took the labels from {table}", *found.notes]
            listing.warnings += found.warnings
            listing.skipped += found.skipped
            if missing := [file.path for file in found.files if not file.path.exists()]:
                listing.skipped += _skipped(missing, f"listed in {table} but not there")
        if over_folders and new and not (self._options.label or self._options.labels_from):
            listing.warnings.append(
                f"the labels are those of {first_few(new)}, not the folders' names; "
                "for those, give --labels-from folders"
            )

    def _remark_on_folders(self, root: Folder, files: list[ImageFile], tables: list[Path]) -> None:
        listing = self._listing
        check_unpaired([file.path for file in files])
        listing.notes += [
            f"skipped the folder {entry.path}, which holds no images"
            for entry in root.entries
            if isinstance(entry, Folder) and not entry.has_images
        ]
        if self._options.labels_from:
            return
        unlabelled = [it.table for it in self._lists.problems if isinstance(it, NoLabelError)]
        if others := tables or (unlabelled if not listing.files else []):
            listing.warnings.append(
                f"the classes are the folders' names, though {first_few(others)} lists the images "
                "too; to use that, give --labels-from list or --label COLUMN"
            )
        if not listing.files and (inner := layout.shared_inner_folders(root)):
            listing.warnings.append(
                f"each class has the folders {first_few(inner)}; "
                "if those are the classes, give --labels-from inner-folders"
            )

    def _note_the_rest(self) -> None:
        listing, tree = self._listing, self._tree
        if len(listing.files) < sum(len(folder.images) for folder in tree.walk()):
            taken = {file.path.absolute() for file in listing.files}
            rest = [path for path in tree.all_images() if path.absolute() not in taken]
            listing.notes += _skipped(rest, "with no label or in no part")
            if self._used_lists:
                listing.notes += map(str, self._lists.problems)
        others = [path for path in tree.all_others() if path not in self._used_lists]
        listing.notes += _skipped(others, "not an image in a class's folder")

    def _no_labels(self, folder: Folder) -> DataError:
        if self._lists.problems:
            return self._lists.problems[0]
        if classes := _named_classes(folder):
            return DataError(
                f"{folder.path} has no folder for each class, and no list of labels. Its images' "
                f"names begin with {first_few(classes)}; if those are the classes, give "
                "--labels-from names"
            )
        names = [path.name for path in (*folder.all_images(), *folder.all_others())]
        found = f", but found only {first_few(names)}" if names else ""
        return DataError(
            f"{folder.path}: expected a folder of images for each class, or a list of their "
            f"labels{found}. To read one of several tables or archives, give that file's path"
        )


def _named_classes(folder: Folder) -> list[str]:
    files = layout.by_names(folder, Part.TRAINING)
    classes = sorted({file.label for file in files})
    return classes if 2 <= len(classes) <= len(files) / 2 else []


def _skipped(paths: list[Path], reason: str) -> list[str]:
    return [f"skipped {counted(len(paths), 'item')}, {reason}: {first_few(paths)}"] if paths else []
