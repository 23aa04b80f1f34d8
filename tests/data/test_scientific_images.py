"""Bands, stacks, ranges and blanks, in the formats of microscopes, scanners and telescopes."""

import multiprocessing
import sys
import threading

import numpy as np
import pytest
import tifffile
from astropy.io import fits
from msgspec.structs import replace
from PIL import ExifTags, Image, ImageOps
from pydicom import Dataset, dcmread
from pydicom.pixels import apply_modality_lut
from pydicom.uid import SecondaryCaptureImageStorage

from exact_core.data.decoders import cores, survey
from exact_core.data.decoders.formats import read_picture
from exact_core.data.listing import ImageFile
from exact_core.data.options import ReadOptions
from exact_core.data.pipeline import load_images
from exact_core.data.preprocessing import Preprocessing
from exact_core.data.unlabelled import InputLoader
from exact_core.errors import DataError
from exact_core.formats.model import read_model, write_model
from exact_core.genome.genes import Shape
from tests.support.datasets import noise, save_image
from tests.support.models import model_of
from tests.support.networks import genome_of

STACK = noise(5, 2, 18, 20)  # Depth, channels, rows and columns.
GREY = STACK[0, 0]


@pytest.fixture
def folder(tmp_path):
    for label in "ab":
        (tmp_path / label).mkdir()
    return tmp_path / "a"


@pytest.fixture
def read(tmp_path):
    return lambda **options: load_images(tmp_path, ReadOptions(**options))


def for_model(path, channels, preprocessing=None, **options):
    shape = Shape(channels, *GREY.shape)
    loader = InputLoader(shape, preprocessing or Preprocessing(), ReadOptions(**options))
    [batch] = loader.read(path)
    return batch.pixels[0], loader.warnings


@pytest.mark.parametrize(
    ("frames", "expected"),
    [
        ("first", STACK[0]),
        ("middle", STACK[2]),
        ("max", STACK.max(0)),
        ("mean", np.rint(STACK.mean(0))),
        ("channels", STACK.reshape(10, 18, 20)),
    ],
)
def test_a_stack_becomes_what_the_user_asks(folder, read, frames, expected):
    tifffile.imwrite(folder / "1.tif", STACK, imagej=True, metadata={"axes": "ZCYX"})
    data = read(frames=frames)
    assert np.array_equal(data.pixels[0], expected)
    assert (data.preprocessing.frames, data.warnings) == (frames, ())


@pytest.mark.parametrize(
    ("axes", "values", "expected", "remark"),
    [
        ("ZCYX", STACK, STACK.max(0), "brightest values"),
        ("CZYX", STACK.swapaxes(0, 1), STACK.max(0), "brightest values"),
        ("TCYX", STACK, STACK[0], "first of several frames"),
    ],
)
def test_by_default_the_named_axis_decides_with_a_warning(
    folder, read, axes, values, expected, remark
):
    tifffile.imwrite(
        folder / "1.ome.tif", values, photometric="minisblack", metadata={"axes": axes}
    )
    data = read()
    assert np.array_equal(data.pixels[0], expected)
    assert remark in data.warnings[0]
    assert "--frames" in data.warnings[0]


def test_an_animation_is_never_cut_unremarked(folder, read):
    first, *rest = map(Image.fromarray, STACK[:, 0])
    first.save(folder / "1.png", save_all=True, append_images=rest)
    assert "first of several frames" in read().warnings[0]
    assert np.array_equal(read(frames="max").pixels[0, 0], STACK[:, 0].max(0))


@pytest.mark.parametrize("order", [(0, 1, 2), (1, 2, 0)])
@pytest.mark.parametrize("suffix", ["tif", "npy"])
def test_a_saved_array_keeps_its_bands_wherever_they_are(folder, read, order, suffix):
    save = tifffile.imwrite if suffix == "tif" else np.save
    save(folder / f"1.{suffix}", STACK[:, 0].transpose(order))
    assert np.array_equal(read().pixels[0], STACK[:, 0])


def test_a_model_records_how_it_reads_and_an_earlier_one_reads_as_it_did(folder, read):
    tifffile.imwrite(path := folder / "1.tif", STACK, imagej=True, metadata={"axes": "ZCYX"})
    trained = model_of(genome_of(Shape(2, 18, 20), 3, []), preprocessing=read().preprocessing)
    pixels, warnings = for_model(path, 2, read_model(write_model(trained)).preprocessing)
    assert (pixels.tolist(), warnings) == (STACK.max(0).tolist(), [])

    pixels, warnings = for_model(path, 1, colour="grey")
    assert np.array_equal(pixels[0], np.asarray(Image.open(path)))
    assert "first of several frames" in warnings[0]


@pytest.mark.parametrize("orientation", range(1, 9))
def test_every_orientation_is_turned_as_pillow_turns_it(folder, read, orientation):
    tifffile.imwrite(folder / "1.tif", GREY, extratags=[(274, "H", 1, orientation, True)])
    image = Image.fromarray(GREY)
    image.getexif()[ExifTags.Base.Orientation] = orientation
    assert np.array_equal(read().pixels[0, 0], ImageOps.exif_transpose(image))


