"""How gradients move the parameters."""

from array import array
from typing import NamedTuple, Protocol

from exact_core.formats.document import Reader, Writer
from exact_core.formats.optimizer import restore_optimizer_state, write_optimizer_state
from exact_core.genome.recipe import Hyperparameters
from exact_core.kernel.descent import add_scaled
from exact_core.optimizer import Optimizer
from exact_core.training.network import Network

_HIGHEST_MOMENTUM = 0.99
_LOWEST_RATE = 1e-5
_LOWEST_DECAY = 1e-6

# An optimizer learns on short runs of sigmoid perceptrons, which want longer steps than a CNN.
_LEARNED_MULTIPLIER = 0.3


class Moment(NamedTuple):
    """Where a batch stands in its job. `rate_multiplier` is 1 unless the plan anneals."""

    epoch: int
    images_before: int
    images: int
    rate_multiplier: float


class UpdateRule(Protocol):
    def step(self, moment: Moment) -> None: ...
    def restart(self) -> None:
        """Forgets the past steps, since the parameters were rolled back."""

    def write_state(self, writer: Writer) -> None: ...
    def read_state(self, reader: Reader) -> None: ...


class Rates(NamedTuple):
    rate: float
    momentum: float
    decay: float


def schedule(settings: Hyperparameters, epochs: int) -> list[Rates]:
    """Returns the paper's per-epoch schedule. A floor never lifts a value that began below it."""
    rates = [Rates(settings.learning_rate, settings.momentum, settings.weight_decay)]
    while len(rates) < epochs:
        rate, momentum, decay = rates[-1]
        rates.append(
            Rates(
                max(rate * settings.learning_rate_delta, min(rate, _LOWEST_RATE)),
                _HIGHEST_MOMENTUM - (_HIGHEST_MOMENTUM - momentum) * settings.momentum_delta,
                max(decay * settings.weight_decay_delta, min(decay, _LOWEST_DECAY)),
            )
        )
    return rates


class Momentum:
    """Nesterov momentum, which a network of layers turns into Muon for its hidden filters."""

    def __init__(self, network: Network, settings: Hyperparameters, epochs: int) -> None:
        self._network = network
        self._schedule = schedule(settings, epochs)
        self._reset_every = settings.velocity_reset

    def step(self, moment: Moment) -> None:
        rate, momentum, decay = self._schedule[moment.epoch - 1]
        multiplier = moment.rate_multiplier
        self._network.descend(rate * multiplier, momentum, decay * multiplier)
        every, before = self._reset_every, moment.images_before
        if every and (before + moment.images) // every > before // every:
            self.restart()

    def restart(self) -> None:
        velocities = self._network.velocities
        velocities[:] = array("f", [0]) * len(velocities)

    def write_state(self, writer: Writer) -> None:
        writer.floats("velocities", self._network.velocities)

    def read_state(self, reader: Reader) -> None:
        velocities = self._network.velocities
        velocities[:] = reader.floats("velocities", len(velocities))


class Learned:
    def __init__(self, network: Network, optimizer: Optimizer) -> None:
        self._network, self._optimizer = network, optimizer
        self.restart()

    def step(self, moment: Moment) -> None:
        update = self._stepper.update(self._network.parameters, self._network.gradients)
        add_scaled(self._network.parameters, update, _LEARNED_MULTIPLIER * moment.rate_multiplier)

    def restart(self) -> None:
        self._stepper = self._optimizer.at_work(len(self._network.parameters))

    def write_state(self, writer: Writer) -> None:
        write_optimizer_state(writer, self._stepper.state)

    def read_state(self, reader: Reader) -> None:
        restore_optimizer_state(reader, self._stepper.state)
