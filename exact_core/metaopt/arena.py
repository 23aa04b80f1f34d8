"""Where optimizers are meta-trained, tuned and judged under equal conditions."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from threading import Lock

from msgspec import structs

from exact_core.formats.silo import read_holdout, read_silo
from exact_core.kernel.rng import Stream
from exact_core.metaopt.baselines import BASELINES, TUNING_TRIES, best_rate
from exact_core.metaopt.federation import FederationData, first_optimizer
from exact_core.metaopt.learner import Learner, Stage
from exact_core.metaopt.optimizee import Task, mean
from exact_core.metaopt.optimizer import Optimizer, Stepper
from exact_core.metaopt.round import silo_seed
from exact_core.metaopt.rows import Rows
from exact_core.metaopt.scores import MakeMover, Record, Trial, judge, trained
from exact_core.metaopt.settings import FederationSettings

# What a step of a hand-made optimizer costs, in steps of the LSTM. Only progress depends on it.
_BASELINE_COST = 0.1


class _AbandonedError(Exception):
    """Ends a thread whose result nobody waits for."""


class Arena:
    """`tasks` are the silos that are judged, each with the rows on which it may learn and tune."""

    def __init__(
        self,
        settings: FederationSettings,
        data: FederationData,
        on_progress: Callable[[float], None] = lambda share: None,
    ) -> None:
        self._settings, self._holdout = settings, read_holdout(data.holdout)
        self._steps = settings.evaluation.steps or settings.training.horizon
        common = read_silo(data.common)
        files = zip(settings.silos, data.silos, strict=True)
        self.public = {silo: read_silo(file).rows for silo, file in files if file is not None}
        self.tasks = {
            silo: Task(common.schema, settings.hidden[silo - 1], rows, settings.training)
            for silo, rows in (self.public or dict.fromkeys(settings.silos, common.probe)).items()
        }
        self._lock, self._work_done, self._abandoned = Lock(), 0.0, False
        self._on_progress = on_progress

    @contextmanager
    def threads(self, workers: int) -> Iterator[ThreadPoolExecutor]:
        """The kernels release the interpreter's lock. An interrupt stops all within an episode."""
        pool = ThreadPoolExecutor(workers)
        try:
            yield pool
        finally:
            self._abandoned = True
            pool.shutdown(cancel_futures=True)

    def local(self, silo: int) -> Optimizer:
        """What the silo's own rounds give when nothing is shared."""
        return self._rounds([self.tasks[silo]], silo)

    def centralised(self) -> Optimizer:
        """One optimizer with all rows, all shapes of model and all silos' episodes."""
        rows, training = Rows.pooled(list(self.public.values())), self._settings.training
        training = structs.replace(training, episodes=training.episodes * len(self.tasks))
        tasks = [replace(task, rows=rows, training=training) for task in self.tasks.values()]
        return self._rounds(tasks, 0)

    def learned(self, source: Callable[[int], Optimizer], silo: int) -> Record:
        optimizer, task = source(silo), self.tasks[silo]
        if episodes := self._settings.evaluation.fine_tune_episodes:
            task = replace(task, training=structs.replace(task.training, episodes=episodes))
            seed = Stream(self._settings.seed, "fine-tuning", silo).bits()
            optimizer = self._meta_train(Learner(optimizer, [task], seed, Stage()))
        return Record(self._trials(silo, partial(Stepper, optimizer), 1))

    def hand_made(self, name: str, silo: int, *, tuned: bool) -> Record:
        start, rate = BASELINES[name]
        if tuned:
            rate = best_rate(lambda rate: self._tuning_loss(silo, partial(start, rate)))
        return Record(self._trials(silo, partial(start, rate), _BASELINE_COST), rate)

    def _rounds(self, tasks: Sequence[Task], silo: int) -> Optimizer:
        optimizer, rounds = first_optimizer(self._settings), self._settings.rounds
        for stage in (Stage(round, rounds) for round in range(1, rounds + 1)):
            seed = silo_seed(self._settings.seed, silo, stage)
            optimizer = self._meta_train(Learner(optimizer, tasks, seed, stage))
        return optimizer

    def _meta_train(self, learner: Learner) -> Optimizer:
        horizon = learner.training.horizon
        while not learner.done:
            learner.advance()
            self._spend(horizon / math.ceil(horizon / learner.training.unroll))
        return learner.optimizer

    def _tuning_loss(self, silo: int, make_mover: MakeMover) -> float:
        losses = []
        for seed in self._seeds("tuning", self._settings.evaluation.tuning_seeds):
            model = trained(self.tasks[silo], make_mover, seed, self._steps)
            losses.append(math.inf if model.diverged else mean(model.losses))
            self._spend(self._steps * _BASELINE_COST)
        return mean(losses)

    def _trials(self, silo: int, make_mover: MakeMover, cost: float) -> list[Trial]:
        """Every optimizer gets the same first parameters and the same batches."""
        task, trials = replace(self.tasks[silo], rows=self._holdout.training), []
        for seed in self._seeds("evaluation", self._settings.evaluation.seeds):
            trials.append(judge(trained(task, make_mover, seed, self._steps), self._holdout.test))
            self._spend(self._steps * cost)
        return trials

    def _seeds(self, purpose: str, count: int) -> list[int]:
        return [Stream(self._settings.seed, purpose, number).bits() for number in range(count)]

    def _spend(self, work: float) -> None:
        if self._abandoned:
            raise _AbandonedError
        with self._lock:
            self._work_done += work
            self._on_progress(min(self._work_done / self._work_in_all(), 1))

    def _work_in_all(self) -> float:
        training, evaluation = self._settings.training, self._settings.evaluation
        arms = 3 if self.public else 1
        episodes = (arms - 1) * self._settings.rounds * training.episodes
        episodes += arms * evaluation.fine_tune_episodes
        tries = len(BASELINES) * (2 * evaluation.seeds + TUNING_TRIES * evaluation.tuning_seeds)
        trials = arms * evaluation.seeds + _BASELINE_COST * tries
        return len(self.tasks) * (episodes * training.horizon + trials * self._steps)
