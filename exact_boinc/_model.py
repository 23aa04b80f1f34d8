"""A trained network, for use from Python."""

import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from os import PathLike, fspath
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray

from exact_boinc._arrays import (
    FilePath,
    Labelled,
    block_of,
    plain_data,
    plain_table,
    read_options,
    source_of,
    typed_labels,
    warn_of,
)
from exact_boinc._table_model import TableModel
from exact_core.configuration import with_changes
from exact_core.data.dataset import Pixels
from exact_core.data.looks import are_unfamiliar
from exact_core.data.notes import counted, spell_shape
from exact_core.data.splits import Part
from exact_core.data.suffixes import is_image
from exact_core.data.unlabelled import Batch, InputLoader
from exact_core.errors import ExactError, FormatError, SettingsError
from exact_core.explanation.embeddings import embeddings
from exact_core.explanation.occlusion import importance
from exact_core.federated.sites.model import PerceptronModel, SiteModel, read_site_model
from exact_core.files import check_output, read_file
from exact_core.formats import model as model_format
from exact_core.formats.model_files import save_model
from exact_core.tasks import task_of
from exact_core.training.prediction import Predictor

# Training and statistics load on first use, since prediction needs neither.
if TYPE_CHECKING:
    from exact_core.training.devices import DeviceChoice
    from exact_core.transfer.start import Start

Images: TypeAlias = ArrayLike | FilePath | Sequence[FilePath]


