"""What a network's outputs stand for, in as much as a worker must know. `tasks` has the rest."""

from typing import Literal

from msgspec import Struct

TaskName = Literal["classes", "regression", "multilabel"]

_TIMES_USUAL = 5


class Objective(Struct, frozen=True):
    """The task, which names the kernel's loss.

    scales: each output's mean and deviation over the training images. Classes have none.
    """

    task: TaskName = "classes"
    scales: tuple[tuple[float, float], ...] = ()

    @property
    def thresholds(self) -> tuple[float, ...]:
        """A label is given if it is more likely than not, or far more likely than usual."""
        shares = (mean for mean, _ in self.scales if self.task == "multilabel")
        return tuple(min(_TIMES_USUAL * share, 0.5) for share in shares)


CLASSES = Objective()
