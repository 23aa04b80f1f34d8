"""CIFAR-10's binary batches: records of one label byte and a 3x32x32 image."""

import re
from pathlib import Path

import numpy as np

from exact_core.data.bounds import check_amount
from exact_core.data.contents import Block, Contents
from exact_core.data.splits import Part
from exact_core.errors import DataError

_RECORD = np.dtype([("label", "u1"), ("image", "u1", (3, 32, 32))])
_CLASSES = 10


def is_cifar_batch(path: Path) -> bool:
    return bool(re.fullmatch(r"(data_batch_\d+|test_batch)\.bin", path.name))


def read_cifar(paths: list[Path]) -> Contents:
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
    return Contents(blocks)


def _class_names(path: Path) -> list[str]:
    if not path.is_file():
        return list(map(str, range(_CLASSES)))
    lines = path.read_text("utf-8-sig", errors="backslashreplace").splitlines()
    return [line.strip() for line in lines if line.strip()]