@pytest.mark.parametrize("mode", ["1", "L", "LA", "P", "RGB", "RGBA", "CMYK"])
def test_an_everyday_tiff_reads_like_its_png(folder, read, mode):
    rgba = noise(18, 20, 4)
    rgba[:12, :, 3] = 255
    image = Image.fromarray(rgba)
    image = image.convert(mode) if "A" in mode else image.convert("RGB").convert(mode)
    image.save(folder / "1.tif", compression="tiff_lzw")
    (image.convert("RGB") if mode == "CMYK" else image).save(folder / "2.png")
    assert np.array_equal(*read().pixels)


def test_images_with_other_channels_are_named(folder, read):
    for number, bands in enumerate([5, 5, 2]):
        np.save(folder / f"{number}.npy", STACK[:bands, 0])
    with pytest.raises(DataError, match=r"2\.npy has 2 channels, where 5 are needed"):
        read()
    assert read(exclude=("2.*",), colour="rgb").pixels.tolist() == [STACK[:3, 0].tolist()] * 2


DEEP = 100 + 4 * noise(24, 16, 16).astype(np.uint16)


@pytest.mark.parametrize("where", [np.s_[3, 5, 5], np.s_[:, 5, 5], np.s_[3, 5:8, 5:8]])
def test_hot_pixels_set_no_range(folder, read, tmp_path_factory, where):
    hot = DEEP.copy()
    hot[where] = 65535
    for number, image in enumerate(hot):
        tifffile.imwrite(folder / f"{number:02}.tif", image)
    np.savez(arrays := tmp_path_factory.mktemp("arrays") / "a.npz", x=hot, y=["a"] * 24)
    for data in read(), load_images(arrays):
        assert (data.preprocessing.black, data.preprocessing.white) == (100, 1120)
        assert np.array_equal(data.pixels[:, 0], ((hot - 100) / 4).clip(0, 255))
        assert "clipped" in "".join(data.notes)
    assert (
        read(range=(0, 65535)).pixels[3].max()
        == 255
        > 50 * np.median(read(range=(0, 65535)).pixels)
    )


def test_a_lone_bright_pixel_on_black_is_the_picture(folder, read):
    tifffile.imwrite(folder / "1.tif", np.diag([9000] + [0] * 7).astype(np.uint16))
    assert read().preprocessing.white == 9000


@pytest.mark.parametrize("blank", [np.nan, np.inf, -9999, -3.4e38])
def test_blanks_in_files_and_arrays_set_no_range(folder, read, tmp_path_factory, blank):
    values = DEEP[:2].astype(np.float32)
    values[:, :4] = blank
    np.savez(arrays := tmp_path_factory.mktemp("arrays") / "a.npz", x=values, y=["a"] * 2)
    for number, image in enumerate(values):
        fits.writeto(folder / f"{number}.fits", image)
    for data in read(), load_images(arrays):
        assert (data.preprocessing.black, data.pixels[:, :, :4].max()) == (DEEP[:2, 4:].min(), 0)
        assert "128 pixel values without data made black" in data.notes


def test_a_deep_image_that_a_model_would_see_as_black_is_refused(folder):
    tifffile.imwrite(path := folder / "1.tif", GREY * np.uint16(4))
    with pytest.raises(DataError, match=r"1\.tif does not fit .* almost black.* --range"):
        for_model(path, 1)
    assert np.array_equal(for_model(path, 1, range=(0, 1020))[0][0], GREY)


def save_dicom(path, values, colours="MONOCHROME2", **tags):
    dataset = Dataset()
    dataset.SOPClassUID = SecondaryCaptureImageStorage
    dataset.set_pixel_data(values, colours, min(12, 8 * values.itemsize))
    dataset.update(tags)
    dataset.save_as(path, enforce_file_format=True)


def test_dicom_is_rescaled_and_inverted_and_needs_no_suffix(folder, read):
    values = DEEP[0]
    save_dicom(folder / "IM1", values, RescaleSlope=2, RescaleIntercept=-1024)
    save_dicom(folder / "IM2", 2 * values, RescaleSlope=1, RescaleIntercept=-1024)
    save_dicom(folder / "IM3", 4095 - values, "MONOCHROME1", RescaleSlope=2, RescaleIntercept=-1024)
    data = read()
    assert data.pixels[0].tolist() == data.pixels[1].tolist() == data.pixels[2].tolist()
    assert data.preprocessing.black == 2 * int(values.min()) - 1024


def rescale(slope, intercept):
    transformation, group = Dataset(), Dataset()
    transformation.RescaleSlope, transformation.RescaleIntercept = slope, intercept
    group.PixelValueTransformationSequence = [transformation]
    return group


def decoded(path):
    return read_picture(ImageFile(path), "channels").values


