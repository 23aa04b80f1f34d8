"""Making the next genome of a search from its population."""

import dataclasses
from contextlib import suppress
from dataclasses import dataclass
from typing import Protocol

from exact_core.errors import GenomeError
from exact_core.evolution.crossover import crossover
from exact_core.evolution.draft import Draft
from exact_core.evolution.inheritance import newcomers
from exact_core.evolution.mutation import mutate, mutate_layers
from exact_core.evolution.operators.graphs import GraphDraft
from exact_core.evolution.operators.layers import ChainDraft, cross
from exact_core.evolution.operators.stacks import with_narrower_layers
from exact_core.evolution.population import Population
from exact_core.evolution.settings import Settings
from exact_core.genome.chain import is_chain
from exact_core.genome.checks import at_most
from exact_core.genome.graph import Genome
from exact_core.genome.weights import Weights
from exact_core.kernel.rng import Stream
from exact_core.training.network import check_memory

_ATTEMPTS = 50


@dataclass(frozen=True)
class Child:
    """`parents` are genome numbers, the fitter first; `next_node` is the next free node number."""

    genome: Genome
    next_node: int
    parents: tuple[int, ...] = ()
    operators: tuple[str, ...] = ()
    zeroed: tuple[int, ...] = ()


class Parents(Protocol):
    """The population's genomes, by number."""

    def topology(self, number: int) -> Genome: ...
    def weights(self, number: int) -> Weights:
        """Empty for a genome that is not trained yet."""


def breed(
    population: Population,
    parents: Parents,
    next_node: int,
    stream: Stream,
    settings: Settings,
    parent: int | None = None,
) -> Child:
    """A trainable child. If none turns up, as at the size limits, it is a member's copy.

    A search of layers may name the `parent`.
    """
    if settings.layers.enabled:
        return _breed_layers(population, parents, next_node, stream, settings, parent)
    stack_may_yet_fit = False
    for _ in range(_ATTEMPTS):
        child = _attempt(population, parents, next_node, stream, settings)
        has_stack = "add_layers" in child.operators
        if stack_may_yet_fit and not has_stack:
            continue
        try:
            check_trainable(child.genome, settings)
        except GenomeError:
            if has_stack:
                stack_may_yet_fit = settings.mutation.layer_width > 1
                settings = with_narrower_layers(settings)
            continue
        if not settings.inheritance.preserve:
            return child
        silent = newcomers(child.genome, parents.topology(child.parents[0]))
        return dataclasses.replace(child, zeroed=tuple(sorted({*child.zeroed, *silent})))
    parent = population.draw(stream, settings.population.tournament).number
    return Child(parents.topology(parent), next_node, (parent,))


def check_trainable(genome: Genome, settings: Settings) -> None:
    """Raises `GenomeError` unless a worker would accept it at any batch size of the search."""
    genome.check()
    at_most(genome.cost.weights, settings.max_weights, "weights")
    at_most(genome.cost.macs, settings.max_macs, "multiply-adds")
    simplex = settings.simplex
    batch_size = settings.hyperparameters.batch_size
    if simplex.enabled:
        batch_size = max(*simplex.initial.batch_size, *simplex.relaxed.batch_size)
    check_memory(genome, batch_size)


def _breed_layers(
    population: Population,
    parents: Parents,
    next_node: int,
    stream: Stream,
    settings: Settings,
    parent: int | None,
) -> Child:
    """The parent is a trained one if there is any. Its weights alone are passed on."""
    tournament = settings.population.tournament
    trained = Population(population.evaluated or population.members, population.size)
    parent = parent or trained.draw(stream, tournament).number
    others = Population((it for it in population.evaluated if it.number != parent), population.size)
    genome = parents.topology(parent)
    for _ in range(_ATTEMPTS):
        draft = ChainDraft(genome, next_node) if is_chain(genome) else GraphDraft(genome, next_node)
        can_cross = others.members and stream.uniform() < settings.crossover.rate
        if can_cross and isinstance(draft, ChainDraft):
            other = others.draw(stream, tournament).number
            cross(draft, parents.topology(other), stream)
            child = Child(draft.genome(), next_node, (parent, other), ("crossover",))
        else:
            operators = mutate_layers(draft, stream, settings)
            child = Child(draft.genome(), draft.next_node, (parent,), operators)
        with suppress(GenomeError):
            check_trainable(child.genome, settings)
            if child.genome != genome:
                return child
    return Child(genome, next_node, (parent,))


def _attempt(
    population: Population,
    parents: Parents,
    next_node: int,
    stream: Stream,
    settings: Settings,
) -> Child:
    tournament = settings.population.tournament
    parent = population.draw(stream, tournament)
    can_cross = population.is_full and len(population.members) > 1
    if can_cross and stream.uniform() < settings.crossover.rate:
        fitter, other = sorted([parent, population.draw(stream, tournament, besides=parent)])
        genome = crossover(
            parents.topology(fitter.number),
            parents.topology(other.number),
            stream,
            settings.crossover,
        )
        return Child(genome, next_node, (fitter.number, other.number), ("crossover",))
    draft = Draft(parents.topology(parent.number), next_node, parents.weights(parent.number))
    operators = mutate(draft, stream, settings.mutation)
    return Child(draft.genome(), draft.next_node, (parent.number,), operators, tuple(draft.zeroed))
