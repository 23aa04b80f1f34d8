"""What a federation hands one site at its end, and the models that the site makes of it."""

from __future__ import annotations

from array import array
from dataclasses import replace
from functools import partial

import msgspec

from exact_core.errors import DataError, FormatError
from exact_core.federated.baselines import ADAMW_GRID, ShortAdam, best_choice
from exact_core.federated.learner import RoundPosition
from exact_core.federated.models.design import NetworkDesign
from exact_core.federated.models.files import ModelJob, SharedModel, read_shared
from exact_core.federated.models.local import NetworkSteps
from exact_core.federated.models.recipe import initial_deviation, local_steps, stable_decay
from exact_core.federated.optimizee import Optimizee, TrainingProblem
from exact_core.federated.rows import Schema, SiloData
from exact_core.federated.scores import Validation, annealed, learned_updater, trained
from exact_core.federated.settings import FederationSettings, MetaTraining, RoundNumber, SiloNumber
from exact_core.federated.silo_file import Agreement
from exact_core.federated.sites.model import PerceptronModel, SiteModel
from exact_core.federated.sites.scores import Kept
from exact_core.federated.tables.schema import SINCE
from exact_core.formats.document import Reader, Writer
from exact_core.formats.model import Model
from exact_core.formats.optimizer import read_optimizer
from exact_core.formats.pack import data_digest
from exact_core.genome.recipe import Plan, is_mirrored
from exact_core.job_kind import run_to_end
from exact_core.kernel.descent import add_scaled
from exact_core.kernel.rng import Stream

_OWN_STEPS, _OWN_BATCH, _VALIDATIONS = 200, 128, 4
# A site's own rows move the shared model as far as they outweigh this penalty.
_TUNING_PENALTY = 100.0
# A network is tuned as in the last of so many rounds.
_TUNING_POSITION = RoundPosition(10, 10)


