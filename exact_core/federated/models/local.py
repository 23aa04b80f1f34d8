"""A silo's steps on the shared model: a perceptron's, with or without noise, and a network's."""

from __future__ import annotations

import math
from array import array
from collections import defaultdict
from typing import Annotated

from msgspec import Meta
from msgspec.structs import replace

from exact_core.data.examples import Pack
from exact_core.errors import FormatError
from exact_core.federated.models.design import NetworkDesign, PerceptronDesign, is_sound
from exact_core.federated.models.files import ModelJob, ModelResult
from exact_core.federated.optimizee import perceptron
from exact_core.federated.privacy.noise import Queries, normals
from exact_core.federated.round import silo_seed
from exact_core.federated.rows import SiloData
from exact_core.formats.job import TrainingJob, training_job
from exact_core.formats.preamble import begin_answer, open_answer
from exact_core.formats.result import Trained, read_result
from exact_core.genome.objective import TaskName
from exact_core.genome.recipe import LAYER_WARM_UP, Plan
from exact_core.kernel.descent import add_scaled
from exact_core.kernel.hexfloat import all_finite
from exact_core.kernel.rng import Stream
from exact_core.limits import MAX_EPOCHS, MAX_EXAMPLES
from exact_core.training.trainer import Trainer

_CHECKPOINT = "model-checkpoint"
_SIDE_PER_SHIFT = 14
# A noisy count near zero would make the steps huge, so it is at least this many deviations.
_LEAST_COUNT = 2
# Noisy steps are few. At the weights' rate, the classes' biases would not reach a rare outcome's
# odds, and the weights of the commonest categories would stand in for them.
_NOISY_BIAS_RATE = 1.0


class PerceptronSteps:
    """Local SGD on a perceptron. `name` tells its checkpoints from those of other jobs or rows."""

    def __init__(self, job: ModelJob, data: SiloData, name: str) -> None:
        assert isinstance(job.design, PerceptronDesign)
        if job.design.widths != data.schema.widths(job.design.hidden):
            raise FormatError("the job's model does not fit the silo's features and labels")
        self._job, self._data, self._name = job, data, name
        self._network = perceptron(data.schema, job.design.hidden, "relu", job.local.batch_size)
        self._parameters = job.parameters[:]
        self._step, self._loss = 0, 0.0

    @property
    def done(self) -> bool:
        return self._step == self._job.local.steps or not self._is_finite

    @property
    def progress(self) -> float:
        return 1.0 if self.done else self._step / self._job.local.steps

    def advance(self) -> None:
        local, gradient = self._job.local, self._gradient()
        add_scaled(gradient, self._parameters, local.decay)
        add_scaled(self._parameters, gradient, -local.rate * self._job.position.rate_factor(0))
        self._step += 1

    def checkpoint(self) -> bytes:
        writer = begin_answer(_CHECKPOINT, self._name)
        # NaN cannot be written, so such a job is run again.
        writer.record("step", self._step if self._is_finite else 0)
        writer.record("loss", self._loss if self._is_finite else 0.0)
        writer.floats("parameters", self._parameters if self._is_finite else self._job.parameters)
        return writer.finish()

    def restore(self, checkpoint: bytes) -> None:
        reader = open_answer(checkpoint, _CHECKPOINT, self._name)
        self._step = reader.value("step", Annotated[int, Meta(ge=0, le=self._job.local.steps)])
        self._loss = reader.value("loss", float)
        self._parameters = reader.floats("parameters", len(self._parameters))
        reader.finish()

    def outcome(self) -> ModelResult:
        rows = self._data.count
        if not (self._is_finite and is_sound(self._job.design, self._parameters)):
            return ModelResult(rows=rows, loss=None, parameters=None)
        return ModelResult(rows=rows, loss=self._loss / self._step, parameters=self._parameters)

    @property
    def _is_finite(self) -> bool:
        return all_finite(self._parameters) and self._loss < 1e30

    def _gradient(self) -> array[float]:
        job, rows, gradient = self._job, self._data.rows, array("f", [0]) * len(self._parameters)
        draws = Stream(silo_seed(job.seed, job.silo, job.position), "batch", self._step)
        self._loss += self._network.gradient(
            self._parameters, rows.values, rows.classes, draws, gradient, rows.targets
        )
        return gradient


