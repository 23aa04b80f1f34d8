"""Three splits of two small lab data sets, as .npz files for a search and for its baselines.

    python benchmarks/lab_splits.py segmentation_WBC elpv-dataset splits

The blood cells are those of the first lab, less the one basophil, and `second-lab` has the other
lab's. A solar cell counts as faulty if its probability of a defect is above a half. Each split
keeps 30% of every class for the test, and is written at 64x64 and at full size.
"""

import csv
from collections.abc import Iterator
from pathlib import Path

import click
import numpy as np
from PIL import Image
from sklearn.model_selection import train_test_split

Labelled = Iterator[tuple[Path, int]]
BASOPHIL = 5
SPLITS, TEST_SHARE, SMALL_SIDE = 3, 0.3, 64


def blood_cells(root: Path, lab: int) -> Labelled:
    with (root / f"Class Labels of Dataset {lab}.csv").open() as table:
        for number, kind in list(csv.reader(table))[1:]:
            if int(kind) != BASOPHIL:
                yield root / f"Dataset {lab}" / f"{int(number):03}.bmp", int(kind) - 1


def solar_cells(root: Path) -> Labelled:
    [table] = root.rglob("labels.csv")
    for path, probability, _ in map(str.split, table.read_text().splitlines()):
        yield table.parent / path, int(float(probability) > 0.5)


def write_splits(labelled: Labelled, stem: Path) -> None:
    paths, labels = zip(*labelled, strict=True)
    for suffix, side in ("small", SMALL_SIDE), ("full", Image.open(paths[0]).width):
        images = [
            Image.open(path).resize((side, side), Image.Resampling.BILINEAR) for path in paths
        ]
        x, y = np.stack(list(map(np.asarray, images))), np.array(labels)
        for seed in range(SPLITS):
            parts = train_test_split(x, y, test_size=TEST_SHARE, stratify=y, random_state=seed)
            named = dict(zip(("x_train", "x_test", "y_train", "y_test"), parts, strict=True))
            np.savez(f"{stem}-{suffix}-{seed}.npz", **named)


@click.command(help=__doc__)
@click.argument("blood", type=click.Path(exists=True, path_type=Path))
@click.argument("solar", type=click.Path(exists=True, path_type=Path))
@click.argument("output", type=click.Path(path_type=Path))
def main(blood: Path, solar: Path, output: Path) -> None:
    output.mkdir(exist_ok=True)
    write_splits(blood_cells(blood, 1), output / "blood")
    write_splits(blood_cells(blood, 2), output / "second-lab")
    write_splits(solar_cells(solar), output / "solar")


if __name__ == "__main__":
    main()
