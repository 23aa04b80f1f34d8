"""How one network is trained: its hyperparameters, and the plan around them."""

from typing import Annotated, Literal

from msgspec import Meta, Struct, field
from msgspec.structs import replace

from exact_core import limits
from exact_core.genome.genes import Shape
from exact_core.genome.graph import Cost, Genome
from exact_core.genome.window import Direction

Fraction = Annotated[float, Meta(ge=0, le=1)]
DropoutRate = Annotated[float, Meta(ge=0, le=0.95)]
Momentum = Annotated[float, Meta(ge=0, le=0.99)]
Pixels = Annotated[int, Meta(ge=0, le=limits.MAX_SIDE)]
Epochs = Annotated[int, Meta(ge=1, le=limits.MAX_EPOCHS)]
Images = Annotated[int, Meta(ge=0, le=limits.MAX_EXAMPLES)]
Keep = Literal["best-training", "best-validation", "last"]
Seed = Annotated[int, Meta(ge=0, le=(1 << 63) - 1)]

_FIRST_MULTIPLIER = 0.05
_SIDE_PER_SHIFT = 12

# The format version that brought a field. Files leave such a field out while it has its default.
_SINCE_2, _SINCE_3 = Meta(extra={"since": 2}), Meta(extra={"since": 3})
_SINCE_4, _SINCE_5 = Meta(extra={"since": 4}), Meta(extra={"since": 5})


