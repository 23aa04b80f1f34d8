"""Mutations and crossover of a chain of layers.

They change the structure alone. `morphism` then fits the parent's weights to it.
"""

from exact_core.genome.chain import Chain, Layer, whole_vectors
from exact_core.genome.graph import Genome
from exact_core.kernel.rng import Stream

_STEP_SHARE = 0.25
# Or a long search would grow exponentially.
_LONGEST_STEP = 32


class ChainDraft:
    """A child while its mutations are applied. A new layer takes the search's next number."""

    def __init__(self, parent: Genome, next_node: int) -> None:
        self._parent = Chain.of(parent)
        self.layers = list(self._parent.layers)
        self.next_node = next_node

    def insert(self, place: int, *, skip: bool = False) -> None:
        """Adds a layer like the one before `place`."""
        self.layers.insert(place, Layer(self.next_node, self.layers[place - 1].maps, skip=skip))
        self.next_node += 1

    def is_skipped(self, place: int) -> bool:
        return any(layer.skip for layer in self.layers[place + 1 : place + 2])

    def gaps(self) -> list[int]:
        """Where a layer may be put in: after any other, but not under a skip."""
        return [place + 1 for place in range(len(self.layers)) if not self.is_skipped(place)]

    def free_widths(self) -> list[int]:
        """The layers that choose their number of maps; one with a skip follows its source."""
        return [place for place, layer in enumerate(self.layers) if not layer.skip]

    def resize(self, place: int, maps: int) -> bool:
        before = self.layers[place]
        self.layers[place] = before._replace(maps=maps)
        return maps != before.maps

    def genome(self) -> Genome:
        for place, layer in enumerate(self.layers):
            if layer.skip:
                self.resize(place, self.layers[place - 2].maps)
        return self._parent._replace(layers=tuple(self.layers)).genome()


def widen(draft: ChainDraft, stream: Stream) -> bool:
    place = stream.choice(draft.free_widths())
    return draft.resize(place, stepped(draft.layers[place].maps, 1))


def prune(draft: ChainDraft, stream: Stream) -> bool:
    place = stream.choice(draft.free_widths())
    return draft.resize(place, stepped(draft.layers[place].maps, -1))


def deepen(draft: ChainDraft, stream: Stream) -> bool:
    draft.insert(stream.choice(draft.gaps()))
    return True


def add_skip(draft: ChainDraft, stream: Stream) -> bool:
    """Adds two layers with a skip around them: a residual block."""
    place = stream.choice(draft.gaps())
    draft.insert(place)
    draft.insert(place + 1, skip=True)
    return True


def move_downsampling(draft: ChainDraft, stream: Stream) -> bool:
    """Hands a layer's pooling to the next layer or to the one before."""
    layers = draft.layers
    moves = [
        (here, there)
        for here, layer in enumerate(layers)
        for there in (here - 1, here + 1)
        if layer.halved and 0 <= there < len(layers)
        if not (layers[there].downsamples or layers[there].skip or draft.is_skipped(there))
    ]
    if not moves:
        return False
    here, there = stream.choice(moves)
    layers[here] = layers[here]._replace(halved=False)
    layers[there] = layers[there]._replace(halved=True)
    return True


def cross(draft: ChainDraft, other: Genome, stream: Stream) -> None:
    """Takes up the other parent's genes, matched by innovation number, each with an even chance.

    A gene is the width of a layer that both have, or the run of layers that only the other has
    after it.
    """
    own = {layer.id for layer in draft.layers}
    runs: list[list[Layer]] = []
    for layer in Chain.of(other).layers:
        if layer.id in own:
            runs.append([layer])
        elif runs:
            runs[-1].append(layer)
    for shared, *added in runs:
        place = [layer.id for layer in draft.layers].index(shared.id)
        if stream.below(2):
            draft.resize(place, shared.maps)
        if added and not draft.is_skipped(place) and stream.below(2):
            maps = draft.layers[place].maps
            draft.layers[place + 1 : place + 1] = (Layer(it.id, maps, skip=it.skip) for it in added)


def stepped(maps: int, direction: int) -> int:
    """About a quarter more or fewer, in whole vectors; one map stays one."""
    step = min(maps * _STEP_SHARE, _LONGEST_STEP)
    while (found := whole_vectors(maps + direction * step)) == maps and step < maps:
        step *= 2
    return found
