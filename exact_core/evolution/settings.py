"""Every setting of a search. The defaults are the paper's.

A stored search that predates a setting gets its default, so a default never changes.
"""

from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import asdict, astuple, replace

from exact_core.assessment.metrics import Metric
from exact_core.genome.genes import Shape
from exact_core.genome.recipe import Fraction, Hyperparameters, Pixels, Plan
from exact_core.limits import MAX_EPOCHS, MAX_EXAMPLES, MAX_MACS, MAX_NODES, MAX_WEIGHTS

MAX_GENOMES = 1_000_000_000

_MOST_AUTO_EPOCHS = 30
_MOST_LENGTHENING = 8
_SIDE_PER_AUTO_SHIFT = 12

_Weight = Annotated[float, Meta(ge=0, le=1e6)]
_Few = Annotated[int, Meta(ge=1, le=100)]
_Range = tuple[float, float]


def auto_shift(shape: Shape) -> int:
    return min(shape.height, shape.width) // _SIDE_PER_AUTO_SHIFT


class _Section(Struct, frozen=True, forbid_unknown_fields=True):
    pass


class DataSplit(_Section, frozen=True):
    """Where the images that decide fitness come from; `fraction` applies to `training`.

    On BOINC, the share `hidden` of them never leaves the server, and decides alone.
    """

    validation: Literal["training", "test-half"] = "test-half"
    fraction: Annotated[float, Meta(gt=0, lt=0.5)] = 0.1
    hidden: Annotated[float, Meta(ge=0, lt=1)] = 0.0


class PopulationSettings(_Section, frozen=True):
    """A parent is the fittest of `tournament` uniform draws."""

    size: Annotated[int, Meta(ge=1, le=1000)] = 50
    tournament: _Few = 1


class OperatorWeights(_Section, frozen=True):
    """Each mutation is drawn with a chance in proportion to its weight."""

    disable_edge: _Weight = 2.5
    enable_edge: _Weight = 2.5
    split_edge: _Weight = 3.0
    add_edge: _Weight = 3.0
    resize: _Weight = 2.0
    resize_x: _Weight = 1.0
    resize_y: _Weight = 1.0
    add_node: _Weight = 3.0
    add_layers: _Weight = 0.0
    widen_layer: _Weight = 0.0
    add_layer: _Weight = 0.0
    prune_layer: _Weight = 0.0
    split_node: _Weight = 0.0
    merge_nodes: _Weight = 0.0
    disable_node: _Weight = 0.0
    enable_node: _Weight = 0.0
    switch_pooling: _Weight = 0.0

    def __post_init__(self) -> None:
        if not any(astuple(self)):
            raise ValueError("some operator needs a weight above 0")


class MutationSettings(_Section, frozen=True):
    count: _Few = 3
    resize_step: _Few = 2
    add_node_edges: _Few = 5
    layers: _Few = 6
    layer_width: _Few = 4
    layer_filter: Annotated[int, Meta(ge=2, le=100)] = 5
    layer_edges: Annotated[int, Meta(ge=1, le=MAX_NODES)] = 16
    layer_share: Fraction = 0.0
    pool_every: Annotated[int, Meta(ge=0, le=100)] = 0
    weights: OperatorWeights = OperatorWeights()


class LayerOperatorWeights(_Section, frozen=True):
    widen: _Weight = 3.0
    deepen: _Weight = 1.0
    add_skip: _Weight = 2.0
    move_downsampling: _Weight = 1.0
    prune: _Weight = 1.0

    def __post_init__(self) -> None:
        if not any(astuple(self)):
            raise ValueError("some operator needs a weight above 0")


class LayerSettings(_Section, frozen=True):
    """Whether the genes are whole layers, rather than single maps. `auto` suits the budget.

    width: the maps of the first genome's first stage.
    brood: with one worker, how many children of a parent train over each stretch of the schedule.
    """

    enabled: bool = False
    width: Annotated[int, Meta(ge=1, le=512)] | Literal["auto"] = "auto"
    brood: _Few | Literal["auto"] = "auto"
    weights: LayerOperatorWeights = LayerOperatorWeights()


class CrossoverSettings(_Section, frozen=True):
    rate: Fraction = 0.2
    fitter_parent_rate: Fraction = 1.0
    other_parent_rate: Fraction = 0.5


class InheritanceSettings(_Section, frozen=True):
    """`norms` passes on batch norm's learned scale and shift, not just its statistics.

    `preserve` starts every new edge into a trained node at zero.
    """

    weights: bool = True
    norms: bool = False
    preserve: bool = False


class Ranges(_Section, frozen=True, kw_only=True):
    """The lowest and highest value of each hyperparameter. One without a range stays fixed."""

    momentum: _Range
    momentum_delta: _Range
    learning_rate: _Range
    learning_rate_delta: _Range
    weight_decay: _Range
    weight_decay_delta: _Range
    velocity_reset: tuple[int, int]
    input_dropout: _Range
    hidden_dropout: _Range
    batch_size: tuple[int, int]
    batch_norm_alpha: _Range
    muon_factor: _Range | None = None
    muon_momentum: _Range | None = None
    label_smoothing: _Range | None = None

    def by_name(self) -> dict[str, _Range]:
        return {name: ends for name, ends in asdict(self).items() if ends}

    def __post_init__(self) -> None:
        for name, (low, high) in self.by_name().items():
            try:
                for end in low, high:
                    msgspec.convert({name: end}, Hyperparameters)
            except msgspec.ValidationError:
                raise ValueError(f"{name} cannot be {end}") from None
            if low > high:
                raise ValueError(f"{name} must be [lowest, highest]")


