"""Judging a result by its siblings: whether to merge it, and whether its change is a gain.

One job's score is too noisy to select by. So a change of structure or of a hyperparameter, the
*challenger*, is tried by several jobs, and adopted only if they clearly beat the plain copies.
Their shared genes are merged either way, so a trial costs the lineage little.
"""

import math
from statistics import fmean, median, variance
from typing import Literal, NamedTuple, get_args

from msgspec import Struct
from msgspec.structs import replace

from exact_core.genome.recipe import Hyperparameters
from exact_core.kernel.rng import Stream
from exact_core.limits import MAX_BATCH_SIZE

Trial = Literal["structure", "hyperparameters"]

_FEWEST_PEERS, _MOST_PEERS = 3, 32
_NEAREST, _FARTHEST = 0.2, 2
_LOSS_DEVIATIONS, _LEAST_LOSS_MARGIN = 6, 0.15
# Next to siblings that make no mistakes, any loss would look wild.
_LEAST_LOSS = 0.02

_FEWEST_TRIES, _MOST_TRIES = 4, 16
_MOST_CHALLENGERS = 32
_STANDARD_ERRORS = 3
_LUCK_OF_ONE = 0.5
# Until trials have shown their worth, one in so many jobs is taken to lower the loss by 1%.
_PRIOR_JOBS, _PRIOR_GAIN = 64, 0.01
_MOST_TRIAL_SHARE = 0.25
_GAIN_SMOOTHING = 0.25
_VARIED = "learning_rate", "batch_size", "momentum", "muon_momentum", "weight_decay"
_VARIATION = 1.5


class Peer(NamedTuple):
    """A result's loss, and the distance that its weights went for each unit of the schedule's pace.

    `excess` is the logarithm of that loss over the usual one at its arrival.
    """

    loss: float
    travel: float
    excess: float = 0.0


class Challenger(Struct):
    """It goes by the number of its first genome, and has that genome's structure."""

    trial: Trial
    recipe: Hyperparameters
    issued: int = 0
    results: list[Peer] = []


class Siblings(Struct):
    """`peers` are the latest copies' results, merged or not, and `copies` the merged ones.

    gain: by how much the logarithm of the lineage's loss has lately fallen with each result.
    spent, won: the jobs that each kind of trial has had, and the gains of those adopted.
    """

    peers: list[Peer] = []
    copies: list[Peer] = []
    challengers: dict[int, Challenger] = {}
    gain: float | None = None
    spent: dict[Trial, int] = {}
    won: dict[Trial, float] = {}

    def objection(self, result: Peer) -> str | None:
        """Why it must not be merged. Medians stay true while most hosts are honest."""
        if len(self.peers) < _FEWEST_PEERS:
            return None
        usual = median(peer.travel for peer in self.peers)
        if not _NEAREST * usual <= result.travel <= _FARTHEST * usual:
            return f"its weights moved {'far more' if result.travel > usual else 'far less'}"
        usual = self._usual_loss()
        deviation = median(abs(peer.loss - usual) for peer in self.peers)
        if result.loss > usual + max(_LOSS_DEVIATIONS * deviation, _LEAST_LOSS_MARGIN * usual):
            return "its loss is far higher"
        return None

    def note(self, result: Peer, challenger: int | None, *, is_merged: bool) -> None:
        if self.peers:
            excess = math.log(max(result.loss, _LEAST_LOSS) / self._usual_loss())
            result = result._replace(excess=excess)
        result = Peer(*(float(f"{value:.4g}") for value in result))
        if challenger is None:
            self.peers = [*self.peers, result][-_MOST_PEERS:]
            if is_merged:
                self.copies = [*self.copies, result][-_MOST_PEERS:]
        elif not is_merged:
            self.challengers.pop(challenger, None)
        elif challenger in self.challengers:
            self.challengers[challenger].results.append(result)

    def note_lineage(self, before: float, after: float, results: int) -> None:
        """Its loss went from `before` to `after` with so many results."""
        gain = math.log(max(before, _LEAST_LOSS) / max(after, _LEAST_LOSS)) / results
        self.gain = gain if self.gain is None else self.gain + _GAIN_SMOOTHING * (gain - self.gain)

    def shares(self) -> dict[Trial, float]:
        """Of the jobs, in proportion to what a job gains. The lineage gets the rest."""
        if self.gain is None:
            return {}
        gains = {
            trial: (self.won.get(trial, 0) + _PRIOR_GAIN) / (self.spent.get(trial, 0) + _PRIOR_JOBS)
            for trial in get_args(Trial)
        }
        total = max(self.gain, 0) + sum(gains.values())
        return {trial: min(gain / total, _MOST_TRIAL_SHARE) for trial, gain in gains.items()}

    def draw_trial(self, stream: Stream) -> Trial | None:
        point = stream.uniform()
        for trial, share in self.shares().items():
            if (point := point - share) < 0:
                return trial
        return None

    def enlist(self, newcomer: Challenger, number: int) -> int:
        """Gives genome `number` to a challenger that needs more tries, or else to the newcomer."""
        trial = newcomer.trial
        wanting = (
            first
            for first, challenger in self.challengers.items()
            if challenger.trial == trial and challenger.issued < _MOST_TRIES
        )
        first = next(wanting, number)
        self.challengers.setdefault(first, newcomer).issued += 1
        self.spent[trial] = self.spent.get(trial, 0) + 1
        if len(self.challengers) > _MOST_CHALLENGERS:
            del self.challengers[min(self.challengers)]
        return first

    def decide(self, first: int, judges: float = math.inf) -> Challenger | None:
        """The challenger, if it has now won. One that has lost gets no more tries.

        More tries do not average away the luck of the `judges`: the images that score them all.
        """
        challenger, copies = self.challengers.get(first), self.copies
        if not challenger or min(len(challenger.results), len(copies)) < _FEWEST_TRIES:
            return None
        own, plain = ([it.excess for it in results] for results in (challenger.results, copies))
        lead = fmean(plain) - fmean(own)
        error = math.sqrt(max(variance(own), variance(plain)) * (1 / len(own) + 1 / len(plain)))
        # Smaller steps always win a single job, and then lose the search.
        is_timid = challenger.trial == "hyperparameters" and (
            fmean(it.travel for it in challenger.results) < fmean(it.travel for it in copies)
        )
        if lead > max(_STANDARD_ERRORS * error, _LUCK_OF_ONE / math.sqrt(judges)) and not is_timid:
            self.won[challenger.trial] = self.won.get(challenger.trial, 0) + lead
            # The others were changes to what the lineage is no longer.
            self.challengers, self.copies = {}, []
            return challenger
        if lead < -error or len(own) == _MOST_TRIES:
            del self.challengers[first]
        return None

    def _usual_loss(self) -> float:
        return max(median(peer.loss for peer in self.peers), _LEAST_LOSS)


def varied(recipe: Hyperparameters, stream: Stream) -> Hyperparameters:
    """With one hyperparameter half as large again, or two thirds as large."""
    name, factor = stream.choice(_VARIED), stream.choice((_VARIATION, 1 / _VARIATION))
    value = getattr(recipe, name)
    if name == "batch_size":
        value = min(max(round(value * factor), 1), MAX_BATCH_SIZE)
    elif name.endswith("momentum"):
        value = min(max(1 - (1 - value) * factor, 0), 0.99)
    else:
        value = min(value * factor, 1)
    return replace(recipe, **{name: value})
