"""Whether a budget has room for trials of other designs, how long they are, and when they end."""

import math
from statistics import harmonic_mean
from typing import Self

from msgspec import Struct

from exact_core.search.budget import ALWAYS_IN_FLIGHT, HOST_OPERATIONS_PER_SECOND, Usage
from exact_core.search.layers.design import Space
from exact_core.search.layers.halving import REDUCTION
from exact_core.search.layers.sizing import usual_plan
from exact_core.search.problem import Problem
from exact_core.training.cost import image_work

FEWEST_GENOMES = 24
LARGEST_SHARE = 0.8

_FEWEST_ROUND_TRIPS, _USUAL_ROUND_TRIPS = 10, 15
# A network that cannot see its images this often has no time to spare.
_FEWEST_PASSES = 60
_LONGEST_TRIAL = 1 / 18  # Of what one worker does in the whole search.
_MOST_RUNGS = 4
# Below this, handling a job takes much of its time.
_SHORTEST_SECONDS = 1.0
# In usual jobs. A budget of genomes gains nothing from shorter ones.
_SHORTEST_JOBS, _LEAST_LONGEST_JOBS = 0.25, 2
# The share by which the usual network's loss may rise for lack of the trials' time.
_TOLERATED_LOSS = 0.08
# Where the signs of a class are faint, the curve is flat because learning has not yet begun.
_LEAST_SHED = 0.25


class Ration(Struct, frozen=True):
    """The `seconds` of a trial on each rung, at a `speed` in operations a second.

    is_timed: the seconds are true ones, so each design's own speed is measured and replaces that.
    """

    seconds: tuple[float, ...]
    speed: float
    is_timed: bool

    @classmethod
    def of(cls, problem: Problem, space: Space, usage: Usage) -> Self | None:
        """Returns None if the usual network needs the whole budget."""
        settings, budget, length = space.settings, usage.budget, problem.job_length
        genomes = budget.genomes or math.inf
        jobs = genomes / usage.concurrency
        if length:  # The number of hosts is not known yet.
            jobs = min(genomes / max(usage.concurrency, ALWAYS_IN_FLIGHT), _USUAL_ROUND_TRIPS)
        is_short = genomes < FEWEST_GENOMES or jobs < _FEWEST_ROUND_TRIPS
        is_fixed = settings.fixes_job_length or (length and length.is_fixed)
        if is_short or is_fixed or (problem.given_genome and not problem.is_pretrained):
            return None
        genome, plan = space.usual_genome, usual_plan(settings, space.data)
        a_pass = image_work(genome, plan).training * space.data.training_images
        short_job = problem.cost(genome, plan, settings.hyperparameters).operations
        plan = problem.for_hosts(genome, plan, settings.hyperparameters, usage)
        job = problem.cost(genome, plan, settings.hyperparameters).operations

        speed = usage.host_speed if length else problem.operations_per_second
        in_time = speed * budget.seconds
        by_time = in_time < job * jobs or not budget.genomes
        work = in_time if by_time else job * jobs
        if work < _FEWEST_PASSES * a_pass:
            return None

        # This machine's speed must not shape a search that its seed alone decides.
        speed = speed if by_time or length else HOST_OPERATIONS_PER_SECOND
        longest = max(_LONGEST_TRIAL * work, 0 if by_time else _LEAST_LONGEST_JOBS * job) / speed
        longest = min(longest, length.seconds) if length else longest
        least_work = _SHORTEST_JOBS * (short_job if by_time else job)
        shortest = max(least_work / speed, _SHORTEST_SECONDS * by_time)
        lengths = (longest / REDUCTION**below for below in reversed(range(_MOST_RUNGS)))
        seconds = tuple(it for it in lengths if it >= shortest)
        return cls(seconds, speed, by_time and not length) if len(seconds) > 1 else None

    def share_to_top(self, rung: int, usage: Usage) -> float:
        """Returns the share of the budget that passes while a design climbs from this rung on."""
        round_trip = usage.concurrency / (usage.budget.genomes or math.inf)
        # While a long trial is away, the other workers finish several of the mean length.
        mean = harmonic_mean(self.seconds) if usage.concurrency > 1 else math.inf
        return sum(
            max(seconds / usage.budget.seconds, round_trip * max(seconds / mean, 1))
            for seconds in self.seconds[rung:]
        )


def steepness(
    losses: tuple[float, float], training_error: float, validation_error: float, passes: float
) -> float:
    """Returns the share of its loss that a network may still shed by training three times as long.

    That is what it shed between the two `losses`, unless it has learned its images by heart.
    A batch's statistics blur a regression's training error, so many `passes` count as a sign too.
    """
    shed = max(1 - losses[1] / losses[0], _LEAST_SHED) if losses[0] else 0
    unlearned = training_error / validation_error if validation_error else 0
    return shed * min(unlearned, _FEWEST_PASSES / passes, 1)


def share_for_trials(steep: float) -> float:
    """Returns the share of the budget that the usual network can spare."""
    spare = 1 - math.pow(REDUCTION, -_TOLERATED_LOSS / steep) if steep else 1
    return round(min(spare, LARGEST_SHARE), 3)
