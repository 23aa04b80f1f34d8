"""The search's own scoring of networks, which takes no worker's word."""

import math
from dataclasses import dataclass
from functools import cached_property

from exact_core.assessment.metrics import Metric, selection_score
from exact_core.data.examples import Examples
from exact_core.errors import ExactError
from exact_core.formats.model import Model
from exact_core.formats.result import Score, Trained
from exact_core.genome.recipe import is_mirrored
from exact_core.genome.weights import Weights
from exact_core.kernel.rng import Stream
from exact_core.search.history import Trial
from exact_core.search.problem import Problem
from exact_core.training.evaluation import evaluate, network_of
from exact_core.training.network import calibrated
from exact_core.training.sampling import drawn

# Stored merges are replayed with the calibration images, so their choice never changes.
_SAMPLE_IMAGES, _CALIBRATION_IMAGES = 128, 1024
_RACE_IMAGES = 1500
_NOISE_OF_ONE = 2


class ForgeryError(ExactError):
    """No honest worker returns such a result."""


@dataclass(frozen=True)
class Scorer:
    """Runs a search's networks on its images, which it loads once."""

    problem: Problem
    metric: Metric

    def model(self, trial: Trial, weights: Weights) -> Model:
        data = self.problem.data
        return Model(
            genome=trial.genome.with_frozen(),
            labels=data.labels,
            preprocessing=data.preprocessing,
            scales=data.scales,
            hyperparameters=trial.hyperparameters,
            weights=weights.with_filters(self.problem.loader.frozen_filters()),
            mirrored=is_mirrored(trial.genome, trial.plan),
            objective=data.objective,
        )

    def score(self, trial: Trial, weights: Weights, images: Examples | None = None) -> Score:
        """Scores by the search's metric, and by default on the images that decide fitness."""
        images = images or self.selection_images
        return selection_score(self.model(trial, weights), images, self.metric)

    def calibrated(self, trial: Trial, weights: Weights) -> Weights:
        """Measures batch norm's statistics again, since averaged weights have their own."""
        weights = weights.with_filters(self.problem.loader.frozen_filters())
        scales, images = self.problem.data.scales, self._calibration_images
        return calibrated(trial.genome, weights, trial.hyperparameters, scales, images)

    @property
    def noise(self) -> float:
        """A generous bound on how much a fitness can differ by the luck of the images."""
        data = self.problem.data
        independent = data.judge_groups or data.selection_images
        return _NOISE_OF_ONE * data.selection_images / math.sqrt(independent)

    @cached_property
    def public_images(self) -> Examples:
        """The validation images on which workers score their jobs."""
        validation = self.problem.loader.examples("validation")
        return validation.picked(range(len(validation)))

    @cached_property
    def selection_images(self) -> Examples:
        """The validation images that decide fitness."""
        is_hidden = self.problem.data.hidden_images
        return self.problem.loader.examples("hidden") if is_hidden else self.public_images

    @cached_property
    def sample_images(self) -> Examples:
        """Enough of the selection images to tell an outlier by."""
        return _some(self.selection_images, _SAMPLE_IMAGES, balanced=False)

    @cached_property
    def race_images(self) -> Examples:
        """Enough of them to compare two designs by."""
        return _some(self.selection_images, _RACE_IMAGES, balanced=False)

    @cached_property
    def _calibration_images(self) -> Examples:
        training = self.problem.loader.examples("training")
        return _some(training, _CALIBRATION_IMAGES, balanced=self.metric != "accuracy")


@dataclass(frozen=True)
class Arrival:
    """A trial's result, with scores that are computed once, when a strategy asks for them.

    Each may raise `ForgeryError`.
    """

    trial: Trial
    result: Trained
    scorer: Scorer
    is_trusted: bool = True

    @cached_property
    def score(self) -> Score:
        """Its fitness. That may be the worker's claim, which is checked if its weights are kept."""
        if self._claim_suits:
            return self.result.validation
        return self._scored_on(self.scorer.selection_images)

    @cached_property
    def sample_score(self) -> Score:
        """A cheaper score, which rests on no untrusted claim."""
        if self._claim_suits and self.is_trusted:
            return self.result.validation
        return self._scored_on(self.scorer.sample_images)

    def check_claim(self) -> None:
        """Raises `ForgeryError` if an untrusted worker's weights do not get the score it claims."""
        claimed = self.result.validation
        if not self.is_trusted and (score := self._honest_claim) != claimed:
            raise ForgeryError(
                f"the result claims a validation error of {claimed.error} with {claimed.correct} "
                f"correct, but its weights get {score.error} with {score.correct}"
            )

    @cached_property
    def _honest_claim(self) -> Score:
        model = self.scorer.model(self.trial, self.result.weights)
        return evaluate(network_of(model), self.scorer.public_images)

    @property
    def _claim_suits(self) -> bool:
        return self.scorer.metric == "accuracy" and not self.scorer.problem.data.hidden_images

    def _scored_on(self, images: Examples) -> Score:
        score = self.scorer.score(self.trial, self.result.weights, images)
        if not math.isfinite(score.error):
            raise ForgeryError("its weights give no finite score")
        return score


def _some(images: Examples, count: int, *, balanced: bool) -> Examples:
    count = min(count, len(images))
    return images.picked(drawn(images.labels, count, Stream(0, "sample"), balanced=balanced))
