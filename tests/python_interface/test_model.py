import numpy as np
import pytest

import exact_boinc
from exact_core.formats.model import write_model
from exact_core.formats.onnx import to_onnx
from exact_core.genome.genes import Shape
from tests.support.datasets import noise, save_image
from tests.support.models import model_of, native_probabilities
from tests.support.networks import genome_of

RGB = noise(4, 5, 6, 3)


@pytest.fixture
def load(tmp_path):
    def load(channels=3, labels=("a", "b")):
        native = model_of(genome_of(Shape(channels, 5, 6), 2, [(3, 7)]), labels)
        (tmp_path / "net.model").write_bytes(write_model(native))
        return exact_boinc.load_model(tmp_path / "net.model"), native

    return load


def test_arrays_lists_and_files_give_the_same_answer(load, tmp_path):
    model, native = load()
    planes = RGB.transpose(0, 3, 1, 2)
    paths = [save_image(tmp_path / f"{n}.png", image) for n, image in enumerate(RGB)]
    expected = native_probabilities(native, planes)
    for images in RGB, planes, RGB.tolist(), list(RGB * 1.0), paths, list(map(str, paths)):
        assert np.array_equal(model.probabilities(images), expected)
    for image in RGB[0], planes[0], paths[0]:
        assert np.array_equal(model.probabilities(image), expected[:1])
    assert model.predict(RGB).tolist() == ["ab"[n] for n in expected.argmax(axis=1)]


def test_one_image_is_not_taken_for_many(load):
    assert len(load()[0].predict(noise(40, 50, 3))) == 1
    assert len(load(channels=1)[0].predict(noise(5, 6))) == 1
    assert len(load(channels=1)[0].predict(noise(5, 30))) == 5


def test_no_images_give_no_rows(load):
    model, _ = load()
    assert model.probabilities([]).shape == model.probabilities(RGB[:0]).shape == (0, 2)


@pytest.mark.parametrize(
    ("names", "labels"),
    [
        (("-1", "7"), [-1, 7]),
        (("0.5", "2"), [0.5, 2.0]),
        (("False", "True"), [False, True]),
        (("007", "8"), ["007", "8"]),
        (("1.10", "1.1"), ["1.10", "1.1"]),
    ],
)
def test_labels_come_back_as_given(load, names, labels):
    assert repr(load(labels=names)[0].labels.tolist()) == repr(labels)


def test_another_scale_is_a_warning(load):
    model, _ = load()
    with pytest.warns(UserWarning, match="range from 0 to 1"):
        assert np.array_equal(model.probabilities(RGB / 255), model.probabilities(RGB))


def test_an_unreadable_file_is_an_error_not_a_missing_row(load, tmp_path):
    good = save_image(tmp_path / "good.png", RGB[0])
    with pytest.raises(exact_boinc.ExactError, match=r"gone\.png: No such file"):
        load()[0].predict([good, tmp_path / "gone.png"])


def test_saving_goes_by_suffix(load, tmp_path):
    model, native = load()
    model.save(tmp_path / "net.onnx")
    assert (tmp_path / "net.onnx").read_bytes() == to_onnx(native)
    with pytest.raises(exact_boinc.ExactError, match=r"\.model or \.onnx"):
        model.save(tmp_path / "net.pkl")
