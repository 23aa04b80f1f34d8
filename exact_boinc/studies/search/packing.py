"""Topologies and weights as blobs in MessagePack, a quarter of their size as hexfloat text."""

from array import array

import msgspec
from sqlalchemy import Connection

from exact_boinc.store import blobs
from exact_core.genome.graph import Genome
from exact_core.genome.weights import Norm, Weights


class _PackedWeights(msgspec.Struct):
    """Filters are little-endian single-precision values."""

    filters: dict[int, bytes]
    norms: dict[int, Norm]


def put_topology(connection: Connection, genome: Genome) -> str:
    return blobs.put(connection, msgspec.msgpack.encode(genome.as_stored()))


def load_topology(connection: Connection, digest: str) -> Genome:
    return msgspec.msgpack.decode(blobs.get(connection, digest), type=Genome)


def put_weights(connection: Connection, weights: Weights) -> str:
    filters = {edge: values.tobytes() for edge, values in weights.filters.items()}
    packed = msgspec.msgpack.encode(_PackedWeights(filters, weights.norms))
    return blobs.put(connection, packed, compress=False)  # Trained values hardly shrink.


def load_weights(connection: Connection, digest: str) -> Weights:
    packed = msgspec.msgpack.decode(blobs.get(connection, digest), type=_PackedWeights)
    filters = {edge: array("f", values) for edge, values in packed.filters.items()}
    return Weights(filters, packed.norms)
