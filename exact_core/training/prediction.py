"""A model's answers for arrays of pixels."""

import numpy as np
from numpy.typing import NDArray

from exact_core.data.dataset import Pixels
from exact_core.formats.model import Model
from exact_core.training.evaluation import network_of


class Predictor:
    """Holds the kernel's network, so one thread at a time may use it."""

    def __init__(self, model: Model) -> None:
        self._network = network_of(model)

    def probabilities(self, pixels: Pixels) -> NDArray[np.float32]:
        """[image][class]"""
        flat = self._network.probabilities(pixels.tobytes())
        return np.frombuffer(flat, np.float32).reshape(len(pixels), -1)
