"""The steady-state population: who gets in, and who has to leave."""

import hashlib
import math
from collections.abc import Iterable
from typing import NamedTuple

import msgspec

from exact_core.genome.graph import Genome
from exact_core.genome.recipe import Hyperparameters
from exact_core.kernel.rng import Stream

UNEVALUATED = math.inf
SUCCESSOR_SLACK = 2


class Member(NamedTuple):
    """Lower fitness is better, and of equals the older. A placeholder's is `UNEVALUATED`."""

    fitness: float
    number: int
    signature: str
    hyperparameters: Hyperparameters


class Admission(NamedTuple):
    inserted: bool
    evicted: Member | None = None


class Candidate(NamedTuple):
    macs: int
    accuracy: float
    number: int


def front(points: Iterable[Candidate]) -> list[int]:
    """The numbers of those that beat all that cost as much or less, the cheapest first."""
    found, highest = [], -math.inf
    # Of equals the newest, which has usually trained longest.
    for point in sorted(points, key=lambda it: (it.macs, -it.accuracy, -it.number)):
        if point.accuracy > highest:
            found.append(point.number)
            highest = point.accuracy
    return found


def signature(genome: Genome) -> str:
    """Equal for duplicates: the same enabled edges, with the same kinds, shapes and directions."""
    node = genome.node
    if genome.has_layers:
        return hashlib.sha256(msgspec.json.encode(genome.as_stored())).hexdigest()
    edges = [
        (
            edge.id,
            node[edge.source].height - node[edge.target].height,
            node[edge.source].width - node[edge.target].width,
            *(["pools"] if edge.pools else []),
        )
        for edge in genome.edges
        if edge.enabled
    ]
    return hashlib.sha256(msgspec.json.encode(edges)).hexdigest()


class Population:
    def __init__(self, members: Iterable[Member], size: int) -> None:
        self.members = sorted(members)
        self.size = size

    @property
    def is_full(self) -> bool:
        return len(self.members) >= self.size

    @property
    def evaluated(self) -> list[Member]:
        return [member for member in self.members if member.fitness != UNEVALUATED]

    def admission(
        self, candidate: Member, *, successor_of: int | None = None, noise: float = 0.0
    ) -> Admission:
        """A candidate must strictly beat its duplicate or, if there is no room, the worst member.

        Its own placeholder makes way in any case, and does not count as evicted. A copy that has
        trained on from a member is its successor, and takes its place unless it is far worse,
        beyond the `noise` of the fitness.
        """
        others = [member for member in self.members if member.number != candidate.number]
        rival = next((member for member in others if member.signature == candidate.signature), None)
        # While the rate is high the loss wanders, and a line of descent must not wait for luck.
        if rival and rival.number == successor_of:
            rival_fitness = SUCCESSOR_SLACK * rival.fitness + noise
            return (
                Admission(True, rival) if candidate.fitness <= rival_fitness else Admission(False)
            )
        if rival is None and len(others) < self.size:
            return Admission(True)
        rival = rival or others[-1]
        return Admission(True, rival) if candidate.fitness < rival.fitness else Admission(False)

    def making_room(self, candidate: Member) -> Member | None:
        """Who leaves for one that must get in: its duplicate or, without room, the worst."""
        return self.admission(candidate._replace(fitness=-math.inf)).evicted

    def draw(self, stream: Stream, tournament: int, *, besides: Member | None = None) -> Member:
        """The fittest of `tournament` uniform draws."""
        members = [member for member in self.members if member != besides]
        return min(stream.choice(members) for _ in range(tournament))
