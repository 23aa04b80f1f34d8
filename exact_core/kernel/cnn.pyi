from array import array
from collections.abc import Sequence

from exact_core.data.examples import ChannelScale
from exact_core.genome.graph import Genome
from exact_core.kernel.rng import Stream

GROUP_IMAGES: int

class Network:
    @property
    def parameters(self) -> array[float]: ...
    @property
    def gradients(self) -> array[float]: ...
    @property
    def statistics(self) -> array[float]: ...
    def __init__(
        self,
        genome: Genome,
        scales: Sequence[ChannelScale],
        batch_size: int,
        input_dropout: float,
        hidden_dropout: float,
    ) -> None: ...
    def backpropagate(
        self,
        pixels: bytes | memoryview,
        labels: array[int],
        examples: array[int],
        noise: Stream,
        shift: int,
        alpha: float,
        flip: bool = False,
    ) -> tuple[float, int]: ...
    def score(
        self, pixels: bytes | memoryview, labels: array[int], start: int, stop: int
    ) -> tuple[float, int]: ...
    def probabilities(self, pixels: bytes | memoryview) -> array[float]: ...
    def nesterov_step(
        self, velocities: array[float], rate: float, momentum: float, decay: float
    ) -> None: ...

def multiply_add_burst(rounds: int) -> float: ...