@pytest.mark.parametrize("colours", ["MONOCHROME2", "MONOCHROME1"])
def test_each_frame_of_a_dicom_has_its_own_rescale(folder, colours):
    plane, groups = DEEP[0], [rescale(4, -100), rescale(1, 0), rescale(2, -1000), Dataset()]
    save_dicom(
        path := folder / "1.dcm",
        np.stack([(plane + 100) // 4, plane, (plane + 1000) // 2, 2 * plane]),
        colours,
        PerFrameFunctionalGroupsSequence=groups,
        SharedFunctionalGroupsSequence=[rescale(0.5, 0)],
    )
    # The frames can hold values from -1000 to 4 * 4095 - 100.
    expected = plane if colours == "MONOCHROME2" else 15280 - plane
    assert decoded(path).tolist() == 4 * [expected.tolist()]


def test_monochrome1_is_inverted_after_its_modality_table(folder):
    table = Dataset()
    table.add_new("LUTDescriptor", "US", [4096, 0, 16])
    table.add_new("LUTData", "OW", (np.arange(4096) ** 2 // 256).astype("<u2").tobytes())
    save_dicom(path := folder / "1.dcm", DEEP[0], "MONOCHROME1", ModalityLUTSequence=[table])
    dataset = dcmread(path)
    assert np.array_equal(
        decoded(path)[0], 65535 - apply_modality_lut(dataset.pixel_array, dataset)
    )


@pytest.mark.parametrize(("kind", "top"), [(np.uint8, 255), (np.uint16, 4095), (np.int16, -1)])
def test_plain_monochrome1_keeps_its_type(folder, kind, top):
    save_dicom(path := folder / "1.dcm", GREY.astype(kind), "MONOCHROME1")
    assert decoded(path).dtype == kind
    assert np.array_equal(decoded(path)[0], top - GREY.astype(int))


def test_a_missing_library_is_named_with_its_command(folder, read, monkeypatch):
    save_dicom(folder / "1.dcm", DEEP[0])
    monkeypatch.setitem(sys.modules, "pydicom", None)
    with pytest.raises(DataError, match=r'pip install "exact-boinc\[dicom\]"'):
        read()
    save_image(folder / "2.png", GREY)
    assert "exact-boinc[dicom]" in read().warnings[0]


@pytest.mark.parametrize("suffix", ["tif", "dcm", "fits"])
def test_a_file_cut_short_is_named_or_whole(folder, read, suffix):
    save = {"tif": tifffile.imwrite, "dcm": save_dicom, "fits": fits.writeto}[suffix]
    save(path := folder / f"1.{suffix}", DEEP[0])
    whole, digest = path.read_bytes(), read().digest
    for length in range(0, len(whole), 97):
        path.write_bytes(whole[:length])
        try:
            outcome = read().digest
        except DataError as error:
            outcome = str(error)
        assert outcome == digest or path.name in outcome


def test_a_huge_stack_is_refused_from_its_header(folder, read):
    tifffile.imwrite(folder / "1.tif", shape=(300, 2000, 2000), dtype="u1", bigtiff=True)
    with pytest.raises(DataError, match="over the limit of 1,073,741,824 values"):
        read()


def test_each_file_is_opened_once_and_processes_give_the_same_data(folder, read, monkeypatch):
    for number, image in enumerate(DEEP):
        save_image(folder / f"{number}.png", image)
    monkeypatch.setattr(survey, "_MOST_FILES", 8)
    opened, plain_open = [], type(folder).open
    with monkeypatch.context() as patch:
        patch.setattr(
            type(folder), "open", lambda it, *rest: opened.append(it) or plain_open(it, *rest)
        )
        by_threads = read()
    assert sorted(opened) == sorted(folder.iterdir())
    monkeypatch.setattr(cores, "_WORTH_PROCESSES", 10)
    by_processes = read()
    assert (by_processes.digest, by_processes.notes) == (by_threads.digest, by_threads.notes)
    monkeypatch.setitem(multiprocessing.current_process()._config, "daemon", True)  # As in a pool.
    assert read().digest == by_threads.digest


def test_a_library_that_fails_on_threads_costs_no_image(folder, read, monkeypatch):
    images, plain_load = noise(20, 1, *GREY.shape), np.load
    for number, [image] in enumerate(images):
        np.save(folder / f"{number:02}.npy", image)
    (folder / "20.npy").write_bytes((folder / "00.npy").read_bytes()[:-1])

    def load(*args, **options):
        if threading.current_thread() is not threading.main_thread():
            raise SystemError("AST constructor recursion depth mismatch")
        return plain_load(*args, **options)

    monkeypatch.setattr(np, "load", load)
    monkeypatch.setattr(survey, "_MOST_FILES", 8)
    data = read()
    assert np.array_equal(data.pixels, images)
    [skipped] = [note for note in data.notes if "could not read" in note]
    assert "20.npy" in skipped
    assert "AST" not in skipped
    assert np.array_equal(for_model(folder / "00.npy", 1)[0], images[0])


def test_further_training_reads_as_the_model_did():
    recorded = Preprocessing(black=5, white=900, deep=True, frames="max", alpha="channel")
    options = ReadOptions(frames="mean").as_for(Shape(4, 6, 9), recorded)
    expected = ReadOptions(size=(6, 9), range=(5, 900), alpha="channel", frames="mean")
    assert options == expected
    assert ReadOptions().as_for(Shape(1, 6, 9), replace(recorded, deep=False)).range is None
