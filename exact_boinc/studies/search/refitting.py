"""Repeating a search's choices on some of its images, and training a chosen network afresh."""

import dataclasses
import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple, Self

from msgspec import Struct
from msgspec.structs import replace

from exact_boinc.studies.search import records
from exact_boinc.studies.search.decisions import get_state
from exact_boinc.studies.search.rows import StoredHistory
from exact_boinc.studies.search.search import Search
from exact_boinc.studies.study import StudyError
from exact_core.data.examples import Examples, Pack, PreparedData
from exact_core.formats.job import TrainingJob, training_job
from exact_core.formats.model import Model
from exact_core.formats.result import Diverged, Result, read_result
from exact_core.genome.graph import Genome
from exact_core.genome.weights import Weights
from exact_core.job_kind import run_to_end
from exact_core.kernel.rng import Stream
from exact_core.search.budget import Budget, Usage
from exact_core.search.history import Trial
from exact_core.search.layers.rationing import FEWEST_GENOMES
from exact_core.search.population import Member, Population
from exact_core.search.presets import AnyStrategy
from exact_core.search.problem import MemoryLoader, summarise
from exact_core.search.scoring import Arrival
from exact_core.training.accelerator import Accelerator
from exact_core.training.network import complete_weights
from exact_core.training.trainer import Trainer

Show = Callable[[float], None]

# A fit sees as many images as the search did, up to the larger of these two amounts.
_MOST_PASSES, _MOST_IMAGES = 50, 100_000
# Enough jobs for one network's augmentations to be tried at a tenth of its schedule.
_SEGMENTS = 10
_MOST_FOR_A_RACE = 60
# A fold's evolution may cost as much as so many of the longest fits.
_FITS_FOR_EVOLUTION = 20


class Choice(NamedTuple):
    """A network with its recipe and augmentations, and the strategy that chose them."""

    strategy: AnyStrategy
    state: Struct
    trial: Trial


