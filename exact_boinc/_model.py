"""A trained network, for use from Python."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, TypeAlias, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray

from exact_boinc._arrays import block_of, read_options, typed_labels
from exact_core.data.notes import spell_shape
from exact_core.data.suffixes import is_image
from exact_core.data.unlabelled import Batch, InputLoader
from exact_core.errors import FormatError
from exact_core.files import check_output, read_file
from exact_core.formats import model as model_format
from exact_core.formats.model_files import save_model
from exact_core.training.prediction import Predictor

FilePath: TypeAlias = str | PathLike[str]
Images: TypeAlias = ArrayLike | FilePath | Sequence[FilePath]


class Model:
    """A network with its preprocessing and labels. Get one from `search` or `load_model`."""

    def __init__(self, model: model_format.Model, status: dict[str, Any] | None = None) -> None:
        self._model = model
        self.status = status
        """For a model from a search, what `exact status NAME --json` prints."""

    def __repr__(self) -> str:
        return (
            f"<Model of {spell_shape(self.shape)} images: {len(self._model.labels):,} classes, "
            f"{self._model.genome.cost.weights:,} weights>"
        )

    @property
    def labels(self) -> NDArray[Any]:
        """In the order of the columns of `probabilities`."""
        labels = self._model.labels
        return np.array(labels) if self._model.preprocessing.text_labels else typed_labels(labels)

    @property
    def shape(self) -> tuple[int, int, int]:
        """The channels, height and width to which images are brought."""
        return self._model.genome.input_shape

    def predict(self, images: Images, *, read: Mapping[str, Any] | None = None) -> NDArray[Any]:
        """The likeliest label of each image in an array, a list of image files, or any DATA.

        `read` holds the options of `exact predict`, such as {"frames": "max"}.
        """
        labels: NDArray[Any] = self.labels[self._probabilities(images, read).argmax(axis=1)]
        return labels

    def probabilities(
        self, images: Images, *, read: Mapping[str, Any] | None = None
    ) -> NDArray[np.float32]:
        """A row for each image, and a column for each of `labels`."""
        return self._probabilities(images, read)

    def save(self, path: FilePath) -> None:
        """Writes a .model file, or an .onnx file for other software."""
        path = Path(path)
        if path.suffix.lower() not in (".model", ".onnx"):
            raise FormatError(f"{path} must end in .model or .onnx")
        check_output(path)
        save_model(self._model, path)

    def _probabilities(self, images: Images, read: Mapping[str, Any] | None) -> NDArray[np.float32]:
        model = self._model
        loader = InputLoader(model.genome.input_shape, model.preprocessing, read_options(read))
        predictor = Predictor(self._model)
        rows = [predictor.probabilities(batch.pixels) for batch in _batches(loader, images)]
        for warning in loader.warnings:
            warnings.warn(warning, stacklevel=3)
        return np.concatenate(rows) if rows else np.empty((0, len(self.labels)), np.float32)


def load_model(path: FilePath) -> Model:
    """Reads a .model file."""
    return Model(read_file(Path(path), model_format.read_model))


def _batches(loader: InputLoader, images: Images) -> Iterator[Batch]:
    if isinstance(images, str | PathLike):
        path = Path(images)
        if not is_image(path.name) or path.is_dir():
            return loader.read(images if isinstance(images, str) else path)
        images = [path]
    if isinstance(images, Sequence) and all(isinstance(one, str | PathLike) for one in images):
        return loader.paths(list(map(Path, cast(Sequence[FilePath], images))))
    block = block_of("images", cast(ArrayLike, images))
    return loader.blocks([block]) if len(block.values) else iter(())
