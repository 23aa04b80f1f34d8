"""Topologies, weights and a strategy's state in the store.

The first two are blobs of MessagePack, a quarter of their size as hexfloat text. A state is JSON,
with the digest of a blob wherever it has weights.
"""

from array import array
from collections.abc import Callable
from typing import Any

import msgspec
import numpy as np
from sqlalchemy import Connection, select

from exact_boinc.store import blobs
from exact_boinc.store.tables import damaged, studies
from exact_core.genome.graph import Genome
from exact_core.genome.weights import Norm, Weights


class _PackedWeights(msgspec.Struct, omit_defaults=True):
    """Filters are little-endian single-precision values, or their upper halves if `is_bfloat16`."""

    filters: dict[int, bytes]
    norms: dict[int, Norm]
    is_bfloat16: bool = False


def put_topology(connection: Connection, genome: Genome) -> str:
    return blobs.put(connection, msgspec.msgpack.encode(genome.as_stored()))


def load_topology(connection: Connection, digest: str) -> Genome:
    return msgspec.msgpack.decode(blobs.get(connection, digest), type=Genome)


def put_weights(connection: Connection, weights: Weights) -> str:
    halves = {edge: np.frombuffer(values, "<u2") for edge, values in weights.filters.items()}
    is_bfloat16 = not any(it[::2].any() for it in halves.values())
    filters = {edge: (it[1::2] if is_bfloat16 else it).tobytes() for edge, it in halves.items()}
    packed = msgspec.msgpack.encode(_PackedWeights(filters, weights.norms, is_bfloat16))
    return blobs.put(connection, packed, compress=False)  # Trained values hardly shrink.


def load_weights(connection: Connection, digest: str | None) -> Weights:
    if digest is None:
        return Weights()
    packed = msgspec.msgpack.decode(blobs.get(connection, digest), type=_PackedWeights)
    widened = _from_bfloat16 if packed.is_bfloat16 else bytes
    filters = {edge: array("f", widened(values)) for edge, values in packed.filters.items()}
    return Weights(filters, packed.norms)


def _from_bfloat16(values: bytes) -> bytes:
    return bytes(np.frombuffer(values, "<u2").astype("<u4") << 16)


def put_state(connection: Connection, search_id: int, state: object) -> None:
    replaced = state_blobs(connection, search_id, type(state))
    text = msgspec.json.encode(state, enc_hook=lambda weights: put_weights(connection, weights))
    connection.execute(studies.update().filter_by(id=search_id), {"strategy_state": text.decode()})
    for digest in replaced:
        blobs.release(connection, digest)


def load_state(connection: Connection, search_id: int, state_type: type) -> Any:
    return _decoded(connection, search_id, state_type, lambda it: load_weights(connection, it))


def state_blobs(connection: Connection, search_id: int, state_type: type) -> list[str]:
    digests = []

    def note(digest: str) -> Weights:
        digests.append(digest)
        return Weights()

    _decoded(connection, search_id, state_type, note)
    return digests


def _decoded(
    connection: Connection, search_id: int, state_type: type, load: Callable[[str], Weights]
) -> Any:
    text = connection.scalar(select(studies.c.strategy_state).filter_by(id=search_id))
    try:
        return msgspec.json.decode(text or "{}", type=state_type, dec_hook=lambda _, it: load(it))
    except msgspec.DecodeError as error:
        raise damaged(error) from None