class SimplexSettings(_Section, frozen=True):
    """Learning rates are five times the paper's, which belong to a faulty gradient."""

    enabled: bool = True
    start_after: Annotated[int, Meta(ge=0, le=MAX_GENOMES)] = 500
    sample: Annotated[int, Meta(ge=2, le=1000)] = 5
    line_length: Annotated[float, Meta(ge=0, le=100)] = 2.0
    line_offset: Annotated[float, Meta(ge=-100, le=100)] = 0.5
    initial: Ranges = Ranges(
        momentum=(0.4, 0.6),
        momentum_delta=(0.9, 0.99),
        learning_rate=(0.005, 0.15),
        learning_rate_delta=(0.9, 0.99),
        weight_decay=(0.0001, 0.001),
        weight_decay_delta=(0.9, 0.99),
        velocity_reset=(500, 3000),
        input_dropout=(0.0005, 0.002),
        hidden_dropout=(0.05, 0.15),
        batch_size=(25, 150),
        batch_norm_alpha=(0.001, 0.2),
    )
    relaxed: Ranges = Ranges(
        momentum=(0.0, 0.99),
        momentum_delta=(0.0, 1.0),
        learning_rate=(0.00005, 0.5),
        learning_rate_delta=(1e-8, 1.0),
        weight_decay=(0.0, 0.1),
        weight_decay_delta=(1e-8, 1.0),
        velocity_reset=(0, 60_000),
        input_dropout=(0.0001, 0.5),
        hidden_dropout=(0.0, 0.9),
        batch_size=(25, 300),
        batch_norm_alpha=(0.0001, 0.5),
    )


class TrainingSettings(_Section, frozen=True):
    """A `Plan`, some of whose values can be left to suit the data, and how it varies by genome."""

    epochs: Annotated[int, Meta(ge=1, le=MAX_EPOCHS)] | Literal["auto"] = 50
    lengthen_every: Annotated[int, Meta(ge=1, le=MAX_GENOMES)] = 5
    images_per_epoch: Annotated[int, Meta(ge=0, le=MAX_EXAMPLES)] = 0
    keep: Literal["best-training", "best-validation", "last"] = "best-training"
    anneal: bool = False
    shift: Pixels | Literal["auto"] = 0
    flip: bool | Literal["auto"] = False
    turns: bool | Literal["auto"] = False
    brightness: Fraction | Literal["auto"] = 0.0
    erase: Pixels | Literal["auto"] = 0
    hopeless: Annotated[float, Meta(ge=0, le=1e6)] = 0.0
    last_share: Annotated[float, Meta(ge=0, le=0.9)] = 0.0
    last_factor: _Few = 1

    @property
    def fixes_length(self) -> bool:
        return self.epochs != "auto" or self.images_per_epoch > 0

    def plan(self, shape: Shape, training_images: int) -> Plan:
        """The first generation's. `auto` epochs repeat a small set to fill `images_per_epoch`."""
        repeats = min(max(round(self.images_per_epoch / training_images), 1), _MOST_AUTO_EPOCHS)
        return Plan(
            epochs=repeats if self.epochs == "auto" else self.epochs,
            images_per_epoch=self.images_per_epoch,
            keep=self.keep,
            anneal=self.anneal,
            shift=auto_shift(shape) if self.shift == "auto" else self.shift,
            # A search turns these on once it has found that they suit the data.
            flip=self.flip is True,
            turns=self.turns is True,
            brightness=0.0 if self.brightness == "auto" else self.brightness,
            erase=0 if self.erase == "auto" else self.erase,
        )

    def lengthened(self, first: Plan, generation: int) -> Plan:
        """`auto` epochs grow along a line of descent, so that a job's gain stays above the noise.

        Stored jobs are rebuilt with this method, so its results never change.
        """
        if self.epochs != "auto":
            return first
        factor = min(1 + generation // self.lengthen_every, _MOST_LENGTHENING)
        return replace(first, epochs=first.epochs * factor)


class Settings(_Section, frozen=True):
    """Without a budget, a search gets `genomes`, or `genomes_per_worker` each if that is more."""

    preset: str = "paper"
    genomes: Annotated[int, Meta(ge=1, le=MAX_GENOMES)] = 12_500
    genomes_per_worker: Annotated[int, Meta(ge=0, le=10_000)] = 0
    max_weights: Annotated[int, Meta(ge=1, le=MAX_WEIGHTS)] = MAX_WEIGHTS
    max_macs: Annotated[int, Meta(ge=1, le=MAX_MACS)] = MAX_MACS
    metric: Metric | Literal["auto"] = "accuracy"
    replicas: Literal[1, 2] = 2
    kept_ancestors: Annotated[int, Meta(ge=0, le=10_000)] = 100
    data: DataSplit = DataSplit()
    population: PopulationSettings = PopulationSettings()
    layers: LayerSettings = LayerSettings()
    mutation: MutationSettings = MutationSettings()
    crossover: CrossoverSettings = CrossoverSettings()
    inheritance: InheritanceSettings = InheritanceSettings()
    simplex: SimplexSettings = SimplexSettings()
    hyperparameters: Hyperparameters = Hyperparameters()
    training: TrainingSettings = TrainingSettings()
