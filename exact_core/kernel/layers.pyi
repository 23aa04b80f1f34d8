from array import array
from collections.abc import Sequence

from exact_core.genome.objective import Objective
from exact_core.kernel.layer_spec import Architecture, Augmentation, Layer, Step
from exact_core.kernel.rng import Stream

class LayerNetwork:
    """The buffers, threads and passes of arithmetic version 2, for one caller at a time.

    Pixels are bytes, [image][channel][y][x], and examples `array("I")`. Truths are classes,
    as `array("H")`, or else targets, as `array("d")` of [example][output] with NaN for a gap.
    No result depends on `threads` or on the code path. Training has diverged once a loss or
    an array is not finite. A max pool can hide NaN from the loss, so check arrays before writing.
    Ask for an array anew after any other call: `DeviceNetwork` keeps the numbers elsewhere.
    """

    @property
    def parameters(self) -> array[float]:
        """The parameters, laid out as `Architecture` says and zero at first. Write in place."""
    @property
    def gradients(self) -> array[float]:
        """The gradients, laid out like `parameters`."""
    @property
    def statistics(self) -> array[float]:
        """Batch norm's running means and variances, all zero at first. Write to it in place."""
    @property
    def velocities(self) -> array[float]:
        """The optimizer's whole state, laid out like `parameters` and zero at first."""
    def is_finite(self) -> bool:
        """Says whether all parameters and statistics are."""
    def __init__(
        self,
        architecture: Architecture,
        scales: Sequence[tuple[float, float]],
        batch_size: int,
        threads: int = 1,
        objective: Objective = ...,
    ) -> None:
        """Allocates the buffers and starts the threads.

        `scales` has each channel's mean and deviation, on a scale where a full byte is 1.
        """
    def backpropagate(
        self,
        pixels: bytes | memoryview,
        truths: array[int] | array[float],
        examples: array[int],
        noise: Stream,
        augmentation: Augmentation,
        smoothing: float,
        alpha: float,
    ) -> tuple[float, int]:
        """Sets `gradients`, and moves `statistics` the share `alpha` of the way to the batch's.

        Returns the summed loss, with label smoothing, and the count correct. The gradient is that
        of the summed loss over `batch_size`, so a short batch takes a short step.
        """
    def calibrate(self, pixels: bytes | memoryview, examples: array[int], alpha: float) -> None:
        """Moves `statistics` alone, by a forward pass over one batch without augmentation."""
    def score(
        self,
        pixels: bytes | memoryview,
        truths: array[int] | array[float],
        start: int,
        stop: int,
        mirrored: bool = False,
    ) -> tuple[float, int]:
        """The summed loss and the count correct on examples `start` to `stop`.

        With `mirrored`, each image's logits are the mean of its own and its mirror image's.
        """
    def probabilities(self, pixels: bytes | memoryview, mirrored: bool = False) -> array[float]:
        """Returns probabilities, or a regression's numbers, as a flat array of [image][output].

        An image's own do not depend on the others or on `batch_size`.
        """
    def update(self, step: Step) -> None:
        """Moves `velocities` and `parameters` along `gradients`."""

def placements(
    shape: Layer,
    images: int,
    mirrored: bool = False,
    noise: Stream | None = None,
    augmentation: Augmentation | None = None,
) -> bytearray:
    """Returns c/layers.h's `placement` for each image of a batch that is stored end to end."""

def memory_needed(architecture: Architecture, batch_size: int, threads: int = 1) -> int:
    """The bytes that such a `LayerNetwork` allocates, without velocities."""
