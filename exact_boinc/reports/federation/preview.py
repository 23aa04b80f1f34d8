"""Baselines on the probe set: a quick stand-in for the comparison, which takes minutes."""

import math
from collections.abc import Sequence
from functools import lru_cache, partial
from statistics import fmean
from typing import NamedTuple

from exact_boinc.studies.federation.federation import Federation
from exact_boinc.studies.federation.records import Round
from exact_core.federated.baselines import BASELINES, PLAIN_GRID, best_choice
from exact_core.federated.optimizee import TrainingProblem
from exact_core.federated.scores import annealed, trained
from exact_core.federated.silo_file import read_silo
from exact_core.kernel.rng import Stream

# Parameters times examples in one training, of which a preview takes 45: about a second in all.
_MOST_WORK = 3e8
# What a step costs besides, in the same unit.
_STEP_WORK = 2e5


class Preview(NamedTuple):
    """One silo's probe curve and the baselines', all from the same model and batches."""

    round: int
    silo: int
    curves: dict[str, Sequence[float]]


def preview(federation: Federation, closed: Round) -> Preview | None:
    """Returns the preview for the silo with the largest model that is quick to train, if any."""
    settings, common = federation.settings, read_silo(federation.file(federation.common))
    training = settings.training
    sizes = {
        silo: TrainingProblem(
            common.schema, settings.hidden[silo - 1], common.probe, training
        ).parameter_count
        for silo, part in closed.silos.items()
        if part.curve
    }
    quick = [
        silo
        for silo, size in sizes.items()
        if (size * training.batch_size + _STEP_WORK) * training.horizon <= _MOST_WORK
    ]
    if not quick:
        return None
    silo = max(quick, key=sizes.__getitem__)
    baselines = _baseline_curves(federation, settings.hidden[silo - 1], closed.number)
    curves = {"lstm-federated": closed.silos[silo].curve or (), **baselines}
    return Preview(closed.number, silo, curves)


@lru_cache(maxsize=32)
def _baseline_curves(
    federation: Federation, hidden: tuple[int, ...], round: int
) -> dict[str, Sequence[float]]:
    """Returns each baseline's curve at its best rate on this very run, so luck favours them."""
    settings, common = federation.settings, read_silo(federation.file(federation.common))
    problem = TrainingProblem(common.schema, hidden, common.probe, settings.training)
    seed = Stream(settings.seed, "probe", round).bits()

    def curve(name: str, rate: float) -> Sequence[float]:
        steps = problem.training.horizon
        updater = annealed(BASELINES[name].start, (rate, 0), problem, steps)
        model = trained(problem, updater, seed, steps)
        return () if model.diverged else model.losses

    def mean_loss(name: str, rate: float, _: float) -> float:
        return fmean(curve(name, rate) or [math.inf])

    rates = {name: best_choice(PLAIN_GRID, partial(mean_loss, name))[0] for name in BASELINES}
    return {f"{name}-tuned": curve(name, rate) for name, rate in rates.items()}
