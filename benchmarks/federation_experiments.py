"""What the federated optimizer gains over tuned rules and learning alone, in whole federations.

    python -m benchmarks.federation_experiments mnist
    python -m benchmarks.federation_experiments mnist fashion-mnist --aggregate pearson
    python -m benchmarks.federation_experiments heart/*.data --label 14

Five sites of unequal rows and widths take the known data sets in turn, and are tested on 1,000
images of the test part. Tables and eICU's folder are divided as by `exact federate run`. Each
federation has other rows and seeds, and a difference has its standard error over the federations.
"""

import math
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean, stdev

import click
import numpy as np
from msgspec import structs

from benchmarks.site_gains import with_two_classes
from exact_core.configuration import Table
from exact_core.data.options import ReadOptions
from exact_core.data.pipeline import load_images
from exact_core.data.sources import KNOWN
from exact_core.data.splits import Part
from exact_core.federated.comparison import compare
from exact_core.federated.federation import federate
from exact_core.federated.scores import Summary
from exact_core.federated.settings import PAPER, load_federation_settings
from exact_core.federated.silos import make_federation_data
from exact_core.federated.sources import drafted

ROWS, WIDTHS, TEST_ROWS = (100, 400, 200, 100, 300), (5, 10, 15, 20, 25), 1000


def sites_of(names: Sequence[str], seed: int, folder: Path) -> list[Path]:
    sets, draws = {name: load_images(name) for name in names}, np.random.default_rng(seed)
    training = {
        name: draws.permutation(np.flatnonzero(it.parts == Part.TRAINING))
        for name, it in sets.items()
    }
    for site, count in enumerate(ROWS):
        data = sets[name := names[site % len(names)]]
        own, training[name] = np.split(training[name], [count])
        test = draws.choice(np.flatnonzero(data.parts == Part.TEST), TEST_ROWS, replace=False)
        np.savez(
            folder / f"{site}.npz",
            x_train=data.pixels[own, 0],
            y_train=data.classes[own],
            x_test=data.pixels[test, 0],
            y_test=data.classes[test],
        )
    return sorted(folder.iterdir())


def one_federation(
    sources: Sequence[str], label: str | None, changes: Table, factors: Sequence[int]
) -> tuple[float, list[dict[str, Summary]]]:
    """Returns the CPU seconds of a round, and a comparison at each multiple of the horizon."""
    options, is_known = ReadOptions(label=label), sources[0] in KNOWN
    with tempfile.TemporaryDirectory() as folder:
        files = sites_of(sources, changes["seed"], Path(folder)) if is_known else sources
        widths = WIDTHS[: len(files)] if len(files) > 1 else WIDTHS
        settings = load_federation_settings(None, None, changes | {"hidden": widths})
        table = with_two_classes(it.schema) if (it := drafted(files, options)) else None
        data = make_federation_data(files, settings, options, table=table)
    started = time.process_time()
    *_, last = federate(settings, list(filter(None, data.silos)))
    seconds, found = (time.process_time() - started) / settings.rounds, []
    for factor in factors:
        steps = factor * settings.training.horizon
        evaluation = structs.replace(settings.evaluation, steps=steps, seeds=4)
        asked = structs.replace(settings, evaluation=evaluation)
        found.append(compare(asked, data, last.optimizers).optimizers)
    return seconds, found


def show(runs: Sequence[dict[str, Summary]]) -> None:
    def paired(values: list[float], form: str) -> str:
        error = stdev(values) / math.sqrt(len(values)) if len(values) > 1 else math.nan
        return f"{fmean(values):+{form}} ± {error:{form}}"

    print("| arm | test loss | AUC | the federated LSTM's loss against it | its AUC against it |")
    for name in runs[0]:
        losses, aucs = (
            [
                [getattr(run[arm], key) or math.nan for arm in (name, "lstm-federated")]
                for run in runs
            ]
            for key in ("final_loss", "auc")
        )
        print(
            f"| {name} | {fmean(it for it, _ in losses):.4f} | {fmean(it for it, _ in aucs):.3f} "
            f"| {paired([ours / it - 1 for it, ours in losses], '.1%')} "
            f"| {paired([ours - it for it, ours in aucs], '.3f')} |"
        )


@click.command(help=__doc__)
@click.argument("sources", nargs=-1, required=True)
@click.option("--label", help="Of tables, whose first class stands against all others.")
@click.option("--federations", default=4, show_default=True)
@click.option("--first-seed", default=0, help="Develop with other seeds than those reported.")
@click.option("--times", "factors", type=int, multiple=True, default=[1], help="The horizon.")
@click.option("--aggregate", help="Another rule than the default.")
@click.option("--paper", is_flag=True, help="The paper's own form.")
def main(
    sources: tuple[str, ...],
    label: str | None,
    federations: int,
    first_seed: int,
    factors: tuple[int, ...],
    aggregate: str | None,
    paper: bool,
) -> None:
    changes = (PAPER if paper else {}) | ({"aggregate": aggregate} if aggregate else {})
    seeds = range(first_seed, first_seed + federations)
    runs = [one_federation(sources, label, changes | {"seed": it}, factors) for it in seeds]
    print(f"A round takes {fmean(seconds for seconds, _ in runs):.2f} CPU seconds.")
    for place, factor in enumerate(factors):
        print(f"\nAt {factor} times the horizon:")
        show([found[place] for _, found in runs])


if __name__ == "__main__":
    main()
