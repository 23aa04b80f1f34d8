"""Small inputs after public bug reports against similar tools, each with its right reading."""

import csv
import io
import shutil
import zipfile
from pathlib import Path

import h5py
import imagecodecs
import numpy as np
import pandas as pd
import pillow_heif
import pydicom
import pytest
import scipy.io
import tifffile
from astropy.io import fits
from PIL import Image

from exact_core.data.options import ReadOptions
from exact_core.data.pipeline import load_either
from exact_core.data.summary import summarise
from exact_core.errors import DataError
from tests.support.datasets import labels_of


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    folder = tmp_path_factory.mktemp("lab")
    shutil.unpack_archive(Path(__file__).with_name("cases.tar.xz"), folder, filter="data")
    return folder / "cases"


@pytest.fixture
def read(cases):
    return lambda case, **options: load_either(cases / case, ReadOptions(**options))


def pillow(path):
    return np.asarray(Image.open(path))


def channels_last(read):
    return lambda path: np.moveaxis(read(path), -1, 0)


def without_blanks(path):
    values = tifffile.imread(path)
    return np.where(values == -9999, np.nan, values)


BY_LIBRARY = {
    "avif": channels_last(pillow),
    "bands-13": channels_last(tifffile.imread),
    "dicom": lambda path: pydicom.dcmread(path).pixel_array,
    "fits": fits.getdata,
    "float-nan": tifffile.imread,
    "grey-alpha16-png": lambda path: imagecodecs.png_decode(path.read_bytes())[..., 0],
    "heic": channels_last(lambda path: np.array(pillow_heif.open_heif(path))),
    "imagej-channels": tifffile.imread,
    "int8-tiff": tifffile.imread,
    "jpeg2000": pillow,
    "masks-beside": pillow,
    "miniswhite16": lambda path: 65535 - tifffile.imread(path),
    "nodata-9999": without_blanks,
    "rgb-nir-as-alpha": channels_last(tifffile.imread),
    "rgb-nir-dropped": channels_last(tifffile.imread),
    "rgb16-planar": tifffile.imread,
    "wrapper-two": pillow,
}


@pytest.mark.parametrize("case", BY_LIBRARY)
def test_images_have_the_values_that_their_library_gives(cases, read, case):
    paths = [path for path in sorted((cases / case).rglob("*.*")) if "_mask" not in path.name]
    values = np.array([BY_LIBRARY[case](path) for path in paths])
    if values.dtype != np.uint8:
        low, high = float(np.nanmin(values)), float(np.nanmax(values))
        values = np.nan_to_num((values.astype(float) - low) * 255 / (high - low))
    data = read(case)
    assert labels_of(data) == [path.parent.name for path in paths]
    assert np.abs(data.pixels - values.reshape(data.pixels.shape).astype(float)).max() < 0.501


@pytest.mark.parametrize(
    ("case", "twin"),
    [
        *((case, f"{case}-twin") for case in ("int8-tiff", "miniswhite16", "rgb16-planar")),
        ("tiff-orientation/tagged", "tiff-orientation/upright"),
        ("tiff-orientation/tagged-lzw", "tiff-orientation/upright"),
    ],
)
def test_twins_have_one_digest(read, case, twin):
    assert read(case).digest == read(twin).digest


@pytest.mark.parametrize(
    ("case", "remark"),
    [
        ("float-nan", "24 pixel values without data made black"),
        ("nodata-9999", "1 pixel value without data made black"),
        ("rgb-nir-as-alpha", "give --alpha transparency"),
        ("mixed-depth", "14 images of 8 bits and 10 of more"),
        ("masks-beside", "skipped 24 items, taken for segmentation masks"),
        ("kaggle-labels", "skipped 12 items, with no label"),
        ("kaggle-labels/train_labels.csv", "left out 12 images"),
        ("multi-input/l.csv", "left out the columns beside the images: age, sex"),
    ],
)
def test_what_reading_decides_is_said(read, case, remark):
    data = read(case)
    assert remark in "\n".join(data.notes + data.warnings)


def test_no_image_of_mixed_depths_turns_black_or_white(read):
    assert np.ptp(read("mixed-depth").pixels, axis=(1, 2, 3)).min() > 180


def test_alpha_can_be_transparency_after_all(read):
    data = read("rgb-nir-as-alpha", alpha="transparency")
    assert (data.shape.channels, data.warnings) == (3, ())


