"""What the race of designs gains, in balanced accuracy on several tasks.

    python -m benchmarks.suite tasks/*.npz --arm search --arm usual --minutes 3

The arm `usual` trains the usual design for the whole time, a number does so with that design of the
first population, and `random` races designs that are drawn at random. Develop with
`--part validation`, and keep the test images for the end.
"""

import tempfile
from contextlib import AbstractContextManager, ExitStack
from pathlib import Path
from statistics import fmean
from typing import Any
from unittest.mock import patch

import click

import exact_boinc
from exact_boinc.store.database import Store
from exact_boinc.studies.search import results
from exact_boinc.studies.search.search import Search
from exact_core.assessment.measures import assess_model
from exact_core.genome.recipe import Plan
from exact_core.kernel.rng import Stream
from exact_core.search.layers import breeding, sizing
from exact_core.search.layers.design import Design, Space
from exact_core.search.layers.rationing import Ration
from exact_core.search.layers.strategy import Layers, LayersState
from exact_core.search.problem import Part

ARMS = "search", "usual", "random", *"0123456789"


def drawn(space: Space, _: object, stream: Stream) -> breeding.Child:
    genes = {name: stream.choice(values) for name, values in space.alleles.items()}
    return breeding.Child(space.changed(space.usual, genes), ("random",), ())


def training_only(place: int) -> AbstractContextManager[Any]:
    """Puts a design in the usual one's place. It gets the same automatic augmentations."""

    def design(self: Layers) -> Design:
        found = breeding.first_population(self._space, self._space.usual)[place]
        return found if self._space.allows(found) else self._space.usual

    def plan(self: Layers, state: LayersState) -> Plan:
        plain = design(self).augmenting(sizing.usual_plan(self.settings, self._size))
        return state.augmentations.added_to(plain, self._size.shape)

    return patch.multiple(
        Layers,
        plan=plan,
        first_genome=lambda self: self._space.genome(design(self)),
        _recipe=lambda self, _: design(self).recipe(self.settings.hyperparameters),
    )


def in_arm(arm: str) -> AbstractContextManager[Any]:
    stack = ExitStack()
    if arm.isdigit():
        stack.enter_context(training_only(int(arm)))
    if arm == "usual" or arm.isdigit():
        stack.enter_context(patch.object(Ration, "of", lambda *_: None))
    if arm == "random":
        stack.enter_context(patch.object(breeding, "first_population", lambda *_: []))
        stack.enter_context(patch.object(breeding, "bred", drawn))
    return stack


def searched(task: str, minutes: float, seed: int, part: Part, **limits: Any) -> tuple[float, str]:
    """Returns the balanced accuracy, and the rest of a row."""
    with tempfile.TemporaryDirectory() as folder:
        db = Path(folder, "exact.db")
        exact_boinc.search(
            task, name="task", minutes=minutes, seed=seed, db=db, settings=limits, progress=False
        )
        with Store.open(db) as store:
            search = Search.open(store, "task")
            found = assess_model(results.model(search), search.examples(part)).headline()
            best = results.summary(search, quick=True)["best"]
            row = f"{best['weights']:,} | {best['macs']:,} | {results.account(search)}"
            return found.balanced_accuracy, row


@click.command(help=__doc__)
@click.argument("tasks", nargs=-1, required=True)
@click.option("--arm", "arms", type=click.Choice(ARMS), multiple=True)
@click.option("--minutes", default=3.0, show_default=True)
@click.option("--seed", "seeds", type=int, multiple=True, default=[0, 1, 2], show_default=True)
@click.option("--part", type=click.Choice(["validation", "test"]), default="test")
@click.option("--max-macs", type=int)
def main(
    tasks: tuple[str, ...],
    arms: tuple[str, ...],
    minutes: float,
    seeds: tuple[int, ...],
    part: Part,
    max_macs: int | None,
) -> None:
    limits = {"max_macs": max_macs} if max_macs else {}
    print("| task | arm | seed | balanced accuracy | weights | multiply-adds | tried |")
    print("|---|---|---|---|---|---|---|")
    for arm in arms or ("search", "usual"):
        scores = []
        for seed in seeds:
            for task in tasks:
                with in_arm(arm):
                    score, row = searched(task, minutes, seed, part, **limits)
                print(f"| {Path(task).stem} | {arm} | {seed} | {score:.2%} | {row} |", flush=True)
                scores.append(score)
        print(f"| mean | {arm} | | {fmean(scores):.2%} | | | |", flush=True)


if __name__ == "__main__":
    main()
