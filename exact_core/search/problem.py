"""What a search is to solve: its data, its start and its workers' speed."""

import math
from array import array
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, Protocol

from msgspec import Struct
from msgspec.structs import replace

from exact_core.data.examples import ChannelScale, Examples, PreparedData
from exact_core.data.preprocessing import Preprocessing
from exact_core.formats.job import TrainingJob, training_job
from exact_core.genome.genes import Shape
from exact_core.genome.graph import Genome
from exact_core.genome.objective import CLASSES, Objective
from exact_core.genome.recipe import Hyperparameters, Plan
from exact_core.genome.weights import Weights
from exact_core.job_kind import JobCost
from exact_core.kernel.rng import Stream
from exact_core.limits import MAX_EPOCHS
from exact_core.optimizer import Optimizer
from exact_core.search.budget import HOST_OPERATIONS_PER_SECOND, Usage
from exact_core.tasks import task_for
from exact_core.tasks.task import Task
from exact_core.training.cost import PackSize, training_cost
from exact_core.training.network import in_bfloat16

Part = Literal["training", "validation", "hidden", "test"]


class DataSummary(Struct, frozen=True, kw_only=True):
    """What is known of a data set without its images. `digest` is that of its pack.

    `validation_images` are the pack's. If there are `hidden_images` too, those decide instead.
    `judge_groups` counts the groups among the images that decide.
    """

    digest: str
    pack_bytes: int
    shape: Shape
    labels: tuple[str, ...]
    scales: tuple[ChannelScale, ...]
    preprocessing: Preprocessing
    training_images: int
    validation_images: int
    hidden_images: int = 0
    judge_groups: int = 0
    objective: Objective = CLASSES

    @property
    def task(self) -> Task:
        return task_for(self.objective, self.labels)

    @property
    def selection_images(self) -> int:
        return self.hidden_images or self.validation_images

    @property
    def classes(self) -> int:
        return len(self.labels)

    @property
    def pack_size(self) -> PackSize:
        return PackSize(self.pack_bytes, self.training_images, self.validation_images)


def summarise(data: PreparedData, digest: str = "") -> DataSummary:
    """Returns the summary of data of which no image is hidden."""
    training, validation = data.pack.training, data.pack.validation
    return DataSummary(
        digest=digest,
        pack_bytes=len(training.pixels) + len(validation.pixels),
        shape=data.pack.shape,
        labels=data.labels,
        scales=data.pack.scales,
        preprocessing=data.preprocessing,
        training_images=len(training),
        validation_images=len(validation),
        judge_groups=len(set(validation.groups)),
        objective=data.pack.objective,
    )


class Loader(Protocol):
    """The large parts of a problem, which most decisions do without."""

    def examples(self, part: Part) -> Examples: ...

    def starting_weights(self) -> Weights:
        """Returns the weights of the model that the search starts from, or none."""

    def frozen_filters(self) -> Mapping[int, "array[float]"]: ...


@dataclass(frozen=True)
class MemoryLoader:
    """The `Loader` of a problem that is in no store."""

    data: PreparedData
    weights: Weights

    def examples(self, part: Part) -> Examples:
        pack = self.data.pack
        return {"training": pack.training, "validation": pack.validation}[part]

    def starting_weights(self) -> Weights:
        return self.weights

    def frozen_filters(self) -> Mapping[int, "array[float]"]:
        return self.data.pack.frozen


class JobLength(Struct, frozen=True):
    """A job's time on a usual host, unless that takes more than `most_passes` over the images."""

    seconds: float
    most_passes: int

    @property
    def is_fixed(self) -> bool:
        """Whether the user has asked for this time, however many passes it takes."""
        return self.most_passes >= MAX_EPOCHS


@dataclass(frozen=True, kw_only=True)
class Problem:
    """All that stays fixed in a search, besides its settings.

    given_genome: the network to start from, in place of the strategy's own first one.
    is_pretrained: that has learned other data, so a start from scratch may be better.
    operations_per_second: what a worker was expected to do, before any had run.
    is_remote: jobs go to volunteers, so the filters of layers travel as bfloat16 both ways.
    """

    seed: int
    data: DataSummary
    loader: Loader
    given_genome: Genome | None = None
    is_pretrained: bool = False
    optimizer: Optimizer | None = None
    job_length: JobLength | None = None
    operations_per_second: float = HOST_OPERATIONS_PER_SECOND
    is_remote: bool = False

    def job(
        self, number: int, genome: Genome, plan: Plan, recipe: Hyperparameters, weights: Weights
    ) -> TrainingJob:
        """Returns the job of the search's genome `number`."""
        if self.is_remote and genome.has_layers:
            plan, weights = replace(plan, bfloat16=True), in_bfloat16(weights)
        return training_job(
            genome,
            plan,
            recipe,
            weights=weights,
            seed=Stream(self.seed, "job", number).bits() >> 1,
            data_digest=self.data.digest,
            optimizer=self.optimizer,
        )

    def cost(self, genome: Genome, plan: Plan, recipe: Hyperparameters) -> JobCost:
        return training_cost(self.job(0, genome, plan, recipe, Weights()), self.data.pack_size)

    def lasting(
        self, genome: Genome, plan: Plan, recipe: Hyperparameters, work: float, most_images: int
    ) -> Plan:
        """Returns the plan, cut or stretched to about `work` operations."""
        available = self.data.training_images
        one, two = (
            self.cost(genome, replace(plan, epochs=passes, images_per_epoch=0), recipe).operations
            for passes in (1, 2)
        )
        images = available * (1 + (work - one) / (two - one))
        images = min(max(images, recipe.batch_size), most_images)
        epochs = min(math.ceil(images / available), MAX_EPOCHS)
        per_epoch = min(math.ceil(images / epochs), available)
        return replace(plan, epochs=epochs, images_per_epoch=per_epoch)

    def for_hosts(self, genome: Genome, plan: Plan, recipe: Hyperparameters, usage: Usage) -> Plan:
        """Returns the plan at the search's length of job, if it has one."""
        if not (length := self.job_length):
            return plan
        work = length.seconds * usage.host_speed * usage.overload
        most = round(length.most_passes * self.data.training_images * usage.overload)
        return self.lasting(genome, plan, recipe, work, most)
