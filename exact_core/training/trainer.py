"""Runs a training job a batch at a time, so that it can stop and resume between any two."""

import math
from collections.abc import Hashable
from dataclasses import replace
from functools import lru_cache
from typing import Annotated, Literal

from msgspec import Meta
from msgspec.structs import astuple

from exact_core.data.examples import Examples, Pack
from exact_core.errors import DataError, GenomeError
from exact_core.formats.document import digest_of
from exact_core.formats.job import TRAINING_JOB, TrainingJob, read_job
from exact_core.formats.network import read_weights, write_weights
from exact_core.formats.pack import data_digest, read_pack
from exact_core.formats.preamble import begin_answer, open_answer
from exact_core.formats.result import (
    Diverged,
    Result,
    Score,
    Trained,
    largest_result_bytes,
    read_result,
    read_result_records,
    write_result,
    write_result_records,
)
from exact_core.genome.recipe import is_mirrored
from exact_core.job_kind import JobKind
from exact_core.kernel.layer_spec import Augmentation
from exact_core.kernel.opencl.kernels import Kernels
from exact_core.kernel.rng import Stream
from exact_core.limits import MAX_LEARNED_WEIGHTS
from exact_core.training import cost
from exact_core.training.architecture import augmentation_of
from exact_core.training.evaluation import extend_score
from exact_core.training.network import Layers, build_network, complete_weights, in_bfloat16
from exact_core.training.sampling import drawn
from exact_core.training.updates import Learned, Moment, Momentum, UpdateRule

# Each epoch trains, and is then scored as the plan says. The kept weights are validated last.
# Checkpoints hold these words, so they keep their spelling: "judge" scores an epoch.
Phase = Literal["train", "judge", "validate", "done"]


