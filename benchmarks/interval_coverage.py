"""How often the 95% intervals cover the true scores, on simulated data with groups.

    python -m benchmarks.interval_coverage

A model's margin for an image is the sum of its class's mean, its specimen's effect and noise. All
are normal, so the true scores are known exactly. Specimens differ in their number of shots.
"""

import math
from array import array
from collections import Counter
from typing import NamedTuple

import click
import numpy as np
from scipy.special import expit, ndtr

from exact_core.assessment.measures import assess
from exact_core.data.examples import Examples


class Scene(NamedTuple):
    """`shared` is the share of the margin's variance that a specimen's shots have in common."""

    specimens: int
    shots: int
    shared: float
    rare: float
    margins: tuple[float, float]

    def truths(self) -> dict[str, float]:
        common, rare = map(ndtr, self.margins)
        return {
            "accuracy": (1 - self.rare) * common + self.rare * rare,
            "balanced_accuracy": (common + rare) / 2,
            "auc": ndtr(sum(self.margins) / math.sqrt(2)),
        }

    def draw(self, rng: np.random.Generator) -> tuple[np.ndarray, Examples]:
        groups = np.repeat(range(self.specimens), 1 + rng.poisson(self.shots - 1, self.specimens))
        classes = (groups < round(self.rare * self.specimens)).astype(int)
        margins = np.take(self.margins, classes)
        margins += math.sqrt(self.shared) * rng.normal(size=self.specimens)[groups]
        margins += math.sqrt(1 - self.shared) * rng.normal(size=len(groups))
        second = expit(np.where(classes, margins, -margins))
        examples = Examples(b"", array("H", classes), groups=groups.tolist())
        return np.stack([1 - second, second], axis=1), examples


SCENES = (
    Scene(10, 8, 0.9, 0.5, (1.6, 1.6)),
    Scene(20, 10, 0.9, 0.2, (1.6, 0.5)),
    Scene(30, 6, 0.5, 0.3, (1.0, 1.0)),
    Scene(100, 5, 0.8, 0.1, (2.0, 0.3)),
    Scene(200, 1, 0.0, 0.1, (1.5, 0.5)),
)


def coverage(scene: Scene, count: int, *, grouped: bool = True) -> dict[str, float]:
    rng, covered = np.random.default_rng(0), Counter[str]()
    for _ in range(count):
        table, examples = scene.draw(rng)
        found = assess(table, examples if grouped else Examples(b"", examples.labels), "ab")
        for name, truth in scene.truths().items():
            low, high = found.intervals[name]
            covered[name] += int(low <= truth <= high)
    return {name: hits / count for name, hits in covered.items()}


@click.command(help=__doc__)
@click.option("--sets", default=200, show_default=True, help="Data sets for each row.")
def main(sets: int) -> None:
    print("| specimens | shots | shared | true accuracy | accuracy | balanced | AUC | ungrouped |")
    for scene in SCENES:
        plain = coverage(scene, sets, grouped=False)["accuracy"]
        shares = scene.truths()["accuracy"], *coverage(scene, sets).values(), plain
        print("", *scene[:3], *(f"{share:.1%}" for share in shares), "", sep=" | ")


if __name__ == "__main__":
    main()
