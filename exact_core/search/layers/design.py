"""A design: a network's layout with its augmentation and recipe, and the values of each gene."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from msgspec.structs import asdict, replace

from exact_core.errors import GenomeError
from exact_core.genome.graph import Genome
from exact_core.genome.layout import LONGEST_STRIDE, STAGE_WIDTHS, Layout
from exact_core.genome.recipe import LAYERS, Hyperparameters, Plan
from exact_core.genome.window import Direction
from exact_core.search.layers import sizing
from exact_core.search.layers.settings import LayersSettings, TrainingSettings
from exact_core.search.strategy import check_trainable
from exact_core.training.cost import memory_bytes

Genes = Mapping[str, Any]

_SHORTEST_WORKING_SIDE = 7
# Workers were counted, and traffic was planned, for the usual design.
_TIMES_USUAL_WEIGHTS, _TIMES_USUAL_MEMORY, _LITTLE_MEMORY = 1.5, 1.5, 100 << 20
_FEWEST_TO_TELL = 1000
_DIRECTIONS = "both", "horizontal", "vertical"


class Design(Layout, frozen=True, kw_only=True):
    """The further genes are fields of a `Plan` or of `Hyperparameters`."""

    shift: int = 0
    shift_axis: Direction = "both"
    flip: bool = False
    turns: bool = False
    brightness: float = 0.0
    erase: int = 0
    stretch: float = 0.0
    stretch_axis: Direction = "both"
    contrast: float = 0.0
    mixup: float = 0.0
    learning_rate: float
    batch_size: int

    @property
    def layout(self) -> Layout:
        return Layout(**{name: getattr(self, name) for name in LAYOUT_GENES})

    def augmenting(self, plan: Plan) -> Plan:
        return replace(plan, **{name: getattr(self, name) for name in AUGMENTATION_GENES})

    def recipe(self, usual: Hyperparameters) -> Hyperparameters:
        return replace(usual, **{name: getattr(self, name) for name in RECIPE_GENES})


LAYOUT_GENES = Layout.__struct_fields__
AUGMENTATION_GENES = tuple(it for it in Design.__struct_fields__ if it in Plan.__struct_fields__)
RECIPE_GENES = "learning_rate", "batch_size"


@dataclass(frozen=True)
class Space:
    """The designs that suit some data, and that keep to the user's settings."""

    settings: LayersSettings
    data: sizing.DataSize

    @cached_property
    def usual(self) -> Design:
        """The design that is trained when there is no time for others."""
        plan, recipe = sizing.usual_plan(self.settings, self.data), self.settings.hyperparameters
        return Design(
            **asdict(sizing.usual_layout(self.settings, self.data)),
            **{name: getattr(plan, name) for name in AUGMENTATION_GENES},
            **{name: getattr(recipe, name) for name in RECIPE_GENES},
        )

    @cached_property
    def usual_genome(self) -> Genome:
        return self.genome(self.usual)

    @cached_property
    def alleles(self) -> dict[str, tuple[Any, ...]]:
        """The values of each gene that is free to change. Numbers are in order."""
        shape, usual = self.data.shape, self.usual
        short, long = sorted(shape[1:])
        side, is_signal = long if shape.is_signal else short, shape.is_signal
        taps = (3, 5, 9, 15, 25) if is_signal else (1, 3, 5, 7)
        strides = (1 << power for power in range(LONGEST_STRIDE.bit_length()))
        counts = range(len(STAGE_WIDTHS) + 1)
        halvings = tuple(count for count in counts if long >> count > 1)
        found: dict[str, tuple[Any, ...]] = {
            "width": tuple(it for it in sizing.WIDTHS if usual.width / 4 <= it <= usual.width),
            "stem": tuple(it for it in strides if long >= it * _SHORTEST_WORKING_SIDE),
            "stages": tuple(counts[1 : len(halvings) + 2]),
            "halvings": halvings,
            "strided": halvings,
            "depth": (1, 2, 3),
            "growth": (0.15, 0.4, 1.0),
            "filter_height": tuple(it for it in taps if it <= shape.height),
            "filter_width": tuple(it for it in taps if it <= shape.width),
            "dilation": tuple(it for it in (1, 2, 4) if 4 * it <= long),
            "depthwise": (False, True),
            "head": ("max", "mean", "position"),
            "shift": tuple(side // part for part in (side + 1, 48, 24, 12, 6)),
            "shift_axis": () if is_signal else _DIRECTIONS,
            "flip": (False, True),
            "turns": () if is_signal else (False, True),
            "brightness": (0.0, 0.1, 0.2, 0.4),
            "erase": tuple(side // part for part in (side + 1, 8, 4, 2)),
            "stretch": (0.0, 0.1, 0.2, 0.3),
            "stretch_axis": () if is_signal else _DIRECTIONS,
            "contrast": (0.0, 0.2, 0.4),
            "mixup": (0.0, 0.25, 0.5),
            "learning_rate": (0.0125, 0.025, 0.05, 0.1),
            "batch_size": (16, 32, 64),
        }
        free = {
            name: tuple(sorted({*values, getattr(usual, name)}))
            for name, values in found.items()
            if name not in self._held
        }
        return {name: values for name, values in free.items() if len(values) > 1}

    def changed(self, design: Design, genes: Genes) -> Design:
        """Returns the design with the allowed values that are nearest to these."""

        def nearest(name: str, wanted: Any) -> Any:
            if isinstance(wanted, str):
                return wanted
            return min(self.alleles[name], key=lambda value: abs(value - wanted))

        free = {name: nearest(name, it) for name, it in genes.items() if name in self.alleles}
        return replace(design, **free)

    def genome(self, design: Design) -> Genome:
        return sizing.network(design, self.settings, self.data)

    def allows(self, design: Design) -> bool:
        """Says whether it makes a network, and one that is not far larger than the usual."""
        genome, usual = self.genome(design), self.usual_genome
        try:
            check_trainable(genome, self.settings)
        except GenomeError:
            return False
        memory, usual_memory = (memory_bytes(it, self.usual.batch_size) for it in (genome, usual))
        return memory <= max(_TIMES_USUAL_MEMORY * usual_memory, _LITTLE_MEMORY) and (
            genome.cost.weights <= _TIMES_USUAL_WEIGHTS * usual.cost.weights or self.is_limited
        )

    @cached_property
    def is_limited(self) -> bool:
        """Whether the user's limits narrow the usual network."""
        return sizing.is_limited(self.usual, self.settings, self.data)

    @cached_property
    def _held(self) -> set[str]:
        """The genes that the user has set. Under a limit, the width follows from the others."""
        settings = self.settings
        training, recipe = settings.training, settings.hyperparameters
        held = {it for it in TrainingSettings.__struct_fields__ if getattr(training, it) != "auto"}
        held |= {"shift_axis"} if "shift" in held else set()
        held |= {name for name in RECIPE_GENES if getattr(recipe, name) != getattr(LAYERS, name)}
        # So few images cannot show that a change has altered their targets.
        if not self.data.task.tolerates_changes and self.data.training_images < _FEWEST_TO_TELL:
            held |= {"brightness", "erase", "stretch", "stretch_axis", "contrast"}
        return held | ({"width"} if self.is_limited else set())
