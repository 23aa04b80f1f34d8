"""A search's data set in the store, so that nothing later needs the user's files."""

import json
import math
from dataclasses import replace

import msgspec
import numpy as np
from sqlalchemy import Connection

from exact_boinc.store import blobs
from exact_core.data.dataset import Pixels
from exact_core.data.examples import Examples, Looks, PreparedData
from exact_core.data.identity import Identity
from exact_core.data.memory import UNKNOWN, Memory, Role, Trace
from exact_core.data.prints import image_prints
from exact_core.formats.pack import read_pack, write_pack
from exact_core.genome.genes import Shape
from exact_core.search.problem import DataSummary, Part


class StoredData(DataSummary, frozen=True, kw_only=True):
    """A summary with the blobs of the data. The pack's `digest` names its blob too.

    `provenance` is the blob of the images' names and groups, and `memory` that of what its models
    have seen. `source_digest` is the one that `exact data inspect` shows.
    """

    test_digest: str
    test_images: int
    hidden_digest: str | None = None
    provenance: str | None = None
    memory: str | None = None
    source_digest: str = ""
    groups: int = 0
    looks: Looks | None = None


class _Memories(msgspec.Struct):
    """As in `PreparedData`."""

    memory: Memory
    test_traces: tuple[Trace, ...]
    inherited: Memory


def put_data(connection: Connection, data: PreparedData, hidden_share: float) -> StoredData:
    validation, hidden = data.pack.validation, None
    if count := math.floor(hidden_share * len(validation)):
        rows, count = _hidden_first(validation, data.pack.shape, count)
        hidden, validation = validation.picked(rows[:count]), validation.picked(rows[count:])
    pack = write_pack(replace(data.pack, validation=validation))
    training = data.pack.training
    parts = {"training": training, "validation": validation, "hidden": hidden, "test": data.test}
    provenance = {
        name: (list(it.names), list(it.groups), list(it.group_names))
        for name, it in parts.items()
        if it
    }
    are_grouped = any(it.has_own_groups for it in parts.values() if it)
    memory = msgspec.msgpack.encode(_Memories(data.memory, data.test_traces, data.inherited))
    return StoredData(
        digest=blobs.put(connection, pack),
        pack_bytes=len(pack),
        test_digest=_put_examples(connection, data.test),
        hidden_digest=_put_examples(connection, hidden) if hidden else None,
        shape=data.pack.shape,
        labels=data.labels,
        scales=data.pack.scales,
        preprocessing=data.preprocessing,
        training_images=len(data.pack.training),
        validation_images=len(validation),
        test_images=len(data.test),
        hidden_images=count,
        provenance=blobs.put(connection, json.dumps(provenance).encode()),
        memory=None if data.memory == UNKNOWN else blobs.put(connection, memory),
        source_digest=data.digest,
        groups=len({group for it in parts.values() if it and are_grouped for group in it.groups}),
        judge_groups=len(set((hidden or validation).groups)),
        objective=data.pack.objective,
        looks=data.looks,
    )


def _hidden_first(validation: Examples, shape: Shape, wanted: int) -> tuple[list[int], int]:
    """Returns the rows in an order that their content gives, and how many to hide.

    That is about `wanted`, in whole groups if there are several.
    """
    prints = image_prints(_pixels(validation, shape))
    groups = np.unique(validation.groups or prints, return_inverse=True)[1]
    keys = np.full(groups.max() + 1, prints.max())
    np.minimum.at(keys, groups, prints)
    order = np.lexsort((groups, keys[groups]))
    borders = np.flatnonzero(np.diff(groups[order])) + 1
    count = borders[np.abs(borders - wanted).argmin()] if len(borders) else wanted
    return order.tolist(), int(count)


def get_memory(
    connection: Connection, data: StoredData, before: Memory, *, with_test: bool
) -> Memory:
    """Returns what a model of this data has seen.

    Earlier releases stored no memory, so there it is that of the stored images and of `before`.
    """
    if data.memory:
        stored = _memories(connection, data.memory)
        more = stored.test_traces if with_test else ()
        return Memory(stored.memory.traces + more, stored.memory.is_whole)
    parts: list[Part] = ["training", "validation", "hidden"]
    for part in [*parts, "test"] if with_test else parts:
        if examples := get_examples(connection, data, part):
            role: Role = "validation" if part in ("validation", "hidden") else "training"
            identity = Identity(_pixels(examples, data.shape))
            before = identity.added_to(before, role, np.arange(len(examples)))
    return before


def get_inherited(connection: Connection, data: StoredData, before: Memory) -> Memory:
    """Returns the memory of those images that the search's start had seen, or else `before`."""
    return _memories(connection, data.memory).inherited if data.memory else before


def _memories(connection: Connection, digest: str) -> _Memories:
    return msgspec.msgpack.decode(blobs.get(connection, digest), type=_Memories)


def _pixels(examples: Examples, shape: Shape) -> Pixels:
    return np.frombuffer(examples.pixels, np.uint8).reshape(-1, *shape)


def get_examples(connection: Connection, data: StoredData, part: Part) -> Examples:
    """Returns a part. The training and validation images are views of the whole pack."""
    examples: Examples
    if part in ("training", "validation"):
        examples = getattr(read_pack(blobs.get(connection, data.digest)), part)
    else:
        digest, count = data.test_digest, data.test_images
        if part == "hidden":
            digest, count = data.hidden_digest or "", data.hidden_images
        content = blobs.get(connection, digest) if digest else b""
        examples = Examples.decoded(memoryview(content), count, data.objective)
    provenance = json.loads(blobs.get(connection, data.provenance)) if data.provenance else {}
    # Earlier releases stored no names of groups.
    known = zip(("names", "groups", "group_names"), provenance.get(part, ()), strict=False)
    return replace(examples, **dict(known))


def _put_examples(connection: Connection, examples: Examples) -> str:
    return blobs.put(connection, b"".join(examples.encoded()))
