"""A site's noise, and what each noisy answer costs.

All answers are Gaussian mechanisms. One whose noise is s times what a patient changes costs
1 / s^2, and costs add up exactly, however each query was chosen (Dong, Roth and Su, 2022).
"""

from __future__ import annotations

import hashlib
import math
import struct
from array import array
from collections.abc import Iterator
from itertools import count, islice
from typing import Annotated

from msgspec import Meta, Struct

from exact_core.kernel.elementary import log

_Factor = Annotated[float, Meta(ge=1e-3, le=1e9)]
_PAIRS_AT_ONCE = 256


class Noise(Struct, frozen=True, array_like=True, forbid_unknown_fields=True):
    """The Gaussian mechanism's parameters.

    Each step adds noise of `multiplier` times `clip` to the sum of the patients' clipped gradients.

    The number of patients gets noise of `count_deviation`, which is the same in every round.
    """

    clip: _Factor
    multiplier: _Factor
    count_deviation: _Factor

    def as_floats(self) -> tuple[float, ...]:
        return float(self.clip), float(self.multiplier), float(self.count_deviation)

    @property
    def count_cost(self) -> float:
        return 1 / (self.count_deviation * self.count_deviation)

    def steps_cost(self, steps: int) -> float:
        return steps / (self.multiplier * self.multiplier)


class Queries:
    """The names of a job's two queries of a silo file. A repeated query gets the same noise."""

    def __init__(self, noise: Noise, job_digest: str, data_digest: str, counted_in: str) -> None:
        self.count = _name("count", counted_in, noise.count_deviation.hex())
        self.steps = _name("steps", data_digest, job_digest)


def normals(secret: str, query: str, step: int, length: int) -> array[float]:
    """Return normal noise from SHAKE-256, since the kernel's own generator gives its key away."""
    return array("f", islice(_polar(f"{secret} {query} {step}"), length))


def _name(*parts: str) -> str:
    return hashlib.sha256(" ".join(parts).encode()).hexdigest()


def _polar(key: str) -> Iterator[float]:
    for block in count():
        bits = hashlib.shake_256(f"{key} {block}".encode()).digest(16 * _PAIRS_AT_ONCE)
        for first, second in struct.iter_unpack("<qq", bits):
            x, y = math.ldexp(first, -63), math.ldexp(second, -63)
            if 0 < (radius := x * x + y * y) < 1:
                factor = math.sqrt(-2 * log(radius) / radius)
                yield from (x * factor, y * factor)