def test_containers(cases, read):
    with h5py.File(cases / "hdf5/data.h5") as file:
        expected = {"hdf5": (file["images"][()], file["labels"][()])}
    matlab = scipy.io.loadmat(cases / "mat/data.mat")
    expected["mat"] = matlab["X"].transpose(3, 2, 0, 1), matlab["y"].ravel()
    rows = pd.read_parquet(cases / "parquet/data.parquet")
    expected["parquet"] = [pillow(io.BytesIO(cell)) for cell in rows["image"]], rows["label"]
    expected["npy-pair"] = [
        np.concatenate([np.load(cases / f"npy-pair/{name}_{it}.npy") for it in ("train", "test")])
        for name in "Xy"
    ]
    with zipfile.ZipFile(cases / "zip/photos.zip") as archive:
        names = sorted(name for name in archive.namelist() if name.endswith(".png"))
        expected["zip"] = [pillow(archive.open(it)) for it in names], [it[:5] for it in names]
    for case, (images, labels) in expected.items():
        data = read(case)
        assert np.array_equal(data.pixels.squeeze(), images), case
        assert labels_of(data) == list(map(str, labels)), case
        if case != "npy-pair":
            assert read(next((cases / case).iterdir())).digest == data.digest


def hot(row):
    return next(name for name in ("MEL", "NV", "BCC") if float(row[name]))


@pytest.mark.parametrize(
    ("table", "image", "label"),
    [
        ("kaggle-labels/train_labels.csv", "train/{id}.png".format_map, "{label}".format_map),
        ("hf-metadata/train/metadata.csv", "{file_name}".format_map, "{label}".format_map),
        ("numeric-ids-metadata/l.csv", "img/{image_id}.png".format_map, "{label}".format_map),
        ("multi-input/l.csv", "{xray}".format_map, "{label}".format_map),
        ("onehot/l.csv", "img/{image}.png".format_map, hot),
        ("labelstudio/l.csv", "upload/ab12-p{id}.png".format_map, "{choice}".format_map),
        ("path-and-name/l.csv", "img/{label}/{FileName_DNA}".format_map, "{label}".format_map),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_each_listed_image_gets_its_own_label(cases, read, table, image, label):
    rows = list(csv.DictReader((cases / table).read_text().splitlines()))
    folder = (cases / table).parent
    expected = sorted((label(row), pillow(folder / image(row)).tobytes()) for row in rows)
    for data in read(table), read(folder):
        assert (
            sorted(zip(labels_of(data), map(np.ndarray.tobytes, data.pixels), strict=True))
            == expected
        )


def both(count, labels=("round", "spiky")):
    return dict.fromkeys(labels, count)


@pytest.mark.parametrize(
    ("case", "parts"),
    [
        ("prefixed-parts", {"training": both(12), "test": both(6)}),
        ("val-images", {"training": both(12), "validation": both(4)}),
        ("hf-metadata", {"training": both(12), "test": both(6)}),
        ("caffe-list", {"training": both(12, "01")}),
        ("caffe-list/train.txt", {"training": both(12, "01")}),
        ("npy-pair", {"training": both(12, "01"), "test": both(3, "01")}),
        ("fer/f.csv", {"training": both(10, "01"), "validation": both(2, "01")}),
    ],
)
def test_parts_and_classes(read, case, parts):
    summary = summarise(read(case))
    assert (summary.parts, summary.shape) == (parts, (1, 8, 8))


def test_pixels_in_one_cell(cases, read):
    rows = pd.read_csv(cases / "fer/f.csv")
    pixels = [list(map(int, cell.split())) for cell in rows["pixels"]]
    assert read("fer/f.csv").pixels.reshape(24, 64).tolist() == pixels


def test_names_are_labels_only_on_request(read):
    with pytest.raises(DataError, match=r"begin with cat, dog; .* --labels-from names"):
        read("names-in-files")
    data = read("names-in-files", labels_from="names")
    assert summarise(data).parts == {"training": both(12, ("cat", "dog"))}


def test_categories_become_features(cases, read):
    rows = pd.read_csv(cases / "adult/a.csv")
    expected = pd.get_dummies(rows.drop(columns="income"), prefix_sep="=")
    data = read("adult/a.csv", label="income")
    assert data.feature_names == tuple(expected.columns)
    assert np.array_equal(data.features, expected.to_numpy(float))
