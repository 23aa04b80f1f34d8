"""How one network is trained: the paper's 11 hyperparameters, and the plan around them."""

from typing import Annotated, Literal

from msgspec import Meta, Struct, field

from exact_core import limits

Fraction = Annotated[float, Meta(ge=0, le=1)]
DropoutRate = Annotated[float, Meta(ge=0, le=0.95)]
Seed = Annotated[int, Meta(ge=0, le=(1 << 63) - 1)]


class Hyperparameters(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """The defaults are the paper's fixed set, with the rate that suits a correct gradient."""

    momentum: Annotated[float, Meta(ge=0, le=0.99)] = 0.5
    momentum_delta: Fraction = 0.95
    learning_rate: Annotated[float, Meta(gt=0, le=1e30)] = 0.0125
    learning_rate_delta: Fraction = 0.95
    weight_decay: Fraction = 0.0005
    weight_decay_delta: Fraction = 0.95
    velocity_reset: Annotated[int, Meta(ge=0, le=1 << 40)] = 1000
    input_dropout: DropoutRate = 0.0
    hidden_dropout: DropoutRate = 0.0
    batch_size: Annotated[int, Meta(ge=1, le=limits.MAX_BATCH_SIZE)] = 50
    batch_norm_alpha: Fraction = 0.1


class Plan(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """What a search does not evolve.

    images_per_epoch: train on this many images of each shuffle; 0 means all.
    keep: whose weights to return. `best-training` is the paper's rule: the epoch with the lowest
        loss on the training images, to which every worse epoch is rolled back. `best-validation`
        goes by validation loss and does not roll back.
    anneal: on top of the per-epoch schedule, rate and decay fall linearly to zero over the job.
    shift: each training image is moved by up to this many pixels along each axis.
    flip: half of the training images are mirrored left to right.
    early_stop_loss: training ends a quarter of the way in if that epoch's mean loss is above it;
        0 is never. Files call it `hurdle`.
    """

    epochs: Annotated[int, Meta(ge=1, le=limits.MAX_EPOCHS)] = 1
    images_per_epoch: Annotated[int, Meta(ge=0, le=limits.MAX_EXAMPLES)] = 0
    keep: Literal["best-training", "best-validation", "last"] = "best-validation"
    anneal: bool = False
    shift: Annotated[int, Meta(ge=0, le=limits.MAX_SIDE)] = 0
    flip: Annotated[bool, Meta(extra={"since": 2})] = False
    early_stop_loss: Annotated[float, Meta(ge=0, le=1e300, extra={"since": 2})] = field(
        default=0.0, name="hurdle"
    )

    def stops_early(self, epoch: int, training_loss: float) -> bool:
        return epoch == -(-self.epochs // 4) and 0 < self.early_stop_loss < training_loss

    def epoch_images(self, training_images: int) -> int:
        return min(self.images_per_epoch or training_images, training_images)
