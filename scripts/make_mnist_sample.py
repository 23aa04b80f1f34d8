"""Writes the package's mnist-sample: the first images of each digit in MNIST."""

import gzip
import struct
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from exact_core.data.pipeline import load_images
from exact_core.data.splits import Part

FOLDER = Path(__file__).parents[1] / "exact_core" / "data" / "mnist-sample"
PER_DIGIT = {"train": (Part.TRAINING, 1000), "t10k": (Part.TEST, 200)}


def write_idx(path: Path, values: NDArray[np.uint8]) -> None:
    header = struct.pack(f">HBB{values.ndim}I", 0, 0x08, values.ndim, *values.shape)
    path.write_bytes(gzip.compress(header + values.tobytes(), mtime=0))


def main() -> None:
    mnist = load_images("mnist")
    for prefix, (part, count) in PER_DIGIT.items():
        digits = [np.flatnonzero((mnist.parts == part) & (mnist.classes == n)) for n in range(10)]
        rows = np.sort(np.concatenate([digit[:count] for digit in digits]))
        write_idx(FOLDER / f"{prefix}-images-idx3-ubyte.gz", mnist.pixels[rows, 0])
        write_idx(FOLDER / f"{prefix}-labels-idx1-ubyte.gz", mnist.classes[rows].astype(np.uint8))


if __name__ == "__main__":
    main()