class Hyperparameters(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """The defaults are the paper's fixed set, with the rate that suits a correct gradient.

    Dropout is for single maps only, and the last three are for layers only. There, Muon moves the
    filters into hidden layers, at `muon_factor` times the learning rate.
    """

    momentum: Momentum = 0.5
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
    muon_factor: Annotated[float, Meta(gt=0, le=1e6), _SINCE_3] = 0.9
    muon_momentum: Annotated[Momentum, _SINCE_3] = 0.8
    label_smoothing: Annotated[Fraction, _SINCE_3] = 0.0


ONLY_FOR_SINGLE_MAPS = ("input_dropout", "hidden_dropout")
ONLY_FOR_LAYERS = ("muon_factor", "muon_momentum", "label_smoothing")

# The recipes. All but the paper's leave the schedule to a plan that anneals.
PAPER = Hyperparameters()
_ANNEALED = Hyperparameters(
    momentum=0.9,
    momentum_delta=1.0,
    learning_rate_delta=1.0,
    weight_decay_delta=1.0,
    velocity_reset=0,
)
SINGLE_MAPS = replace(_ANNEALED, learning_rate=0.02, weight_decay=0.00002)
LAYERS = replace(
    _ANNEALED, learning_rate=0.05, weight_decay=0.00025, batch_size=64, label_smoothing=0.1
)
FINE_TUNING = replace(LAYERS, learning_rate=0.01, batch_size=32)
# No batch norm makes up for a filter's change there.
_UNDER_FROZEN_NORMS = replace(FINE_TUNING, muon_factor=0.1)
LAYER_WARM_UP = 0.05


def recipe_for(
    genome: Genome, batch_size: int | None = None, *, is_trained: bool = False
) -> Hyperparameters:
    """Returns the recipe that suits a network outside the paper's search."""
    tuning = _UNDER_FROZEN_NORMS if genome.has_frozen_norms else FINE_TUNING
    recipe = (tuning if is_trained else LAYERS) if genome.has_layers else SINGLE_MAPS
    return replace(recipe, batch_size=batch_size or recipe.batch_size)


def usual_shift(shape: Shape) -> int:
    return min(shape.height, shape.width) // _SIDE_PER_SHIFT


class Plan(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A job's length, its part of the schedule, and its augmentation.

    images_per_epoch: train on this many images of each shuffle; 0 means all.
    keep: whose weights to return. `best-training` is the paper's rule: the epoch with the lowest
        loss on the training images, to which every worse epoch is rolled back. `best-validation`
        goes by validation loss and does not roll back.
    anneal: on top of the per-epoch schedule, rate and decay fall linearly to zero.
    shift: each training image is moved by up to this many pixels along each axis.
    flip: half of the training images are mirrored left to right. A network of layers is
        then scored on each image and its mirror image together.
    early_stop_loss: training ends a quarter of the way in if that epoch's mean loss is above it;
        0 is never. Files call it `hurdle`.
    warm_up: the share of the annealing in which the rate first rises.
    anneal_from, anneal_to: the segment of the schedule that this job covers, so that a chain of
        jobs anneals once.
    balanced: an epoch draws its images evenly from the classes.

    For layers only:
    turns: training images are turned by quarters, or by halves if they are not square.
    brightness: their values are multiplied by 1 plus or minus up to this.
    erase: the side of a square in each that is set to the mean colour (Cutout).
    stretch: they are stretched about their centre, by 1 plus or minus up to this.
    shift_axis, stretch_axis: the direction of those two.
    contrast: their distances from the mean colour are multiplied by 1 plus or minus up to this.
    mixup: up to this share of each, and of its label, is another image's.
    single_view: despite `flip`, the network is scored without the mirror image.
    bfloat16: the trained filters are rounded to that precision before they are scored, which
        halves a compressed result.
    """

    epochs: Epochs = 1
    images_per_epoch: Images = 0
    keep: Keep = "best-validation"
    anneal: bool = False
    shift: Pixels = 0
    flip: Annotated[bool, _SINCE_2] = False
    early_stop_loss: Annotated[float, Meta(ge=0, le=1e300), _SINCE_2] = field(
        default=0.0, name="hurdle"
    )
    warm_up: Annotated[float, Meta(ge=0, le=0.5), _SINCE_3] = 0.0
    anneal_from: Annotated[Fraction, _SINCE_3] = 0.0
    anneal_to: Annotated[Fraction, _SINCE_3] = 1.0
    turns: Annotated[bool, _SINCE_3] = False
    brightness: Annotated[Fraction, _SINCE_3] = 0.0
    erase: Annotated[Pixels, _SINCE_3] = 0
    balanced: Annotated[bool, _SINCE_4] = False
    shift_axis: Annotated[Direction, _SINCE_5] = "both"
    stretch: Annotated[Fraction, _SINCE_5] = 0.0
    stretch_axis: Annotated[Direction, _SINCE_5] = "both"
    contrast: Annotated[Fraction, _SINCE_5] = 0.0
    mixup: Annotated[Fraction, _SINCE_5] = 0.0
    single_view: Annotated[bool, _SINCE_5] = False
    bfloat16: Annotated[bool, _SINCE_5] = False

    def rate_multiplier(self, done: float) -> float:
        """Returns the factor on rate and decay after the share `done` of the job's steps."""
        if not self.anneal:
            return 1.0
        position = self.anneal_from + (self.anneal_to - self.anneal_from) * done
        if position < self.warm_up:
            return _FIRST_MULTIPLIER + (1 - _FIRST_MULTIPLIER) * position / self.warm_up
        return (1 - position) / (1 - self.warm_up)

    def stops_early(self, epoch: int, training_loss: float) -> bool:
        return epoch == -(-self.epochs // 4) and 0 < self.early_stop_loss < training_loss

    def epoch_images(self, training_images: int) -> int:
        return min(self.images_per_epoch or training_images, training_images)


def is_mirrored(genome: Genome, plan: Plan) -> bool:
    """Says whether a network so trained answers for an image and its mirror image together."""
    return plan.flip and not plan.single_view and genome.has_layers


def exported_cost(genome: Genome, plan: Plan) -> Cost:
    """Returns the cost of one answer, with the mirror image's pass if there is one."""
    return replace(genome.cost, macs=genome.cost.macs * (2 if is_mirrored(genome, plan) else 1))
