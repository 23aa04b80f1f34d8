"""A device's compiled kernels, and how their work is cut into work-groups. That decides no bit."""

import time
from array import array
from collections.abc import Sequence
from functools import cache
from importlib.resources import files
from itertools import chain
from typing import NamedTuple

from exact_core.errors import DeviceError
from exact_core.kernel.layer_plan import pieces
from exact_core.kernel.opencl.driver import Argument, Buffer, Device, Launch
from exact_core.kernel.opencl.tables import Product, declarations

_SOURCES = (
    *("opencl/layers.cl", "c/layers/transforms.h", "opencl/input.cl", "opencl/norm.cl"),
    *("opencl/windows.cl", "opencl/winograd.cl", "opencl/loss.cl", "opencl/update.cl"),
)
_USUAL_GROUP = 128


class Tile(NamedTuple):
    """A work-group of `down` by `across` items, each of which makes `rows` by `columns` entries."""

    down: int
    across: int
    rows: int
    columns: int

    def count_in(self, product: Product) -> int:
        high, wide = self.down * self.rows, self.across * self.columns
        return pieces(product.rows, high) * pieces(product.columns, wide)

    def source(self) -> str:
        sizes = "".join(f"#define {name.upper()} {size}\n" for name, size in self._asdict().items())
        return sizes + source("opencl/product.cl")


TILES = Tile(8, 8, 2, 2), Tile(16, 8, 4, 4), Tile(16, 16, 4, 4), Tile(16, 16, 8, 4)


def source(*names: str) -> str:
    """Returns a whole program: of these files, or else of every kernel but the product."""
    dialect, *rest = (
        files("exact_core.kernel").joinpath(name).read_text("utf-8")
        for name in ("opencl/dialect.cl", *(names or _SOURCES))
    )
    return "\n".join([dialect, declarations(), *rest])


_built = cache(Device.build)


class Kernels:
    def __init__(
        self, device: Device, group: int = _USUAL_GROUP, tiles: Sequence[Tile] = TILES
    ) -> None:
        self.device, self._group = device, min(group, device.largest_group)
        self.tiles = [it for it in tiles if it.down * it.across <= device.largest_group]
        if not self.tiles:
            raise DeviceError("its work-groups are too small")
        self._program = _built(device, source())
        self._products = {tile: _built(device, tile.source()) for tile in self.tiles}
        self._fastest: dict[tuple[int, Product], Tile] = {}

    def each(self, name: str, count: int, *arguments: Argument) -> Launch:
        """Returns a kernel with a work-item for each of `count` things."""
        shape = pieces(count, self._group), self._group
        return Launch(self.device, self._program, name, shape, count, *arguments)

    def multiply(
        self, products: Sequence[Product], left: Buffer, right: Buffer, out: Buffer
    ) -> Launch:
        """Returns the products in the tiles that are fastest. Timing those overwrites `out`."""
        table = self.device.holding(array("i", chain.from_iterable(products)))

        def in_tiles(tile: Tile) -> Launch:
            each = max(map(tile.count_in, products))
            shape = each * len(products), tile.down * tile.across
            arguments = each, table, left, right, out
            return Launch(self.device, self._products[tile], "multiply", shape, *arguments)

        if len(self.tiles) == 1:
            return in_tiles(*self.tiles)
        if (kind := (len(products), products[0])) not in self._fastest:
            self._fastest[kind] = min(self.tiles, key=lambda tile: self._seconds(in_tiles(tile)))
        return in_tiles(self._fastest[kind])

    def _seconds(self, launch: Launch) -> float:
        launch()  # A driver may compile at the first launch.
        self.device.finish()
        started = time.perf_counter()
        launch()
        self.device.finish()
        return time.perf_counter() - started
