"""The first shared model, and the settings that suit it."""

from array import array
from dataclasses import replace

from exact_core.data.examples import ChannelScale
from exact_core.errors import SettingsError
from exact_core.federated.learner import RoundPosition
from exact_core.federated.models.design import Design, NetworkDesign, PerceptronDesign
from exact_core.federated.models.files import LocalSteps, SharedModel
from exact_core.federated.rows import Schema
from exact_core.federated.settings import FederationSettings
from exact_core.formats.model import Model
from exact_core.genome.layout import convnet
from exact_core.genome.recipe import LAYERS, recipe_for
from exact_core.genome.weights import Weights
from exact_core.kernel.rng import Stream
from exact_core.tasks import TASKS
from exact_core.training.network import complete_weights
from exact_core.transfer.refitting import for_labels

_STEPS, _MOMENTUM = 50, 0.7
# Noise adds up with every step, and momentum carries it on. It also carries a network too far.
_NOISY_STEPS, _LOW_MOMENTUM = 5, 0.3
# The loss curves more steeply with each column.
_RATE, _RATE_TIMES_COLUMNS = 0.1, 2.0
_NETWORK_WIDTH = 16
# Measured ones would have to leave the sites.
_USUAL_SCALE = ChannelScale(0.5, 0.25)


def first_model(settings: FederationSettings, schema: Schema, start: Model | None) -> SharedModel:
    """Return the first shared model.

    Images get a convolutional network, unless hidden layers or noise are asked for.
    """
    hidden, design = settings.hidden[0], _network(settings, schema, start)
    if start and (hidden or settings.privacy.epsilon):
        raise SettingsError("a network from --start-from takes neither --hidden nor --epsilon")
    if design:
        weights = for_labels(start, schema.labels).weights if start else Weights()
        parameters = design.flat(complete_weights(weights, design.genome, settings.seed))
        return SharedModel(design, parameters, array("f", [0]) * design.count)
    flat = PerceptronDesign(schema.widths(hidden))
    parameters = Stream(settings.seed, "model").normals(flat.count, initial_deviation(hidden))
    return SharedModel(flat, parameters, array("f", [0]) * flat.count)


def _network(
    settings: FederationSettings, schema: Schema, start: Model | None
) -> NetworkDesign | None:
    if start:
        genome = for_labels(start, schema.labels).genome
        recipe = recipe_for(genome, is_trained=True) if genome.has_layers else start.hyperparameters
        return NetworkDesign(genome, recipe, start.scales, start.mirrored)
    if not schema.images or settings.hidden[0] or settings.privacy.epsilon:
        return None
    shape = schema.images.shape
    head = TASKS[schema.objective.task].usual_head
    genome = convnet(shape, len(schema.labels), _NETWORK_WIDTH)._replace(head=head).genome()
    return NetworkDesign(genome, LAYERS, (_USUAL_SCALE,) * shape.channels, False)


def initial_deviation(hidden: tuple[int, ...]) -> float:
    return 0.1 if hidden else 0.001


def local_steps(settings: FederationSettings, schema: Schema, shared: SharedModel) -> LocalSteps:
    """Return a silo's local SGD for the next round.

    The penalty is that of all rows together, so with more of them it matters less.
    """
    chosen, steps = settings.model, _NOISY_STEPS if settings.privacy.epsilon else _STEPS
    if isinstance(shared.design, NetworkDesign):
        rate = shared.design.hyperparameters.learning_rate
    else:
        columns = len(schema.table.columns) if schema.table else 1
        rate = min(_RATE, _RATE_TIMES_COLUMNS / columns)
    rate = chosen.learning_rate or rate
    return LocalSteps(
        steps=chosen.steps or steps,
        batch_size=chosen.batch_size,
        rate=rate,
        decay=stable_decay(chosen.penalty, shared.rows, rate) if shared.rows else 0.0,
    )


def stable_decay(penalty: float, rows: int, rate: float) -> float:
    return min(penalty / rows, 0.5 / rate)


def server_momentum(settings: FederationSettings, design: Design) -> float:
    if settings.model.server_momentum is not None:
        return settings.model.server_momentum
    is_rough = isinstance(design, NetworkDesign) or settings.privacy.epsilon
    return _LOW_MOMENTUM if is_rough else _MOMENTUM


def with_odds_first(moved: SharedModel, last: SharedModel, position: RoundPosition) -> SharedModel:
    """Keep only the classes' biases of the first tenth of the noisy rounds.

    Until those have a rare outcome's odds, the weights would learn how common each feature is.
    """
    if position.round > position.rounds // 10 or not isinstance(moved.design, PerceptronDesign):
        return moved
    weights = moved.design.count - moved.design.widths[-1]
    return replace(
        moved,
        parameters=last.parameters[:weights] + moved.parameters[weights:],
        velocity=last.velocity[:weights] + moved.velocity[weights:],
    )
