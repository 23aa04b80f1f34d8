"""How long each job is, and which segment of the learning-rate schedule it covers.

The rate falls once over the whole budget. A job trains for the segment that its share of the
budget covers.
"""

import math
from dataclasses import dataclass

from msgspec.structs import replace

from exact_core.genome.graph import Genome
from exact_core.genome.recipe import Plan
from exact_core.limits import MAX_EPOCHS
from exact_core.search.budget import Usage
from exact_core.search.history import Trial
from exact_core.search.layers.settings import LayersSettings
from exact_core.search.problem import Problem
from exact_core.training.cost import image_work

_SEGMENTS = 15
# A job that ends after the budget is lost, and a machine's speed varies. So the last jobs each
# take only this share of the time that is left, until too little is left to be worth another.
_SHARE_OF_REST = 0.7
_NEGLIGIBLE_REST = 0.01
# Beside its validation, what a job takes to be issued and assimilated.
_HANDLING_SECONDS, _HANDLING_PER_WEIGHT = 0.2, 3e-7
_JOB_PER_OVERHEAD, _REST_PER_OVERHEAD = 20, 4
MOST_TIMES_USUAL_JOB = 4


@dataclass(frozen=True)
class Schedule:
    """The schedule of one network. `latest` is a finished job, which shows the workers' speed."""

    problem: Problem
    settings: LayersSettings
    genome: Genome
    usage: Usage
    latest: Trial | None

    def next_segment(self, usual: Plan) -> Plan:
        """Returns a plan that ends where the budget will stand when all jobs in flight are back."""
        usage, recipe = self.usage, self.settings.hyperparameters
        plan = self.problem.for_hosts(self.genome, usual, recipe, usage)
        start = end = 0.0
        if genomes := usage.budget.genomes:
            start, end = usage.evaluated / genomes, (usage.evaluated + usage.concurrency) / genomes
        if self._time_is_the_limit(plan):
            plan, least_rest = self._timed(plan)
            rest, total = usage.seconds_left - self._seconds(plan), usage.budget.seconds
            start = max(start, usage.seconds / total)
            end = max(end, 1.0 if rest < least_rest else 1 - rest / total)
        return replace(plan, anneal_from=min(start, 1.0), anneal_to=min(end, 1.0))

    def _time_is_the_limit(self, plan: Plan) -> bool:
        """Says whether the minutes run out first. If not, the seed alone decides the search."""
        usage = self.usage
        if not (usage.budget.minutes and usage.budget.genomes):
            return bool(usage.budget.minutes)
        in_turn = math.ceil(usage.genomes_left / usage.concurrency)
        return in_turn * self._seconds(plan) > _SHARE_OF_REST * usage.seconds_left

    def _timed(self, plan: Plan) -> tuple[Plan, float]:
        """Returns a plan that suits the time left, and the least time that is worth another."""
        if self.settings.fixes_job_length or self.problem.job_length:
            return plan, self._seconds(plan) / _SHARE_OF_REST
        data, budget, speed = self.problem.data, self.usage.budget, self._speed
        overhead = max(_HANDLING_SECONDS, _HANDLING_PER_WEIGHT * self.genome.trained_weights)
        overhead += image_work(self.genome, plan).operations(0, data.validation_images) / speed
        # The first job shows the true speed, so it is not made longer to save overhead.
        seconds = max(budget.seconds / _SEGMENTS, _JOB_PER_OVERHEAD * overhead * bool(self.latest))
        seconds = min(seconds, _SHARE_OF_REST * self.usage.seconds_left)
        most = plan.epochs * plan.epoch_images(data.training_images)
        if not budget.genomes:
            most *= MAX_EPOCHS if self.latest else MOST_TIMES_USUAL_JOB
        recipe = self.settings.hyperparameters
        plan = self.problem.lasting(self.genome, plan, recipe, seconds * speed, most)
        return plan, max(_NEGLIGIBLE_REST * budget.seconds, _REST_PER_OVERHEAD * overhead)

    def _seconds(self, plan: Plan) -> float:
        return self._operations(self.genome, plan) / self._speed

    @property
    def _speed(self) -> float:
        """Operations for each second of the search's running time."""
        trial = self.latest
        if trial and (seconds := (trial.returned_at or 0) - trial.issued_at) > 0:
            return self._operations(trial.genome, trial.plan) / seconds
        return self.problem.operations_per_second

    def _operations(self, genome: Genome, plan: Plan) -> float:
        return self.problem.cost(genome, plan, self.settings.hyperparameters).operations
