"""The baseline for a pretrained start: the network as it is, with a linear layer on its features.

    python -m benchmarks.frozen_features splits/solar-full-*.npz --network mobilenetv4

The images' side, the penalty and whether to average over mirror images are chosen by
cross-validation on the training images. The scores are balanced accuracies.
"""

from functools import cache
from itertools import product
from pathlib import Path

import click
import numpy as np
import torch
from safetensors.torch import load_file
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from exact_core.transfer.hub import PRETRAINED, download
from tests.support import reference_mobilenet, reference_resnet

FEATURES = {"resnet18": reference_resnet.features, "mobilenetv4": reference_mobilenet.features}
SIDES = 128, 224
PENALTIES = {"logisticregression__C": [0.001, 0.01, 0.1, 1]}


@click.command(help=__doc__)
@click.argument("splits", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
@click.option("--network", type=click.Choice(FEATURES), default="resnet18", show_default=True)
def main(splits: tuple[Path, ...], network: str) -> None:
    [pretrained] = (it for it in PRETRAINED if network in it.name)
    tensors, features = load_file(download(pretrained)), FEATURES[network]

    @cache  # The splits of a data set hold the same images.
    def views(pixels: bytes, shape: tuple[int, ...], side: int) -> np.ndarray:
        image = torch.tensor(np.frombuffer(pixels, np.uint8).reshape(1, *shape[:2], -1)) / 255
        x = torch.nn.functional.interpolate(
            image.permute(0, 3, 1, 2), side, mode="bilinear", antialias=True
        )
        return np.asarray(features(tensors, torch.cat([x, x.flip(3)])))

    def rows(images: np.ndarray, side: int, count: int) -> np.ndarray:
        return np.stack([views(it.tobytes(), it.shape, side)[:count].mean(0) for it in images])

    linear = make_pipeline(StandardScaler(), LogisticRegression(class_weight="balanced"))
    print("| split | side, views | validation | test |")
    for path in splits:
        data = np.load(path)
        fits = {
            way: GridSearchCV(linear, PENALTIES, scoring="balanced_accuracy").fit(
                rows(data["x_train"], *way), data["y_train"]
            )
            for way in product(SIDES, (1, 2))
        }
        way, fit = max(fits.items(), key=lambda pair: pair[1].best_score_)
        test = fit.score(rows(data["x_test"], *way), data["y_test"])
        print(f"| {path.stem} | {way} | {fit.best_score_:.2%} | {test:.2%} |", flush=True)


if __name__ == "__main__":
    main()
