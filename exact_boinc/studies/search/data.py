"""A search's data set in the store, so that nothing later needs the user's files."""

import math
import struct
from array import array
from dataclasses import replace

from msgspec import Struct
from sqlalchemy import Connection

from exact_boinc.store import blobs
from exact_core.data.examples import ChannelScale, Examples, PreparedData
from exact_core.data.preprocessing import Preprocessing
from exact_core.evolution.sizing import DataSize
from exact_core.formats.pack import write_pack
from exact_core.genome.genes import Shape
from exact_core.kernel.rng import Stream
from exact_core.training.cost import PackSize


class StoredData(Struct, frozen=True, kw_only=True):
    """`digest` names the pack, both in jobs and among the blobs.

    `validation_images` are the pack's. If there are `hidden_images` too, those decide instead.
    """

    digest: str
    pack_bytes: int
    test_digest: str
    shape: Shape
    labels: tuple[str, ...]
    scales: tuple[ChannelScale, ...]
    preprocessing: Preprocessing
    training_images: int
    validation_images: int
    test_images: int
    hidden_digest: str | None = None
    hidden_images: int = 0

    @property
    def selection_images(self) -> int:
        return self.hidden_images or self.validation_images

    @property
    def classes(self) -> int:
        return len(self.labels)

    @property
    def pack_size(self) -> PackSize:
        return PackSize(self.pack_bytes, self.training_images, self.validation_images)

    @property
    def size(self) -> DataSize:
        return DataSize(self.shape, self.classes, self.training_images)


def put_data(connection: Connection, data: PreparedData, hidden_share: float) -> StoredData:
    validation, hidden = data.pack.validation, None
    if count := math.floor(hidden_share * len(validation)):
        rows = Stream(0, "hidden images").permutation(len(validation))
        hidden, validation = validation.picked(rows[:count]), validation.picked(rows[count:])
    pack = write_pack(replace(data.pack, validation=validation))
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
    )


def get_examples(connection: Connection, digest: str, count: int) -> Examples:
    content = blobs.get(connection, digest)
    labels = array("H", struct.unpack_from(f"<{count}H", content))
    return Examples(memoryview(content)[2 * count :], labels)


def _put_examples(connection: Connection, examples: Examples) -> str:
    labels = struct.pack(f"<{len(examples)}H", *examples.labels)
    return blobs.put(connection, labels + examples.pixels)