class Outcome(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """What a site receives at the end, which includes no rows.

    `payload` is the silo's after `rounds`, and `first` that before any.
    """

    silo: SiloNumber
    rounds: RoundNumber
    agreement: Agreement
    settings: FederationSettings
    payload: bytes
    first: bytes

    def model(self, kind: Kept, data: SiloData) -> SiteModel:
        if kind == "alone":
            return self._alone(data)
        if kind == "federated":
            problem, steps = self._problem(data), self._steps(data)
            if not steps:
                return _model_of(Optimizee(problem, self._seed))
            updater = learned_updater(read_optimizer(self.payload), problem, steps)
            return _model_of(trained(problem, updater, self._seed, steps))
        shared = read_shared(self.payload)
        return as_model(self._tuned(shared, data) if kind == "tuned" else shared, data.schema)

    def kinds(self, data: SiloData) -> list[Kept]:
        """Return the models that the site can make. The first is the federation's plain one."""
        if self.settings.share == "optimizer":
            return ["federated", "alone"]
        may_tune = self.settings.model.tuning is not False and data.rows
        return ["shared", "tuned", "alone"] if may_tune else ["shared", "alone"]

    def _alone(self, data: SiloData) -> SiteModel:
        """Return the best model of the same kind that the site can train on its own rows."""
        if self.settings.share == "model":
            first = read_shared(self.first)
            if isinstance(first.design, NetworkDesign):
                trained_alone = self._network(first, data, RoundPosition(), self.rounds)
                return as_model(trained_alone, data.schema)
        problem, steps = self._problem(data), self._steps(data)
        if not steps:
            return _model_of(Optimizee(problem, self._seed))
        seeds = [Stream(self._seed, "validation", turn).bits() for turn in range(_VALIDATIONS)]
        validation = Validation(problem, seeds, steps)
        adamw = partial(annealed, ShortAdam, problem=problem, steps=steps)
        chosen = best_choice(ADAMW_GRID, lambda *choice: validation.loss(adamw(choice)))
        return _model_of(trained(problem, adamw(chosen), self._seed, steps))

    @property
    def _seed(self) -> int:
        return Stream(self.settings.seed, "site model", self.silo).bits()

    def _problem(self, data: SiloData) -> TrainingProblem:
        settings, hidden = self.settings, self.settings.hidden[self.silo - 1]
        training = settings.training
        if settings.share == "model":
            training = MetaTraining(
                horizon=_OWN_STEPS,
                batch_size=_OWN_BATCH,
                activation="relu",
                initial_deviation=initial_deviation(hidden),
            )
        return TrainingProblem(data.schema, hidden, data.rows, training)

    def _steps(self, data: SiloData) -> int:
        return self._problem(data).training.horizon if data.rows else 0

    def _tuned(self, shared: SharedModel, data: SiloData) -> SharedModel:
        if isinstance(shared.design, NetworkDesign):
            return self._network(shared, data, _TUNING_POSITION, 1)
        rate = local_steps(self.settings, data.schema, shared).rate
        pull = stable_decay(_TUNING_PENALTY, len(data.rows), rate)
        model = Optimizee(self._problem(data), self._seed)
        model.parameters = shared.parameters[:]
        for step in range(_OWN_STEPS):
            model.step(_ProximalDescent(shared.parameters, rate * (1 - step / _OWN_STEPS), pull))
        return shared if model.diverged else replace(shared, parameters=model.parameters)

    def _network(
        self, shared: SharedModel, data: SiloData, position: RoundPosition, rounds: int
    ) -> SharedModel:
        """Return the network after as many local steps as so many rounds have."""
        if not data.rows:
            return shared
        local = local_steps(self.settings, data.schema, shared)
        job = ModelJob(
            data_digest=None,
            agreement=self.agreement,
            seed=self._seed,
            position=position,
            silo=self.silo,
            local=msgspec.structs.replace(local, steps=rounds * local.steps),
            noise=None,
            design=shared.design,
            parameters=shared.parameters,
        )
        run_to_end(steps := NetworkSteps(job, data, ""))
        return replace(shared, parameters=steps.outcome().parameters or shared.parameters)


class _ProximalDescent:
    """Gradient descent with a proximal term that pulls towards the global model.

    Ditto (Li et al., 2021) personalises by the same objective.
    """

    def __init__(self, anchor: array[float], rate: float, pull: float) -> None:
        self._anchor, self._rate, self._pull = anchor, rate, pull

    def step(self, parameters: array[float], gradients: array[float]) -> None:
        add_scaled(gradients, parameters, self._pull)
        add_scaled(gradients, self._anchor, -self._pull)
        add_scaled(parameters, gradients, -self._rate)


def as_model(shared: SharedModel, schema: Schema) -> SiteModel:
    if not isinstance(design := shared.design, NetworkDesign):
        return PerceptronModel(schema, design.hidden, "relu", shared.parameters)
    assert schema.images
    return Model(
        genome=design.genome,
        labels=schema.labels,
        preprocessing=schema.images.preprocessing,
        scales=design.scales,
        hyperparameters=design.hyperparameters,
        weights=design.weights(shared.parameters),
        mirrored=is_mirrored(design.genome, Plan(flip=design.flip)),
        objective=schema.objective,
    )


def _model_of(model: Optimizee) -> PerceptronModel:
    if model.diverged:
        raise DataError("the site's model diverged")
    problem = model.problem
    activation = problem.training.activation
    return PerceptronModel(problem.schema, problem.hidden, activation, model.parameters)


def write_outcome(outcome: Outcome) -> bytes:
    """Return the outcome file: a short document, then the MessagePack whose digest it gives."""
    body, writer = msgspec.msgpack.encode(outcome), Writer("outcome")
    writer.needs(SINCE)
    writer.record("content", data_digest(body))
    return b"\n".join([writer.finish(), body])


def read_outcome(content: bytes) -> Outcome:
    header, _, body = content.partition(b"\n\n")
    reader = Reader(header + b"\n", "outcome")
    reader.needs(SINCE)
    if reader.value("content", str) != data_digest(body):
        raise FormatError("the outcome file is cut short or altered: its checksum is wrong")
    reader.finish()
    try:
        return msgspec.msgpack.decode(body, type=Outcome)
    except msgspec.DecodeError as error:
        raise FormatError(f"the outcome file cannot be read: {error}") from None