@dataclass(frozen=True)
class Refitter:
    """Has a fit's `epochs`, and the `genomes` of a repeated search. `best` is the search's own."""

    search: Search
    best: Choice
    epochs: int
    genomes: int
    threads: int
    accelerator: Accelerator | None

    @classmethod
    def of(
        cls,
        search: Search,
        epochs: int | None,
        genomes: int | None,
        threads: int,
        accelerator: Accelerator | None = None,
    ) -> Self:
        """Fills in what is not given from the search's length, on which no label has a say."""
        strategy, images = search.strategy, search.data.training_images
        best, state = search.store.read(
            lambda it: (
                StoredHistory(it, search).trial(records.chosen(search, None).number),
                get_state(it, search),
            )
        )
        usual, done = strategy.plan(strategy.state_type()), records.genomes(search)
        seen = sum(
            it.training.examples * ((it.kept_epoch or 0) if usual.keep == "last" else usual.epochs)
            for it in done
            if it.training
        )
        most = max(_MOST_PASSES, math.ceil(_MOST_IMAGES / images))
        epochs = epochs or max(min(round(seen / images), most), 1)
        if best.genome.has_layers and any(it.operators for it in done):
            genomes = genomes or min(max(len(done), FEWEST_GENOMES), _MOST_FOR_A_RACE)
        if best.genome.has_layers:
            affordable = min(_SEGMENTS, epochs)
        else:
            job_images = usual.epochs * usual.epoch_images(images)
            affordable = _FITS_FOR_EVOLUTION * most * images // job_images
        genomes = genomes or max(min(search.progress().evaluated, affordable), 1)
        return cls(search, Choice(strategy, state, best), epochs, genomes, threads, accelerator)

    def choose(self, training: Examples, validation: Examples, show: Show) -> Choice:
        """Runs the search's strategy from its beginning, one job at a time, on these images."""
        pack = self._pack(training, validation)
        strategy = self._strategy_on(pack)
        history, state = _History(strategy.settings.population.size), strategy.state_type()
        for done in range(self.genomes):
            number, usage = done + 1, Usage(Budget(self.genomes), issued=done, evaluated=done)
            state, asked = strategy.ask(state, usage, history)
            plan, recipe = asked.plan, asked.hyperparameters
            if asked.genome.has_layers and not asked.memo:  # It is a segment of one training.
                epochs = math.ceil(self.epochs / self.genomes)
                plan = replace(plan, epochs=epochs, images_per_epoch=0)
            job = strategy.problem.job(number, asked.genome, plan, recipe, asked.weights)
            parts = asked.parents, job.genome, recipe, job.plan, asked.tag
            trial = Trial(number, *parts, issued_at=0, returned_at=0, memo=asked.memo)
            if self.genomes == 1:
                return Choice(strategy, state, trial)
            history.trials[number], history.running = trial, job
            result = self._train(job, pack, within(show, done, self.genomes))
            if not isinstance(result, Diverged):
                usage = usage._replace(issued=number, in_flight=1)
                arrival = Arrival(trial, result, strategy.scorer)
                state, verdict = strategy.tell(state, usage, history, arrival)
                if verdict.evicted:
                    del history.members[verdict.evicted.number]
                if verdict.joins and verdict.weights:
                    history.members[number] = trial.as_member(verdict.score.error), verdict.weights
        if not history.members:
            raise StudyError("every genome diverged on the images of a fold")
        return Choice(strategy, state, history.trial(history.population().members[0].number))

    def fit(self, choice: Choice, images: Examples, turn: int, show: Show) -> Model:
        """Trains the chosen network from the search's first weights, in one annealing."""
        strategy, state, trial = choice
        plan = replace(
            trial.plan,
            epochs=self.epochs,
            images_per_epoch=0,
            keep="last",
            early_stop_loss=0.0,
            anneal_from=0.0,
            anneal_to=1.0,
        )
        recipe, weights = strategy.refit(state, trial)
        seed, optimizer = Stream(self.search.seed, "fit", turn).bits(), strategy.problem.optimizer
        job = training_job(
            trial.genome, plan, recipe, weights=weights, seed=seed >> 1, optimizer=optimizer
        )
        unused = images.picked([0])  # A job must have validation images.
        if isinstance(result := self._train(job, self._pack(images, unused), show), Diverged):
            raise StudyError(f"fit {turn + 1} diverged at step {result.step}")
        return strategy.scorer.model(trial, result.weights)

    def _strategy_on(self, pack: Pack) -> AnyStrategy:
        search, own = self.search, self.search.strategy
        data = PreparedData(pack, pack.validation, search.data.labels, search.data.preprocessing)
        problem = dataclasses.replace(
            own.problem,
            data=summarise(data),
            loader=MemoryLoader(data, search.starting_weights()),
            # One without weights is an earlier search's, which these images may have chosen.
            given_genome=own.problem.given_genome if search.first_weights else None,
            job_length=None,
        )
        return type(own)(own.settings, problem)

    def _pack(self, training: Examples, validation: Examples) -> Pack:
        data, frozen = self.search.data, self.search.frozen_filters()
        return Pack(
            data.shape, data.classes, data.scales, training, validation, frozen, data.objective
        )

    def _train(self, job: TrainingJob, pack: Pack, show: Show) -> Result:
        start = partial(Trainer, job, "", pack, self.threads)
        run = self.accelerator.run(start) if self.accelerator else start()
        content = run_to_end(run, lambda run: show(run.progress))
        return read_result(content, "", job.genome)


def within(show: Show, step: int, steps: int) -> Show:
    """Returns a function that shows the progress of one step among several."""
    return lambda done: show((step + done) / steps)


@dataclass
class _History:
    """The `History` of a search in memory, which has one job `running` at most."""

    size: int
    running: TrainingJob | None = None
    trials: dict[int, Trial] = field(default_factory=dict)
    members: dict[int, tuple[Member, Weights]] = field(default_factory=dict)

    def population(self) -> Population:
        return Population((member for member, _ in self.members.values()), self.size)

    def genome(self, number: int) -> Genome:
        return self.trials[number].genome

    def trial(self, number: int) -> Trial:
        return self.trials[number]

    def start(self, number: int) -> Weights:
        assert self.running
        return complete_weights(self.running.weights, self.running.genome, self.running.seed)

    def weights(self, number: int) -> Weights:
        return self.members[number][1] if number in self.members else Weights()
