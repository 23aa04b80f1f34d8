"""What a search's jobs will take before any exists, and how many epochs are worth a round trip."""

from dataclasses import dataclass
from functools import cached_property

from msgspec.structs import replace

from exact_boinc.studies.search.search import HOST_OPERATIONS_PER_SECOND
from exact_core.data.examples import Pack
from exact_core.evolution.breeding import breed
from exact_core.evolution.population import Member, Population
from exact_core.evolution.presets import overridden
from exact_core.evolution.settings import Settings
from exact_core.evolution.sizing import DataSize, first_genome, first_plan
from exact_core.formats.job import TrainingJob
from exact_core.genome.graph import Genome
from exact_core.genome.recipe import Plan
from exact_core.genome.weights import Weights
from exact_core.job_kind import JobCost
from exact_core.kernel.rng import Stream
from exact_core.limits import MAX_EPOCHS
from exact_core.optimizer import Optimizer
from exact_core.training.cost import PackSize
from exact_core.training.trainer import TRAINING

GENERATIONS = 20
# As often as the paper's jobs see each image. Beyond that, a longer job gains little.
_MOST_PASSES = 50
USUAL_JOB_MINUTES = 20


@dataclass(frozen=True)
class _OnlyParent:
    genome: Genome

    def topology(self, number: int) -> Genome:
        return self.genome

    def weights(self, number: int) -> Weights:
        return Weights()


def mutated(genome: Genome, generations: int, settings: Settings, seed: int = 0) -> Genome:
    """The end of a line of children that nothing selects."""
    next_node = max(genome.node) + 1
    only_parent = Population([Member(0.0, 0, "", settings.hyperparameters)], size=1)
    for generation in range(generations):
        stream = Stream(seed, "breeding", generation)
        child = breed(only_parent, _OnlyParent(genome), next_node, stream, settings)
        genome, next_node = child.genome, child.next_node
    return genome


@dataclass(frozen=True)
class JobLengths:
    settings: Settings
    pack: Pack
    optimizer: Optimizer | None

    @cached_property
    def plan(self) -> Plan:
        return first_plan(self.settings, DataSize.of(self.pack))

    @cached_property
    def first(self) -> Genome:
        return first_genome(self.settings, DataSize.of(self.pack))

    @cached_property
    def grown(self) -> Genome:
        """A line of `GENERATIONS` children. A real search's depends on which of them survive."""
        return mutated(self.first, GENERATIONS, self.settings)

    @property
    def first_memory(self) -> float:
        return self._cost(self.first, self.plan.epochs).memory

    def seconds(self, genome: Genome, epochs: int) -> float:
        return self._cost(genome, epochs).operations / HOST_OPERATIONS_PER_SECOND

    def _cost(self, genome: Genome, epochs: int) -> JobCost:
        job = TrainingJob(
            data_digest="",
            seed=0,
            plan=replace(self.plan, epochs=epochs),
            hyperparameters=self.settings.hyperparameters,
            genome=genome,
            optimizer=self.optimizer,
        )
        training, validation = self.pack.training, self.pack.validation
        pixels = len(training.pixels) + len(validation.pixels)
        return TRAINING.cost(job, PackSize(pixels, len(training), len(validation)))

    def epochs_for(self, seconds: float) -> int:
        """So many that a grown genome's job takes about this long, if the data is worth it."""
        training = len(self.pack.training)
        most = min(_MOST_PASSES * training // self.plan.epoch_images(training), MAX_EPOCHS)
        each = self.seconds(self.grown, most) / most
        return min(max(round(seconds / each), 1), most)

    def for_volunteers(self, epochs: int | None, minutes: float | None) -> Settings:
        """The settings with jobs of this length, which is the usual one unless they fix it."""
        if epochs:
            return overridden(self.settings, {"training": {"epochs": epochs}})
        if not minutes and self.settings.training.epochs != "auto":
            return self.settings
        epochs = self.epochs_for(60 * (minutes or USUAL_JOB_MINUTES))
        return replace(self.settings, training=replace(self.settings.training, epochs=epochs))
