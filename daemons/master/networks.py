"""Topologies and weights as blobs, in MessagePack: a quarter of their size as hexfloat text."""

from array import array
from functools import lru_cache

import msgspec
from sqlalchemy import Connection

from daemons.store import blobs
from daemons.store.database import Store
from exact_core.genome.graph import Genome
from exact_core.genome.weights import Norm, Weights


class _PackedWeights(msgspec.Struct):
    """Filters are little-endian single-precision values."""

    filters: dict[int, bytes]
    norms: dict[int, Norm]


def put_topology(connection: Connection, genome: Genome) -> str:
    return blobs.put(connection, msgspec.msgpack.encode(genome))


def put_weights(connection: Connection, weights: Weights) -> str:
    filters = {edge: values.tobytes() for edge, values in weights.filters.items()}
    packed = msgspec.msgpack.encode(_PackedWeights(filters, weights.norms))
    return blobs.put(connection, packed, compress=False)  # Trained values hardly shrink.


# A blob never changes, so these caches, sized for the paper's population, cannot go stale.
@lru_cache(maxsize=64)
def get_topology(store: Store, digest: str) -> Genome:
    return msgspec.msgpack.decode(_content(store, digest), type=Genome)


@lru_cache(maxsize=64)
def get_weights(store: Store, digest: str) -> Weights:
    packed = msgspec.msgpack.decode(_content(store, digest), type=_PackedWeights)
    filters = {edge: array("f", values) for edge, values in packed.filters.items()}
    return Weights(filters, packed.norms)


def _content(store: Store, digest: str) -> bytes:
    return store.read(lambda connection: blobs.get(connection, digest))
