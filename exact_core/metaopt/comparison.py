"""A federation's optimizers against local, centralised and hand-made ones, on the holdout."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial

from msgspec import Struct

from exact_core.metaopt.arena import Arena
from exact_core.metaopt.baselines import BASELINES
from exact_core.metaopt.federation import FederationData
from exact_core.metaopt.optimizer import Optimizer
from exact_core.metaopt.scores import Record, Summary, summarise
from exact_core.metaopt.settings import FederationSettings


class Comparison(Struct, frozen=True):
    optimizers: dict[str, Summary]
    notes: list[str]


def compare(
    settings: FederationSettings,
    data: FederationData,
    optimizers: Mapping[int, Optimizer],
    *,
    workers: int = 1,
    on_progress: Callable[[float], None] = lambda share: None,
) -> Comparison:
    """`optimizers` are the silos' after `settings.rounds`. `workers` changes no figure."""
    arena = Arena(settings, data, on_progress)
    learned: dict[str, Callable[[int], Optimizer]] = {"lstm-federated": optimizers.__getitem__}
    with arena.threads(workers) as pool:
        if arena.public:
            central = pool.submit(arena.centralised)
            learned |= {"lstm-local": arena.local, "lstm-centralized": lambda _: central.result()}
        contestants: dict[str, Callable[[int], Record]] = {
            name: partial(arena.learned, source) for name, source in learned.items()
        }
        for name in BASELINES:
            contestants[f"{name}-tuned"] = partial(arena.hand_made, name, tuned=True)
            contestants[f"{name}-default"] = partial(arena.hand_made, name, tuned=False)
        running = {name: pool.map(run, arena.tasks) for name, run in contestants.items()}
        summaries = {
            name: summarise(dict(zip(arena.tasks, records, strict=True)))
            for name, records in running.items()
        }
    return Comparison(summaries, _notes(len(arena.public), len(data.silos)))


def _notes(public: int, silos: int) -> list[str]:
    if not public:
        return [
            "every silo is private, so there is no local or centralised optimizer, "
            "and tuning used the probe set"
        ]
    return ["only the public silos are compared"] if public < silos else []