class Model:
    """A network with its preprocessing and labels. Get one from `search` or `load_model`."""

    def __init__(self, model: model_format.Model, status: dict[str, Any] | None = None) -> None:
        self._model, self._task = model, task_of(model)
        self.status = status
        """For a model from a search, what `exact status NAME --json` prints.

        After `update` or `Study.cross_validate`, it holds their scores instead.
        """

    def __repr__(self) -> str:
        return (
            f"<Model of {spell_shape(self.shape)} images: "
            f"{counted(len(self._model.labels), *self._task.noun)}, "
            f"{self._model.genome.cost.weights:,} weights>"
        )

    @property
    def labels(self) -> NDArray[Any]:
        """The labels, in the order of the columns of `probabilities`."""
        labels = self._model.labels
        return np.array(labels) if self._model.preprocessing.text_labels else typed_labels(labels)

    @property
    def task(self) -> str:
        """One of "classes", "regression" and "multilabel"."""
        return self._model.objective.task

    @property
    def margins(self) -> NDArray[np.float64]:
        """For each output of a regression, the error that nine answers in ten stay within."""
        return np.array(self._model.margins)

    @property
    def shape(self) -> tuple[int, int, int]:
        """The channels, height and width to which images are brought."""
        return self._model.genome.input_shape

    def predict(self, images: Images, *, read: Mapping[str, Any] | None = None) -> NDArray[Any]:
        """Returns the label of each image in an array, a list of image files, or any DATA.

        A regression gives a number or a row of them, and several labels a row of truth values.
        `read` holds the options of `exact predict`, such as {"frames": "max"}.
        """
        table = self._each(Predictor(self._model).probabilities, images, read)
        return self._task.named_predictions(table, self.labels)

    def probabilities(
        self, images: Images, *, read: Mapping[str, Any] | None = None
    ) -> NDArray[np.float32]:
        """Returns a row for each image, and a column for each of `labels`."""
        if not self._task.gives_probabilities:
            raise ExactError("a regression has no probabilities; use predict and margins")
        return self._each(Predictor(self._model).probabilities, images, read)

    def explain(
        self, images: Images, *, read: Mapping[str, Any] | None = None
    ) -> NDArray[np.float32]:
        """Returns a map of the model's height and width for each image: 1 where it matters most."""
        return self._each(partial(importance, self._model), images, read)

    def embeddings(
        self, images: Images, *, read: Mapping[str, Any] | None = None
    ) -> NDArray[np.float32]:
        """Returns for each image the features that the last layer reads."""
        return self._each(partial(embeddings, self._model), images, read)

    def unfamiliar(
        self, images: Images, *, read: Mapping[str, Any] | None = None
    ) -> NDArray[np.bool_]:
        """Tells which images are unlike the training images, so that no answer can be trusted."""
        if not self._model.looks:
            raise ExactError("this model does not record what its training images were like")
        return self._each(partial(are_unfamiliar, self._model.looks), images, read)

    def evaluate(
        self,
        images: ArrayLike | FilePath,
        labels: ArrayLike | None = None,
        *,
        groups: ArrayLike | None = None,
        part: Literal["test", "all"] | None = None,
        read: Mapping[str, Any] | None = None,
    ) -> dict[str, Any]:
        """Returns what `exact evaluate --json` prints, for arrays or for any DATA."""
        from exact_core.transfer.scoring import evaluate_model
        from exact_core.transfer.start import images_for

        if part not in (None, "test", "all"):
            raise SettingsError(f'the part is "test" or "all", not {part!r}')
        source = source_of({Part.TRAINING: (images, labels, groups)})
        data = images_for(self._model, source, read_options(read))
        found = evaluate_model(self._model, data, part)
        warn_of([*data.warnings, *found.warnings])
        return plain_data(found.assessment)

    def update(
        self,
        images: ArrayLike | FilePath,
        labels: ArrayLike | None = None,
        *,
        groups: ArrayLike | None = None,
        mix: Labelled | FilePath | None = None,
        forget: bool = False,
        epochs: int | None = None,
        metric: Literal["accuracy", "balanced", "auc"] | None = None,
        seed: int = 0,
        read: Mapping[str, Any] | None = None,
        device: "DeviceChoice" = "auto",
    ) -> "Model":
        """Returns a new model, trained further as by `exact train`. `mix` is the old data.

        Data that lacks some of the model's classes is refused, unless it may `forget` them.
        Its `status` has the scores `before` and `after`, under `new` and `old`.
        """
        from exact_boinc.local.training import Training, train_model
        from exact_boinc.local.workers import usable_cores
        from exact_core.data.summary import training_warnings
        from exact_core.transfer.update import (
            changes,
            check_nothing_is_forgotten,
            load_update,
            prepare_update,
        )

        given = plain_table({"epochs": epochs, "metric": metric, "seed": seed})
        asked = with_changes(Training(), given)
        old = (mix, None) if isinstance(mix, str | PathLike) else mix
        new_images, old_images = load_update(
            self._model,
            source_of({Part.TRAINING: (images, labels, groups)}),
            source_of({Part.TRAINING: old}) if old else None,
            read_options(read),
        )
        if not forget:
            check_nothing_is_forgotten(self._model, new_images, old_images)
        data, tests = prepare_update(new_images, old_images)
        warn_of([*training_warnings(new_images), *data.notes])
        model = train_model(self._model, data, asked, threads=usable_cores(), device=device).model
        return Model(model, plain_data(changes(self._model, model, tests)))

    def save(self, path: FilePath) -> None:
        """Writes a .model file, or an .onnx file for other software."""
        path = Path(path)
        if path.suffix.lower() not in (".model", ".onnx"):
            raise FormatError(f"{path} must end in .model or .onnx")
        check_output(path)
        save_model(self._model, path)

    def _each(
        self,
        answer: Callable[[Pixels], NDArray[Any]],
        images: Images,
        read: Mapping[str, Any] | None,
    ) -> NDArray[Any]:
        loader = InputLoader(
            self._model.genome.input_shape, self._model.preprocessing, read_options(read)
        )
        rows = [answer(batch.pixels) for batch in _batches(loader, images)]
        for warning in loader.warnings:
            warnings.warn(warning, stacklevel=3)
        return np.concatenate(rows) if rows else answer(np.zeros((1, *self.shape), np.uint8))[:0]


def load_model(path: FilePath) -> Model | TableModel:
    """Reads a .model file."""
    return wrapped(read_file(Path(path), read_site_model))


def wrapped(model: SiteModel) -> Model | TableModel:
    return TableModel(model) if isinstance(model, PerceptronModel) else Model(model)


def start_of(given: Model | FilePath) -> "Start":
    from exact_core.transfer.start import Start, open_start

    if isinstance(given, Model):
        return Start(given._model, "a model from Python")
    return open_start(fspath(given))


def _batches(loader: InputLoader, images: Images) -> Iterator[Batch]:
    if isinstance(images, str | PathLike):
        path = Path(images)
        if not is_image(path.name) or path.is_dir():
            return loader.read(images if isinstance(images, str) else path)
        images = [path]
    if isinstance(images, Sequence) and all(isinstance(one, str | PathLike) for one in images):
        return loader.paths(list(map(Path, cast(Sequence[FilePath], images))))
    block = block_of("images", Part.TRAINING, cast(ArrayLike, images))
    return loader.blocks([block]) if len(block.values) else iter(())
