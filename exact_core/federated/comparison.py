"""A federation's optimizers against local, centralised and hand-made ones, on unseen rows."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from functools import cache, partial
from threading import Lock

from msgspec import Struct, structs

from exact_core.errors import DataError
from exact_core.federated.baselines import (
    ADAMW_GRID,
    BASELINES,
    FINE_TRIES,
    PLAIN_GRID,
    Choice,
    ShortAdam,
    best_choice,
)
from exact_core.federated.federation import FederationData, first_optimizer
from exact_core.federated.learner import Learner, RoundPosition
from exact_core.federated.optimizee import TrainingProblem
from exact_core.federated.round import learner_for, silo_seed
from exact_core.federated.rows import Rows
from exact_core.federated.scores import (
    MakeUpdater,
    Record,
    Summary,
    Trial,
    Validation,
    annealed,
    learned_updater,
    score_on_test,
    summarise,
    trained,
)
from exact_core.federated.settings import FederationSettings
from exact_core.federated.silo_file import read_holdout, read_silo
from exact_core.kernel.rng import Stream
from exact_core.optimizer import Optimizer


class Comparison(Struct, frozen=True):
    optimizers: dict[str, Summary]
    notes: list[str]

    def ranked(self) -> dict[str, Summary]:
        """Return the optimizers by their held-out loss, with those that diverged last."""
        loss = {name: it.final_loss or math.inf for name, it in self.optimizers.items()}
        return {name: self.optimizers[name] for name in sorted(loss, key=loss.__getitem__)}


def compare(
    settings: FederationSettings,
    data: FederationData,
    optimizers: Mapping[int, Optimizer],
    *,
    workers: int = 1,
    on_progress: Callable[[float], None] = lambda share: None,
) -> Comparison:
    """Compare the silos' `optimizers` after `settings.rounds` with the other optimizers.

    `workers` changes no figure.
    """
    experiment = Experiment(settings, data, on_progress)
    learned: dict[str, Callable[[int], Optimizer]] = {"lstm-federated": optimizers.__getitem__}
    with experiment.threads(workers) as pool:
        if experiment.public:
            central = pool.submit(experiment.centralised)
            learned |= {
                "lstm-local": experiment.local,
                "lstm-centralized": lambda _: central.result(),
            }
        arms: dict[str, Callable[[int], Record]] = {
            name: partial(experiment.learned, source) for name, source in learned.items()
        }
        arms |= {f"{name}-tuned": partial(experiment.tuned, name) for name in _TUNED}
        arms |= {f"{name}-default": partial(experiment.untuned, name) for name in BASELINES}
        arms["adamw-federated"] = experiment.shared_adamw
        running = {name: pool.map(run, experiment.problems) for name, run in arms.items()}
        summaries = {
            name: summarise(dict(zip(experiment.problems, records, strict=True)))
            for name, records in running.items()
        }
    notes = _notes(len(experiment.public), len(data.silos))
    return Comparison(Comparison(summaries, notes).ranked(), notes)


def _notes(public: int, silos: int) -> list[str]:
    if not public:
        return [
            "every silo is private, so there is no local or centralised optimizer, "
            "and tuning used the holdout's training rows"
        ]
    return ["only the public silos are compared"] if public < silos else []


_TUNED = {
    "adamw": (ShortAdam, ADAMW_GRID),
    **{name: (baseline.start, PLAIN_GRID) for name, baseline in BASELINES.items()},
}
# A silo that learns alone has no average to smooth its steps, and does best with shorter ones.
_LONE_RATE_SHARE = 0.4


class _AbandonedError(Exception):
    """Ends a thread whose result nobody waits for."""


class Experiment:
    """Meta-trains, tunes and scores optimizers under equal conditions.

    `problems` are the silos that are scored, each with the rows on which it may learn and tune.
    """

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
        silos = {silo: read_silo(file) for silo, file in files if file is not None}
        self.public = {silo: it.rows for silo, it in silos.items() if it.rows}
        self._tests = {silo: it.test for silo, it in silos.items()}
        scored = self.public or dict.fromkeys(settings.silos, self._holdout.training)
        if not all(scored.values()):
            raise DataError("there are no public rows to compare optimizers on")
        self.problems = {
            silo: TrainingProblem(common.schema, settings.hidden[silo - 1], rows, settings.training)
            for silo, rows in scored.items()
        }
        self._lock, self._work_done, self._abandoned = Lock(), 0.0, False
        self._on_progress, self._validation_loss = on_progress, cache(self._cross_validated)

    @contextmanager
    def threads(self, workers: int) -> Iterator[ThreadPoolExecutor]:
        """Yield a thread pool that an interrupt stops within an episode.

        Threads suffice because the kernels release the interpreter's lock.
        """
        pool = ThreadPoolExecutor(workers)
        try:
            yield pool
        finally:
            self._abandoned = True
            pool.shutdown(cancel_futures=True)

    def local(self, silo: int) -> Optimizer:
        """Return what the silo's own rounds learn when nothing is shared."""
        return self._rounds([self.problems[silo]], silo)

    def centralised(self) -> Optimizer:
        """Return one optimizer trained with all rows, shapes of model and episodes of all silos."""
        rows, training = Rows.pooled(list(self.public.values())), self._settings.training
        training = structs.replace(training, episodes=training.episodes * len(self.problems))
        problems = [
            replace(problem, rows=rows, training=training) for problem in self.problems.values()
        ]
        return self._rounds(problems, 0)

    def learned(self, source: Callable[[int], Optimizer], silo: int) -> Record:
        optimizer, problem = source(silo), self.problems[silo]
        if episodes := self._settings.evaluation.fine_tune_episodes:
            problem = replace(
                problem, training=structs.replace(problem.training, episodes=episodes)
            )
            seed = Stream(self._settings.seed, "fine-tuning", silo).bits()
            optimizer = self._meta_train(learner_for(optimizer, [problem], seed, RoundPosition()))
        return Record(self._trials(silo, partial(learned_updater, optimizer)))

    def untuned(self, name: str, silo: int) -> Record:
        start, rate = BASELINES[name]
        return Record(self._trials(silo, lambda *_: partial(start, rate)), rate)

    def tuned(self, name: str, silo: int) -> Record:
        choice = best_choice(_TUNED[name][1], partial(self._validation_loss, name, silo))
        return self._annealed(name, silo, choice)

    def shared_adamw(self, silo: int) -> Record:
        """The control: the silos agree on one rate and one decay, and share nothing else."""

        def loss_at(rate: float, decay: float) -> float:
            return math.fsum(
                len(problem.rows) * math.log(self._validation_loss("adamw", each, rate, decay))
                for each, problem in self.problems.items()
            )

        return self._annealed("adamw", silo, best_choice(ADAMW_GRID, loss_at))

    def _annealed(self, name: str, silo: int, choice: Choice) -> Record:
        return Record(self._trials(silo, partial(annealed, _TUNED[name][0], choice)), choice[0])

    def _rounds(self, problems: Sequence[TrainingProblem], silo: int) -> Optimizer:
        optimizer, rounds = first_optimizer(self._settings), self._settings.rounds
        if optimizer.corrects_adamw:
            training = problems[0].training
            training = structs.replace(training, meta_rate=_LONE_RATE_SHARE * training.meta_rate)
            problems = [replace(problem, training=training) for problem in problems]
        for position in (RoundPosition(round, rounds) for round in range(1, rounds + 1)):
            seed = silo_seed(self._settings.seed, silo, position)
            optimizer = self._meta_train(learner_for(optimizer, problems, seed, position))
        return optimizer

    def _meta_train(self, learner: Learner) -> Optimizer:
        while not learner.done:
            before = learner.progress
            learner.advance()
            self._spend((learner.progress - before) * learner.training.episodes)
        return learner.optimizer

    def _cross_validated(self, name: str, silo: int, rate: float, decay: float) -> float:
        problem, folds = self.problems[silo], self._settings.evaluation.tuning_seeds
        self._spend(folds * self._baseline_cost)
        validation = Validation(problem, self._seeds("tuning", folds), self._steps)
        return validation.loss(annealed(_TUNED[name][0], (rate, decay), problem, self._steps))

    def _trials(
        self, silo: int, updater_for: Callable[[TrainingProblem, int], MakeUpdater]
    ) -> list[Trial]:
        """Train and test a model for each seed, which fixes its start and its batches."""
        problem, test, trials = self.problems[silo], self._holdout.test or self._tests[silo], []
        problem = replace(problem, rows=self._holdout.training or problem.rows)
        for seed in self._seeds("evaluation", self._settings.evaluation.seeds):
            model = trained(problem, updater_for(problem, self._steps), seed, self._steps)
            trials.append(score_on_test(model, test))
            self._spend(self._baseline_cost)
        return trials

    def _seeds(self, purpose: str, count: int) -> list[int]:
        return [Stream(self._settings.seed, purpose, number).bits() for number in range(count)]

    def _spend(self, work: float) -> None:
        if self._abandoned:
            raise _AbandonedError
        with self._lock:
            self._work_done += work
            self._on_progress(min(self._work_done / self._work_in_all(), 1))

    @property
    def _baseline_cost(self) -> float:
        """What a model's training costs, in episodes. Only progress depends on it."""
        share = 0.5 if self._settings.inputs == "adamw" else 0.1
        return share * self._steps / self._settings.training.horizon

    def _work_in_all(self) -> float:
        training, evaluation = self._settings.training, self._settings.evaluation
        arms = 3 if self.public else 1
        episodes = (arms - 1) * self._settings.rounds * training.episodes
        episodes += arms * evaluation.fine_tune_episodes
        tries = sum(len(grid) + FINE_TRIES // 2 for _, grid in _TUNED.values())
        trials = (arms + len(_TUNED) + len(BASELINES) + 1) * evaluation.seeds
        trials += tries * evaluation.tuning_seeds
        return len(self.problems) * (episodes + trials * self._baseline_cost)
