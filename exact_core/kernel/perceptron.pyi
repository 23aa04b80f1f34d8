from array import array
from collections.abc import Sequence

from exact_core.genome.objective import Objective
from exact_core.kernel.rng import Stream

MAX_HIDDEN_LAYERS: int

class Perceptron:
    def __init__(
        self,
        widths: Sequence[int],
        centres: array[float],
        factors: array[float],
        *,
        rectified: bool,
        batch_size: int,
        objective: Objective = ...,
    ) -> None: ...
    @property
    def parameter_count(self) -> int: ...
    def gradient(
        self,
        parameters: array[float],
        values: array[int] | array[float],
        labels: array[int],
        draws: Stream,
        gradients: array[float],
        targets: array[float] | None = None,
    ) -> float: ...
    def clipped_sum(
        self,
        parameters: array[float],
        values: array[int] | array[float],
        labels: array[int],
        bound: float,
        sums: array[float],
        targets: array[float] | None = None,
    ) -> None: ...
    def probabilities(
        self, parameters: array[float], values: array[int] | array[float]
    ) -> array[float]: ...
    def classify(
        self,
        parameters: array[float],
        values: array[int] | array[float],
        labels: array[int],
        targets: array[float] | None = None,
    ) -> tuple[float, array[int]]: ...
