"""From what the user calls DATA to a data set."""

from pathlib import Path

import numpy as np

from exact_core.data.dataset import ImageSet
from exact_core.data.known import KNOWN, load_known
from exact_core.data.labels import labels_of_array, number_labels
from exact_core.data.options import DEFAULT_OPTIONS, ReadOptions
from exact_core.data.preprocessing import Preprocessing
from exact_core.data.readers.idx import idx_files, read_idx
from exact_core.errors import DataError


def load_images(source: str | Path, options: ReadOptions = DEFAULT_OPTIONS) -> ImageSet:
    """`source` is a known name or a path."""
    if isinstance(source, str) and source in KNOWN:
        return load_known(source, _read)
    if not Path(source).is_dir():
        raise DataError(f"{source} is neither a folder nor one of {', '.join(KNOWN)}")
    return _read(Path(source))


def _read(folder: Path) -> ImageSet:
    files = sorted(idx_files(folder).items())
    if not files:
        raise DataError(f"{folder} holds no IDX files")
    images = [read_idx(images) for _, (images, _) in files]
    labels, classes = number_labels(
        [label for _, (_, labels) in files for label in labels_of_array(read_idx(labels))]
    )
    return ImageSet(
        pixels=np.concatenate(images)[:, None],
        labels=labels,
        classes=classes,
        parts=np.repeat([part for part, _ in files], list(map(len, images))).astype(np.uint8),
        preprocessing=Preprocessing(),
    )
