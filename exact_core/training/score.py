"""How well a network does on some examples."""

from typing import Annotated

from msgspec import Meta, Struct

from exact_core.limits import MAX_EXAMPLES

Count = Annotated[int, Meta(ge=0, le=MAX_EXAMPLES)]


class Score(Struct, frozen=True, array_like=True, forbid_unknown_fields=True):
    """`error` is the paper's measure: cross entropy summed over the examples."""

    error: Annotated[float, Meta(ge=0)] = 0.0
    correct: Count = 0
    examples: Count = 0

    @property
    def loss(self) -> float:
        return self.error / max(self.examples, 1)

    @property
    def accuracy(self) -> float:
        return self.correct / max(self.examples, 1)

    def __add__(self, other: "Score") -> "Score":
        return Score(
            self.error + other.error, self.correct + other.correct, self.examples + other.examples
        )
