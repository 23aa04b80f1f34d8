"""The steady-state population: who gets in, and who has to leave."""

import hashlib
import math
from collections.abc import Iterable
from typing import NamedTuple

import msgspec

from exact_core.genome.graph import Genome
from exact_core.genome.recipe import Hyperparameters

UNEVALUATED = math.inf


class Member(NamedTuple):
    """Members sort by fitness, the lowest first, and then by age. A placeholder comes last."""

    fitness: float
    number: int
    signature: str
    hyperparameters: Hyperparameters


class Admission(NamedTuple):
    inserted: bool
    evicted: Member | None = None


class Candidate(NamedTuple):
    macs: int
    merit: float
    number: int


def front(points: Iterable[Candidate]) -> list[int]:
    """Returns the numbers on the Pareto front of cost and merit, the cheapest first."""
    found, highest = [], -math.inf
    # Of equals the newest, which has usually trained longest.
    for point in sorted(points, key=lambda it: (it.macs, -it.merit, -it.number)):
        if point.merit > highest:
            found.append(point.number)
            highest = point.merit
    return found


def signature(genome: Genome) -> str:
    """Returns a digest that duplicates share: those whose enabled edges have the same shapes."""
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

    def without(self, number: int | None) -> "Population":
        return Population((it for it in self.members if it.number != number), self.size)

    def admission(self, candidate: Member) -> Admission:
        """Admits a candidate if it strictly beats its duplicate or, without room, the worst member.

        Its own placeholder makes way in any case, and does not count as evicted.
        """
        others = [member for member in self.members if member.number != candidate.number]
        rival = next((member for member in others if member.signature == candidate.signature), None)
        if rival is None and len(others) < self.size:
            return Admission(True)
        rival = rival or others[-1]
        return Admission(True, rival) if candidate.fitness < rival.fitness else Admission(False)

    def making_room(self, candidate: Member) -> Member | None:
        """Returns who leaves for one that must get in: its duplicate, the worst, or nobody."""
        return self.admission(candidate._replace(fitness=-math.inf)).evicted
