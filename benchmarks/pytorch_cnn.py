"""A hand-designed CNN in PyTorch, with the time, cores, split and shifts that a search gets.

make reference
.venv/bin/python benchmarks/pytorch_cnn.py fashion-mnist --minutes 30 --test
"""

import time
from collections.abc import Iterator

import click
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from exact_core.data.examples import Examples, Pack
from exact_core.data.pipeline import load_images

BATCH_SIZE, SHIFT = 128, 2


def network(pack: Pack, width: int, dropout: float) -> nn.Module:
    def convolution(before: int, after: int) -> list[nn.Module]:
        layer = nn.Conv2d(before, after, 3, padding=1, bias=False)
        return [layer, nn.BatchNorm2d(after), nn.ReLU(inplace=True)]

    def block(before: int, after: int) -> list[nn.Module]:
        return [*convolution(before, after), *convolution(after, after), nn.MaxPool2d(2)]

    channels, height, side = pack.shape
    return nn.Sequential(
        *block(channels, width),
        *block(width, 2 * width),
        nn.Flatten(),
        nn.Linear(2 * width * (height // 4) * (side // 4), 128, bias=False),
        nn.BatchNorm1d(128),
        nn.ReLU(inplace=True),
        nn.Dropout(dropout),
        nn.Linear(128, pack.classes),
    )


def tensors(pack: Pack, examples: Examples) -> tuple[Tensor, Tensor]:
    pixels = np.frombuffer(examples.pixels, np.uint8).reshape(-1, *pack.shape) / 255
    mean, deviation = np.array(pack.scales).T[:, :, None, None]
    images = torch.tensor((pixels - mean) / deviation, dtype=torch.float32)
    return images, torch.tensor(examples.labels.tolist())


def shifted_batches(images: Tensor, labels: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
    padded = functional.pad(images, [SHIFT] * 4, mode="replicate")
    placements = padded.unfold(2, images.shape[2], 1).unfold(3, images.shape[3], 1)
    while True:
        for batch in torch.randperm(len(images)).split(BATCH_SIZE)[:-1]:
            down, right = torch.randint(2 * SHIFT + 1, [2, len(batch)])
            yield placements[batch, :, down, right], labels[batch]


@torch.no_grad()
def score(model: nn.Module, images: Tensor, labels: Tensor) -> str:
    logits = torch.cat([model(batch) for batch in images.split(BATCH_SIZE)])
    accuracy = (logits.argmax(1) == labels).float().mean()
    return f"{accuracy:.2%}, loss {functional.cross_entropy(logits, labels):.4f}"


@click.command(help=__doc__)
@click.argument("source", metavar="DATA")
@click.option("--minutes", default=30.0, show_default=True)
@click.option("--steps", type=click.IntRange(1), help="A budget in place of the minutes.")
@click.option("--width", default=32, show_default=True, help="Channels of the first block.")
@click.option("--rate", default=0.1, show_default=True)
@click.option("--decay", default=5e-4, show_default=True)
@click.option("--dropout", default=0.2, show_default=True)
@click.option("--seed", default=0, show_default=True)
@click.option("--test", is_flag=True, help="Score the test images too, once settings are chosen.")
def main(
    source: str,
    minutes: float,
    steps: int | None,
    width: int,
    rate: float,
    decay: float,
    dropout: float,
    seed: int,
    test: bool,
) -> None:
    torch.manual_seed(seed)
    data = load_images(source).prepare()
    if len(data.pack.training) <= BATCH_SIZE:
        raise click.UsageError(f"{source} needs more than {BATCH_SIZE} training images")
    model = network(data.pack, width, dropout)
    model.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    optimizer = torch.optim.SGD(model.parameters(), rate, 0.9, weight_decay=decay, nesterov=True)
    batches = shifted_batches(*tensors(data.pack, data.pack.training))
    done, started = 0, time.monotonic()
    while (spent := done / steps if steps else (time.monotonic() - started) / (60 * minutes)) < 1:
        optimizer.param_groups[0]["lr"] = rate * (1 - spent)
        images, labels = next(batches)
        optimizer.zero_grad()
        functional.cross_entropy(model(images), labels).backward()
        optimizer.step()
        done += 1
    model.eval()
    weights = sum(values.numel() for values in model.parameters())
    epochs = done * BATCH_SIZE / len(data.pack.training)
    print(f"{weights:,} weights, {epochs:.1f} epochs on {torch.get_num_threads()} threads")
    print("validation", score(model, *tensors(data.pack, data.pack.validation)))
    if test:
        print("test", score(model, *tensors(data.pack, data.test)))


if __name__ == "__main__":
    main()
