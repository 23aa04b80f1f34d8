"""What a search's genomes show about operators and hyperparameters, and how a new one uses that."""

import math
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from msgspec.structs import asdict, replace

from exact_boinc.studies.search import records
from exact_boinc.studies.search.records import GenomeRecord
from exact_boinc.studies.search.search import Search
from exact_boinc.studies.study import StudyError
from exact_core.configuration import with_changes
from exact_core.errors import GenomeError
from exact_core.evolution.breeding import check_trainable
from exact_core.evolution.presets import load_settings
from exact_core.evolution.settings import Settings
from exact_core.evolution.sizing import DataSize
from exact_core.genome.chain import Chain, is_chain
from exact_core.genome.graph import Genome
from exact_core.genome.recipe import Hyperparameters

# The loss falls as a search goes on, so a genome is compared only with those issued around it.
_CONTEMPORARIES = 16
_FEWEST_ON_EACH_SIDE = 8
_STANDARD_ERRORS = 2.1  # For 95%, with a little to spare for so few.
_LEAST_LOSS = 1e-6
_LEAST_RELATIVE_RANGE = 0.1
_OPERATOR_FACTOR = 2

UNSUITED = "the network of {} does not fit these images or limits, so only its settings are used"


class Effect(NamedTuple):
    """By what share a job's validation loss changes, with its 95% interval.

    An operator's is between children with it and without. A hyperparameter's is between the two
    ends of `span`, on a straight line. `genomes` counts those on the rarer side.
    """

    name: str
    change: float
    low: float
    high: float
    genomes: int
    span: tuple[float, float] | None = None

    @property
    def is_clear(self) -> bool:
        return self.high < 0 or self.low > 0


class Lessons(NamedTuple):
    """`first` is None if the earlier network does not suit the new data or limits."""

    settings: Settings
    first: Genome | None


def effects(genomes: Sequence[GenomeRecord]) -> list[Effect]:
    """The most helpful first. A head is left out, since its score is the lineage's."""
    scored = [it for it in genomes if it.validation and not (it.merge and it.inserted)]
    losses = np.log([max(it.validation.loss, _LEAST_LOSS) for it in scored if it.validation])
    found = [
        _effect(name, np.array([name in it.operators for it in scored], float), losses)
        for name in sorted({name for it in scored for name in it.operators})
    ]
    for name in Hyperparameters.__struct_fields__ if scored else ():
        values = np.array([getattr(it.hyperparameters, name) for it in scored], float)
        low, high = float(values.min()), float(values.max())
        if high - low > _LEAST_RELATIVE_RANGE * high:
            effect = _effect(name, (values - low) / (high - low), losses)
            found.append(effect and effect._replace(span=(low, high)))
    return sorted(filter(None, found), key=lambda effect: effect.change)


def lessons(earlier: Search, settings: Settings, data: DataSize) -> Lessons:
    """No weights are passed on, and a setting that differs from its preset stays as it is."""
    if earlier.settings.layers.enabled != settings.layers.enabled:
        raise StudyError(f"of {earlier} and this one, one has layers and the other single maps")
    best, genomes = records.chosen(earlier, None), records.genomes(earlier)
    settings = _with_operators(settings, effects(genomes))
    settings = _with_hyperparameters(settings, earlier, best, genomes)
    genome = records.topology(earlier, best.number).with_frozen()
    if is_chain(genome):
        genome = Chain.of(genome)._replace(shape=data.shape, classes=data.classes).genome()
    with suppress(GenomeError):
        check_trainable(genome, settings)
        if (genome.input_shape, genome.classes) == (data.shape, data.classes):
            return Lessons(settings, genome)
    return Lessons(settings, None)


def _effect(name: str, factor: np.ndarray, losses: np.ndarray) -> Effect | None:
    """Least squares within each group of contemporaries, with an error that allows for outliers."""
    groups = np.arange(len(factor)) // _CONTEMPORARIES
    sizes = np.bincount(groups)[groups]
    x, y = (it - np.bincount(groups, it)[groups] / sizes for it in (factor, losses))
    usual = np.isclose(factor, np.median(factor), atol=0.01)
    rarer = min(int((~usual).sum()), max(int(usual.sum()), len(factor) // 2))
    if rarer < _FEWEST_ON_EACH_SIDE or not (spread := x @ x) > 0:
        return None
    slope, leverage = x @ y / spread, x * x / spread + 1 / sizes
    residuals = (y - slope * x) / np.maximum(1 - leverage, 0.1)
    margin = _STANDARD_ERRORS * math.sqrt(np.square(x * residuals).sum()) / spread
    change, low, high = (math.expm1(min(slope + it, 100)) for it in (0, -margin, margin))
    return Effect(name, change, low, high, rarer)


def _with_operators(settings: Settings, found: Sequence[Effect]) -> Settings:
    section = "layers" if settings.layers.enabled else "mutation"
    weights = asdict(getattr(settings, section).weights)
    usual = asdict(getattr(load_settings(settings.preset), section).weights)
    changes = {
        it.name: weights[it.name] * (_OPERATOR_FACTOR if it.change < 0 else 1 / _OPERATOR_FACTOR)
        for it in found
        if it.is_clear and it.name in weights and weights[it.name] == usual[it.name]
    }
    return with_changes(settings, {section: {"weights": changes}})


def _with_hyperparameters(
    settings: Settings, earlier: Search, best: GenomeRecord, genomes: Sequence[GenomeRecord]
) -> Settings:
    preset, simplex = load_settings(settings.preset), settings.simplex
    if not simplex.enabled:
        lineage = earlier.progress().lineage
        recipe = (lineage and lineage.recipe) or earlier.settings.hyperparameters
        if earlier.settings.simplex.enabled:
            recipe = best.hyperparameters
        is_free = settings.hyperparameters == preset.hyperparameters
        return replace(settings, hyperparameters=recipe) if is_free else settings
    if not earlier.settings.simplex.enabled or simplex.initial != preset.simplex.initial:
        return settings
    members = [it.hyperparameters for it in genomes if it.in_population and it.validation]
    values = {name: [getattr(it, name) for it in members] for name in simplex.initial.by_name()}
    ranges = {name: [min(each), max(each)] for name, each in values.items()}
    return with_changes(settings, {"simplex": {"initial": ranges}})