class NoisySteps(PerceptronSteps):
    """DP-SGD (Abadi et al., 2016) on full batches.

    The rows reach its outcome only through a noisy count and noisy sums of clipped gradients. A
    patient's gradient is the mean of the rows' clipped ones, so it keeps to the same bound.
    """

    def __init__(
        self, job: ModelJob, data: SiloData, name: str, queries: Queries, patients: int
    ) -> None:
        super().__init__(job, data, name)
        noise = job.noise
        assert noise
        self._noise, self._queries = noise, queries
        by_visits: dict[int, list[int]] = defaultdict(list)
        for rows in data.rows.patients if data.rows.groups else ():
            by_visits[len(rows)] += rows
        self._by_visits = {it: data.rows.picked(by_visits[it]) for it in sorted(by_visits)}
        if data.rows and not by_visits:
            self._by_visits = {1: data.rows}
        [draw] = normals(data.secret, queries.count, 0, 1)
        count, least = (
            patients + draw * noise.count_deviation,
            _LEAST_COUNT * noise.count_deviation,
        )
        self._count = min(math.ceil(max(count, least)), MAX_EXAMPLES)

    def outcome(self) -> ModelResult:
        return ModelResult(rows=self._count, loss=None, parameters=super().outcome().parameters)

    def _gradient(self) -> array[float]:
        noise, length = self._noise, len(self._parameters)
        sums, gradient = array("f", [0]) * length, array("f", [0]) * length
        for visits, rows in self._by_visits.items():
            part = array("f", [0]) * length
            self._network.clipped_sum(
                self._parameters, rows.values, rows.classes, noise.clip, part, rows.targets
            )
            add_scaled(sums, part, 1 / visits)
        draws = normals(self._data.secret, self._queries.steps, self._step, length)
        add_scaled(sums, draws, noise.multiplier * noise.clip)
        add_scaled(gradient, sums, 1 / self._count)
        for bias in range(length - len(self._data.schema.labels), length):
            gradient[bias] *= max(1, _NOISY_BIAS_RATE / self._job.local.rate)
        return gradient


def network_job(
    job: ModelJob, design: NetworkDesign, rows: int, task: TaskName = "classes"
) -> TrainingJob:
    """Return the training job of a network's round.

    It covers the round's segment of one learning-rate schedule, and sees as many images at every
    silo.
    """
    images, position = job.local.steps * job.local.batch_size, job.position
    epochs = min(-(-images // rows), MAX_EPOCHS)
    plan = Plan(
        epochs=epochs,
        images_per_epoch=min(-(-images // epochs), rows),
        keep="last",
        anneal=True,
        warm_up=LAYER_WARM_UP,
        anneal_from=(position.round - 1) / position.rounds,
        anneal_to=position.round / position.rounds,
        shift=0 if task == "regression" else min(design.genome.input_shape[1:]) // _SIDE_PER_SHIFT,
        flip=design.flip,
    )
    # The trainer's own schedules would begin anew in each round.
    recipe = replace(
        design.hyperparameters,
        learning_rate=job.local.rate,
        batch_size=job.local.batch_size,
        learning_rate_delta=1.0,
        weight_decay_delta=1.0,
        momentum_delta=1.0,
    )
    weights, seed = design.weights(job.parameters), silo_seed(job.seed, job.silo, position)
    return training_job(design.genome, plan, recipe, weights=weights, seed=seed)


class NetworkSteps(Trainer):
    def __init__(self, job: ModelJob, data: SiloData, name: str, threads: int = 1) -> None:
        assert isinstance(job.design, NetworkDesign)
        schema, rows = data.schema, data.rows
        if not schema.images or rows.values.typecode != "B":
            raise FormatError("the job's network needs images, and the silo has none")
        images, objective = rows.examples, schema.objective
        scales, classes = job.design.scales, len(schema.labels)
        pack = Pack(
            schema.images.shape, classes, scales, images, images.picked([0]), objective=objective
        )
        super().__init__(
            network_job(job, job.design, len(rows), objective.task), name, pack, threads
        )
        self._design, self._name, self._rows = job.design, name, data.count

    def outcome(self) -> ModelResult:
        found = read_result(self.result(), self._name, self._design.genome)
        if isinstance(found, Trained):
            parameters = self._design.flat(found.weights)
            if is_sound(self._design, parameters):
                return ModelResult(rows=self._rows, loss=found.training.loss, parameters=parameters)
        return ModelResult(rows=self._rows, loss=None, parameters=None)


class NoSteps:
    """The empty round of a silo whose few rows are all held out."""

    done, progress = True, 1.0

    def __init__(self, job: ModelJob, data: SiloData) -> None:
        self._outcome = ModelResult(rows=data.count, loss=None, parameters=job.parameters)

    def advance(self) -> None:
        pass

    def checkpoint(self) -> bytes:
        return b""

    def restore(self, checkpoint: bytes) -> None:
        pass

    def outcome(self) -> ModelResult:
        return self._outcome
