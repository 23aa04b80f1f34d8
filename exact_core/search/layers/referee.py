"""Scoring a race's trials, and deciding which design leads."""

import math
from dataclasses import dataclass

from msgspec.structs import replace

from exact_core.genome.weights import Weights
from exact_core.search.budget import Usage
from exact_core.search.history import History, Trial
from exact_core.search.layers import rationing
from exact_core.search.layers.comparison import Losses
from exact_core.search.layers.halving import Entry
from exact_core.search.layers.race import Heat, Race
from exact_core.search.population import Member
from exact_core.search.scoring import Arrival, Scorer
from exact_core.search.strategy import Verdict

# Short trials favour small networks and weak augmentation, the more so the steeper the curve.
_HANDICAP_PER_STEEPNESS = 0.5
# A network that a limit keeps small soon stops improving, and then only its design can gain.
_UNDER_A_LIMIT = 0.4


@dataclass(frozen=True)
class Referee:
    scorer: Scorer
    is_limited: bool

    def tell(
        self, race: Race, usage: Usage, history: History, arrival: Arrival
    ) -> tuple[Race, Verdict]:
        trial, weights = arrival.trial, arrival.result.weights
        heat, passed_over = Heat.of(trial.memo), Verdict(arrival.score, weights)
        if race.end or (heat.is_usual and heat.rung != len(race.usual)):
            return race, passed_over
        losses, speed = self._losses(history, trial.number, weights), race.ration.speed
        if not math.isfinite(losses.mean):
            return race, Verdict(arrival.score, reason="its weights give no finite score")
        if race.ration.is_timed and (seconds := usage.seconds - trial.issued_at) > 0:
            work = self.scorer.problem.cost(trial.genome, trial.plan, trial.hyperparameters)
            speed = work.operations / seconds
        entry = Entry(losses.mean, trial.number, heat.design, speed, is_promoted=heat.is_usual)
        leader = race.leader_in(history)

        race = race.with_rung(heat.rung, race.rungs[heat.rung].with_entry(entry))
        if heat.is_usual:
            race = replace(race, usual=(*race.usual, entry), usual_job=None)
            if heat.rung == race.top:
                data, plan = self.scorer.problem.data, trial.plan
                errors = 1 - data.task.merit(arrival.result.training), losses.error_rate
                images = data.training_images
                passes = plan.epochs * plan.epoch_images(images) / images
                steepness = rationing.steepness((race.usual[-2].loss, entry.loss), *errors, passes)
                steepness *= _UNDER_A_LIMIT if self.is_limited else 1
                race = replace(race, steepness=steepness)
        if not self._takes_lead(race, history, heat, losses, leader):
            return race, passed_over
        race = replace(race, challenger=None if heat.is_usual else entry)
        return race, Verdict(arrival.score, weights, joins=True, evicted=leader)

    def after_training(
        self, race: Race, history: History, trial: Trial, verdict: Verdict
    ) -> Verdict:
        """Lets the winner's finished training replace its trial, unless that is clearly better.

        The trial's score was the luckiest of many, so it would too often stay the best.
        """
        is_finished = verdict.joins and trial.plan.anneal_to == 1
        if not (is_finished and verdict.weights and (leader := race.leader_in(history))):
            return verdict
        before = self._losses(history, leader.number, history.weights(leader.number))
        after = self._losses(history, trial.number, verdict.weights)
        is_worse = before.beat(after, self.scorer.race_images, tries=1)
        return verdict if is_worse else verdict._replace(evicted=leader)

    def _takes_lead(
        self, race: Race, history: History, heat: Heat, losses: Losses, leader: Member | None
    ) -> bool:
        if heat.is_usual and not (leader and race.challenger):
            return True
        if heat.rung < race.top:
            return False
        if not leader:
            return True
        if race.challenger and not heat.is_usual:
            return losses.mean < race.challenger.loss
        leading = self._losses(history, leader.number, history.weights(leader.number))
        usual, other = (losses, leading) if heat.is_usual else (leading, losses)
        handicapped = usual.scaled(1 - _HANDICAP_PER_STEEPNESS * race.steepness)
        other_wins = other.beat(handicapped, self.scorer.race_images, race.rungs[-1].ended)
        return other_wins != heat.is_usual

    def _losses(self, history: History, number: int, weights: Weights) -> Losses:
        model = self.scorer.model(history.trial(number), weights)
        return Losses.of(model, self.scorer.race_images, balanced=self.scorer.metric != "accuracy")
