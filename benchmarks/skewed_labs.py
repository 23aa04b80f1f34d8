"""What three labs with different classes gain from sharing the default convolutional network.

    python -m benchmarks.skewed_labs fashion-mnist

Each lab's own third of the classes is ten times as common there as the others. The figures are
balanced accuracies on test images with the same skew, as means over the labs.
"""

import tempfile
from collections import defaultdict
from pathlib import Path
from typing import Any

import click
import numpy as np
from sklearn.metrics import balanced_accuracy_score

from benchmarks.site_gains import MODEL, outcomes
from exact_core.data.dataset import ImageSet
from exact_core.data.options import ReadOptions
from exact_core.data.pipeline import load_images
from exact_core.data.splits import Part
from exact_core.federated.settings import load_federation_settings
from exact_core.federated.silo_file import read_silo
from exact_core.federated.silos import make_federation_data
from exact_core.federated.sites.evaluation import probabilities

LABS, SKEW = 3, 10


def labs_of(data: ImageSet, rows: tuple[int, int], seed: int, folder: Path) -> list[Path]:
    draws, unused = np.random.default_rng(seed), np.ones(len(data.classes))
    for lab in range(LABS):
        arrays: dict[str, Any] = {}
        for part, name, count in (Part.TRAINING, "train", rows[0]), (Part.TEST, "test", rows[1]):
            odds = unused * (data.parts == part) * np.where(data.classes % LABS == lab, SKEW, 1)
            own = draws.choice(len(odds), count, replace=False, p=odds / odds.sum())
            unused[own] = 0
            arrays |= {f"x_{name}": data.pixels[own, 0], f"y_{name}": data.classes[own]}
        np.savez(folder / f"{lab}.npz", **arrays)
    return sorted(folder.iterdir())


@click.command(help=__doc__)
@click.argument("source")
@click.option("--seeds", default=3, show_default=True)
@click.option("--rows", nargs=2, default=(600, 1000), help="A lab's training and test images.")
@click.option("--rounds", default=20, show_default=True)
def main(source: str, seeds: int, rows: tuple[int, int], rounds: int) -> None:
    images, found = load_images(source), defaultdict(list)
    for seed in range(seeds):
        settings = load_federation_settings(LABS, None, MODEL | {"seed": seed, "rounds": rounds})
        with tempfile.TemporaryDirectory() as folder:
            labs = labs_of(images, rows, seed, Path(folder))
            files = make_federation_data(labs, settings, ReadOptions()).silos
        silos = [read_silo(file) for file in files if file]
        for outcome, silo in zip(outcomes(settings, silos), silos, strict=True):
            for kind in outcome.kinds(silo):
                answers = probabilities(outcome.model(kind, silo), silo.test).argmax(axis=1)
                found[kind].append(balanced_accuracy_score(silo.test.classes, answers))
    for kind, scores in found.items():
        means = np.reshape(scores, (seeds, LABS)).mean(axis=1)
        print(f"| {kind} | {', '.join(f'{it:.1%}' for it in means)} | {means.mean():.1%} |")


if __name__ == "__main__":
    main()
