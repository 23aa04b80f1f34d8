"""A search's data set in the store, so that nothing later needs the user's files."""

import struct
from array import array

from msgspec import Struct
from sqlalchemy import Connection

from exact_boinc.store import blobs
from exact_core.data.examples import ChannelScale, Examples, PreparedData
from exact_core.data.preprocessing import Preprocessing
from exact_core.evolution.sizing import DataSize
from exact_core.formats.pack import write_pack
from exact_core.genome.genes import Shape


class StoredData(Struct, frozen=True, kw_only=True):
    """`digest` names the pack, both in jobs and among the blobs."""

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

    @property
    def classes(self) -> int:
        return len(self.labels)

    @property
    def size(self) -> DataSize:
        return DataSize(self.shape, self.classes, self.training_images)


def put_data(connection: Connection, data: PreparedData) -> StoredData:
    pack = write_pack(data.pack)
    test = struct.pack(f"<{len(data.test)}H", *data.test.labels) + data.test.pixels
    return StoredData(
        digest=blobs.put(connection, pack),
        pack_bytes=len(pack),
        test_digest=blobs.put(connection, test),
        shape=data.pack.shape,
        labels=data.labels,
        scales=data.pack.scales,
        preprocessing=data.preprocessing,
        training_images=len(data.pack.training),
        validation_images=len(data.pack.validation),
        test_images=len(data.test),
    )


def get_test_images(connection: Connection, data: StoredData) -> Examples:
    content = blobs.get(connection, data.test_digest)
    labels = array("H", struct.unpack_from(f"<{data.test_images}H", content))
    return Examples(memoryview(content)[2 * len(labels) :], labels)
