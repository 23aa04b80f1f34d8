"""Making the next genome of a search from its population."""

from collections.abc import Callable
from dataclasses import dataclass

from exact_core.errors import GenomeError
from exact_core.evolution.crossover import crossover
from exact_core.evolution.draft import Draft
from exact_core.evolution.mutation import mutate
from exact_core.evolution.population import Population
from exact_core.evolution.settings import Settings
from exact_core.genome.graph import Genome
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


def breed(
    population: Population,
    topology: Callable[[int], Genome],
    next_node: int,
    stream: Stream,
    settings: Settings,
) -> Child:
    """A trainable child. If none turns up, as at the size limits, it is a member's copy."""
    for _ in range(_ATTEMPTS):
        child = _attempt(population, topology, next_node, stream, settings)
        try:
            check_trainable(child.genome, settings)
        except GenomeError:
            continue
        return child
    parent = population.draw(stream, settings.population.tournament).number
    return Child(topology(parent), next_node, (parent,))


def check_trainable(genome: Genome, settings: Settings) -> None:
    """Raises `GenomeError` unless a worker would accept it at any batch size of the search."""
    genome.check()
    if genome.cost.weights > settings.max_weights:
        raise GenomeError(
            f"the network has {genome.cost.weights:,} weights; "
            f"the limit is {settings.max_weights:,}"
        )
    simplex = settings.simplex
    batch_size = settings.hyperparameters.batch_size
    if simplex.enabled:
        batch_size = max(*simplex.initial.batch_size, *simplex.relaxed.batch_size)
    check_memory(genome, batch_size)


def _attempt(
    population: Population,
    topology: Callable[[int], Genome],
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
            topology(fitter.number), topology(other.number), stream, settings.crossover
        )
        return Child(genome, next_node, (fitter.number, other.number), ("crossover",))
    draft = Draft(topology(parent.number), next_node)
    operators = mutate(draft, stream, settings.mutation)
    return Child(draft.genome(), draft.next_node, (parent.number,), operators, tuple(draft.zeroed))
