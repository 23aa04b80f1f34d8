"""CIFAR-10's binary batches: records of one label byte and a 3x32x32 image."""

import re
from pathlib import Path

import numpy as np

from exact_core.data.bounds import check_amount
from exact_core.data.listing import Block, Listing
from exact_core.data.options import Request
from exact_core.data.sources import Location
from exact_core.data.splits import Part
from exact_core.errors import DataError

_RECORD = np.dtype([("label", "u1"), ("image", "u1", (3, 32, 32))])
_CLASSES = 10
_BATCH = re.compile(r"(data_batch_\d+|test_batch)\.bin")


def read_folder(location: Location, request: Request) -> Listing | None:
    batches = [entry for entry in location.entries if _BATCH.fullmatch(entry.name)]
    return _read_batches(batches) if batches else None


def read_file(location: Location, request: Request) -> Listing | None:
    return _read_batches([location.path]) if location.has_suffix(".bin") else None


def _read_batches(paths: list[Path]) -> Listing:
    check_amount(sum(path.stat().st_size for path in paths) // _RECORD.itemsize, _RECORD.itemsize)
    names = np.array(_class_names(paths[0].with_name("batches.meta.txt")))
    blocks = []
    for path in sorted(paths):
        records = np.fromfile(path, _RECORD)
        if records.nbytes != path.stat().st_size or (records["label"] >= len(names)).any():
            raise DataError(f"{path} is cut short, or is not a CIFAR-10 binary batch")
        is_test = path.name == "test_batch.bin" and len(paths) > 1
        part = Part.TEST if is_test else Part.TRAINING
        blocks.append(Block.of(str(path), records["image"], names[records["label"]], part))
    return Listing(blocks)


def _class_names(path: Path) -> list[str]:
    if not path.is_file():
        return list(map(str, range(_CLASSES)))
    lines = path.read_text("utf-8-sig", errors="backslashreplace").splitlines()
    return [line.strip() for line in lines if line.strip()]