class Trainer:
    _phase: Phase
    _epoch: int
    _trained: Score
    _scored: Score

    def __init__(self, job: TrainingJob, job_digest: str, pack: Pack, threads: int = 1) -> None:
        _check_fit(job, pack)
        self._job, self._job_digest, self._pack = job, job_digest, pack
        self._epoch_images = job.plan.epoch_images(len(pack.training))
        self._batch_size = min(job.hyperparameters.batch_size, self._epoch_images)
        self._epoch_steps = -(-self._epoch_images // self._batch_size)
        weights = complete_weights(job.weights, job.genome, job.seed).with_filters(pack.frozen)
        self._network = build_network(
            job.genome,
            weights,
            job.hyperparameters,
            pack.scales,
            self._batch_size,
            mirrored=is_mirrored(job.genome, job.plan),
            threads=threads,
            objective=pack.objective,
        )
        self._rule: UpdateRule = (
            Learned(self._network, job.optimizer)
            if job.optimizer
            else Momentum(self._network, job.hyperparameters, job.plan.epochs)
        )
        self._work = cost.image_work(job.genome, job.plan)
        sizes = len(pack.training), len(pack.validation)
        self._all_operations = cost.job_operations(job.genome, job.plan, *sizes)
        self._kept: Result | None = None
        self._begin_epoch(1)

    @property
    def done(self) -> bool:
        return self._phase == "done"

    @property
    def images_trained(self) -> int:
        return (self._epoch - 1) * self._epoch_images + self._trained.examples

    @property
    def progress(self) -> float:
        if self.done:
            return 1.0
        each_epoch = len(self._selection_set or ())
        scored = (self._epoch - (self._phase != "validate")) * each_epoch + self._scored.examples
        return self._work.operations(self.images_trained, scored) / self._all_operations

    def advance(self) -> None:
        """Trains on one batch, or scores a few images."""
        if self._phase == "train":
            self._train_batch()
        elif self._phase == "judge":
            if self._selection_set is None or self._score_slice(self._selection_set):
                self._end_epoch()
        elif self._phase == "validate" and self._score_slice(self._pack.validation):
            assert isinstance(self._kept, Trained)
            self._finish(replace(self._kept, validation=self._scored))

    @property
    def layer_workload(self) -> Hashable | None:
        """What decides the time of a step. None for single maps."""
        return (self._work, self._batch_size) if self._job.genome.has_layers else None

    def move_to(self, kernels: Kernels) -> None:
        """Goes on on a device. From here on, any call may raise `DeviceError`."""
        assert isinstance(self._network, Layers)
        self._network.move_to(kernels)

    def result(self) -> bytes:
        if not self.done or self._kept is None:
            raise RuntimeError("the job is not finished")
        return write_result(self._kept, self._job_digest, self._job.genome)

    def checkpoint(self) -> bytes:
        genome = self._job.genome
        writer = begin_answer("checkpoint", self._job_digest)
        writer.record("stage", self._phase)
        if not self.done:
            writer.record("epoch", self._epoch)
            writer.record("trained", *astuple(self._trained))
            writer.record("scored", *astuple(self._scored))
            write_weights(writer, genome, self._network.weights())
            self._rule.write_state(writer)
        if self._kept:
            write_result_records(writer, genome, self._kept)
        return writer.finish()

    def restore(self, checkpoint: bytes) -> None:
        genome = self._job.genome
        reader = open_answer(checkpoint, "checkpoint", self._job_digest)
        phase = reader.value("stage", Phase)
        if phase != "done":
            epochs = Meta(ge=1, le=self._job.plan.epochs)
            self._begin_epoch(reader.value("epoch", Annotated[int, epochs]))
            self._trained = reader.record("trained", Score)
            self._scored = reader.record("scored", Score)
            self._network.set_weights(read_weights(reader, genome).with_filters(self._pack.frozen))
            self._rule.read_state(reader)
        self._phase = phase
        if self._epoch > 1 or phase in ("validate", "done"):
            self._kept = read_result_records(reader, genome)
        reader.finish()

    @property
    def _selection_set(self) -> Examples | None:
        """The examples that decide which epoch is kept."""
        by_rule = {"best-training": self._pack.training, "best-validation": self._pack.validation}
        return by_rule.get(self._job.plan.keep)

    @property
    def steps_taken(self) -> int:
        return (self._epoch - 1) * self._epoch_steps - (-self._trained.examples // self._batch_size)

    def _begin_epoch(self, epoch: int) -> None:
        self._epoch = epoch
        self._phase = "train"
        self._trained = self._scored = Score()
        stream, labels = Stream(self._job.seed, "shuffle", epoch), self._pack.training.labels
        self._order = drawn(labels, self._epoch_images, stream, balanced=self._job.plan.balanced)

    def _train_batch(self) -> None:
        job, training, network = self._job, self._pack.training, self._network
        step, before = self.steps_taken, self._trained.examples
        batch = self._order[before : before + self._batch_size]
        noise = Stream(job.seed, "noise", step)
        seen = math.inf if job.weights.norms else self.images_trained
        error, correct = network.backpropagate(training, batch, noise, job.plan, seen)
        multiplier = job.plan.rate_multiplier(step / (job.plan.epochs * self._epoch_steps))
        self._rule.step(Moment(self._epoch, before, len(batch), multiplier))
        self._trained += Score(error, correct, len(batch))
        if not (network.is_finite() and math.isfinite(error)):
            self._finish(Diverged(self.steps_taken))
        elif self._trained.examples == self._epoch_images:
            self._phase = "judge"
            if job.plan.bfloat16 and (job.plan.keep != "last" or self._epoch == job.plan.epochs):
                network.set_weights(in_bfloat16(network.weights()).with_filters(self._pack.frozen))

    def _score_slice(self, examples: Examples) -> bool:
        """Scores the next slice, and returns whether all the examples now have a finite score."""
        self._scored = extend_score(self._scored, self._network, examples)
        if not math.isfinite(self._scored.error):
            self._finish(Diverged(self.steps_taken))
            return False
        return self._scored.examples == len(examples)

    def _end_epoch(self) -> None:
        plan, kept = self._job.plan, self._kept
        by_training = plan.keep == "best-training"
        if (
            not isinstance(kept, Trained)
            or plan.keep == "last"
            or self._scored.error < (kept.training if by_training else kept.validation).error
        ):
            self._kept = kept = Trained(
                epoch=self._epoch,
                training=self._scored if by_training else self._trained,
                validation=Score() if by_training else self._scored,
                weights=self._network.weights(),
            )
        elif by_training:
            self._network.set_weights(kept.weights.with_filters(self._pack.frozen))
            self._rule.restart()

        if self._epoch < plan.epochs and not plan.stops_early(self._epoch, self._trained.loss):
            self._begin_epoch(self._epoch + 1)
        elif plan.keep == "best-validation":
            self._finish(kept)
        else:
            self._phase, self._scored = "validate", Score()

    def _finish(self, result: Result) -> None:
        self._kept, self._phase = result, "done"


def _check_fit(job: TrainingJob, pack: Pack) -> None:
    takes = (*job.genome.input_shape, job.genome.classes)
    has = (*pack.shape, pack.classes)
    if job.optimizer and job.genome.cost.weights > MAX_LEARNED_WEIGHTS:
        raise GenomeError(f"a learned optimizer trains at most {MAX_LEARNED_WEIGHTS:,} weights")
    if job.optimizer and job.genome.trained_weights < job.genome.cost.weights:
        raise GenomeError("a learned optimizer cannot leave filters frozen")
    simple = Augmentation(shift=job.plan.shift, flip=job.plan.flip)
    if not job.genome.has_layers and (
        augmentation_of(job.plan) != simple or job.hyperparameters.label_smoothing
    ):
        raise GenomeError(
            "label smoothing, and augmentations other than shift and flip, need a network of layers"
        )
    if takes != has:
        describe = "{}x{}x{} images (channels, height, width) in {} classes".format
        raise DataError(f"the network takes {describe(*takes)}, but the data has {describe(*has)}")


def start_training(content: bytes, data: bytes, threads: int) -> Trainer:
    job = read_job(content)
    return Trainer(job, digest_of(content), _checked_pack(data, job.data_digest), threads)


# A worker runs job after job on one pack, and hashing it can take longer than a short job.
@lru_cache(maxsize=1)
def _checked_pack(data: bytes, digest: str) -> Pack:
    if data_digest(data) != digest:
        raise DataError("the data file is not the one that the job names")
    return read_pack(data)


def _check(result: bytes, job: TrainingJob, content: bytes, _: object) -> Result:
    return read_result(result, digest_of(content), job.genome)


TRAINING = JobKind(
    file_type=TRAINING_JOB,
    read=read_job,
    start=start_training,
    cost=cost.training_cost,
    largest_result=lambda job: largest_result_bytes(job.genome),
    check=_check,
)
