import io
import zipfile

import numpy as np
import pytest

from exact_core.data.options import ReadOptions
from exact_core.data.pipeline import load_features, load_images
from exact_core.errors import DataError
from tests.support.datasets import labels_of, noise, write_idx

GREY = noise(6, 5, 7)
LABELS = np.array([1, 5, 20, 1, 5, 20], np.uint8)


@pytest.fixture
def npz(tmp_path):
    def npz(**arrays):
        np.savez_compressed(tmp_path / "data.npz", **arrays)
        return tmp_path / "data.npz"

    return npz


@pytest.mark.parametrize(
    "keys",
    [
        ("x_train", "y_train", "x_test", "y_test"),
        ("train_images", "train_labels", "test_images", "test_labels"),
        ("X", "y", "test_X", "test_y"),
    ],
)
def test_npz_key_names(npz, keys):
    arrays = GREY[:4], LABELS[:4, None], GREY[4:], LABELS[4:]
    data = load_images(npz(**dict(zip(keys, arrays, strict=True))))
    assert np.array_equal(data.pixels[:, 0], GREY)
    assert labels_of(data) == ["1", "5", "20"] * 2
    assert data.parts.tolist() == [0, 0, 0, 0, 2, 2]


@pytest.mark.parametrize(
    "same",
    [GREY[..., None], GREY[:, None], GREY.astype(">i4"), GREY / 255, np.asfortranarray(GREY)],
    ids=["channel last", "channel first", "wide", "fractions", "fortran"],
)
def test_the_digest_ignores_how_values_are_stored(npz, same):
    assert (
        load_images(npz(x=same, y=LABELS * 1.0)).digest == load_images(npz(x=GREY, y=LABELS)).digest
    )


@pytest.mark.parametrize("channels", [2, 3, 4])
def test_channels_come_first_or_last(npz, channels):
    planes = noise(6, channels, 5, 7)
    for stored in planes, planes.transpose(0, 2, 3, 1):
        assert np.array_equal(load_images(npz(x=stored, y=LABELS)).pixels, planes)


def test_text_and_one_hot_labels(npz):
    assert labels_of(load_images(npz(x=GREY[:2], y=["dog", "cat"]))) == ["dog", "cat"]
    assert labels_of(load_images(npz(x=GREY[:2], y=np.eye(3)[[2, 0]]))) == ["2", "0"]


def test_other_values_are_spread_by_the_training_part(npz):
    path = npz(x=[[[-1.0, 0.0, 4.1]]], y=[0], x_test=[[[-9.0, 1.0, 9.0]]], y_test=[0])
    assert load_images(path).pixels.ravel().tolist() == [0, 50, 255, 0, 100, 255]


def test_flat_rows_are_features_as_they_are(npz):
    data = load_features(npz(x=[[0.5, -3.0]], y=[1]))
    assert (data.features.tolist(), data.feature_names) == ([[0.5, -3.0]], ("1", "2"))


def test_arrays_are_resized_on_request(npz):
    data = load_images(
        npz(x=np.full((6, 5, 7), 9), y=LABELS), ReadOptions(size=(3, 2), colour="rgb")
    )
    assert np.array_equal(data.pixels, np.full((6, 3, 3, 2), 9))


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"a": GREY, "b": LABELS}, r"the arrays a \(6x5x7\), b \(6\); .* --images and --label"),
        ({"x": GREY}, "found no labels"),
        ({"x": GREY, "images": GREY, "y": LABELS}, "both x and images"),
        ({"x": GREY, "y": LABELS[1:]}, "6 examples but 5 labels"),
        ({"x": GREY, "y": np.ones((6, 2, 7))}, "each example needs one label"),
        ({"x": GREY, "y": LABELS.astype(object)}, "pickled"),
        ({"x": GREY, "y": LABELS * np.nan}, "labels are missing"),
        ({"x": GREY * np.nan, "y": LABELS}, "example 0 holds NaN"),
        ({"x": GREY * 1e300, "y": LABELS}, "a value beyond 1e"),
        ({"x": GREY[:0], "y": LABELS[:0]}, "holds no examples"),
        ({"x": noise(6, 5, 5, 513), "y": LABELS}, "513 channels; the limit is 512"),
    ],
)
def test_npz_refusals_name_the_cause(npz, arrays, message):
    with pytest.raises(DataError, match=message):
        load_images(npz(**arrays))


def test_declared_sizes_are_checked_before_reading(tmp_path):
    header = io.BytesIO()
    shape = {"descr": "u1", "fortran_order": False, "shape": (10**6, 1000, 1000)}
    np.lib.format.write_array_header_1_0(header, shape)
    with zipfile.ZipFile(tmp_path / "huge.npz", "w") as archive:
        archive.writestr("x.npy", header.getvalue())
    with pytest.raises(DataError, match="over the limit"):
        load_images(tmp_path / "huge.npz")
    (tmp_path / "train-images-idx3-ubyte").write_bytes(b"\0\0\x08\x03" + b"\xff" * 12)
    with pytest.raises(DataError, match="the limit is 10,000,000"):
        load_images(tmp_path)


@pytest.mark.parametrize("ending", ["-idx{}-ubyte", ".idx{}-ubyte", "-idx{}-ubyte.gz"])
@pytest.mark.parametrize("dtype", ["uint8", "int16", "float32"])
def test_idx_folders(tmp_path, npz, ending, dtype):
    for prefix, rows in ("train", slice(4)), ("t10k", slice(4, 6)):
        write_idx(tmp_path / f"{prefix}-images{ending.format(3)}", GREY[rows].astype(dtype))
        write_idx(tmp_path / f"{prefix}-labels{ending.format(1)}", LABELS[rows])
    same = npz(x=GREY[:4], y=LABELS[:4], x_test=GREY[4:], y_test=LABELS[4:])
    assert load_images(tmp_path).digest == load_images(same).digest


@pytest.mark.parametrize("name", ["a-images-idx3-ubyte", "a-images-idx3-ubyte.gz", "data.npz"])
def test_a_file_cut_short_anywhere_is_named(tmp_path, npz, name):
    path = tmp_path / name
    npz(x=GREY, y=LABELS) if path.suffix == ".npz" else write_idx(path, GREY)
    whole = path.read_bytes()
    for length in range(0, len(whole), 7):
        path.write_bytes(whole[:length])
        with pytest.raises(DataError, match=name):
            load_images(path)


def test_cifar_batches(tmp_path):
    images = noise(3, 3, 32, 32)
    for name, label, image in zip(
        ["data_batch_1", "data_batch_2", "test_batch"], [2, 0, 1], images, strict=True
    ):
        (tmp_path / f"{name}.bin").write_bytes(bytes([label]) + image.tobytes())
    assert labels_of(load_images(tmp_path)) == ["2", "0", "1"]
    (tmp_path / "batches.meta.txt").write_bytes(b"plane\r\ncar\r\nbird\r\n\r\n")
    data = load_images(tmp_path)
    assert np.array_equal(data.pixels, images)
    assert (labels_of(data), data.parts.tolist()) == (["bird", "plane", "car"], [0, 0, 2])
    (tmp_path / "test_batch.bin").write_bytes(bytes(3074))
    with pytest.raises(DataError, match="not a CIFAR-10 binary batch"):
        load_images(tmp_path)
