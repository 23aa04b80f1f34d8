import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image

from exact_core.data.options import ReadOptions
from exact_core.data.pipeline import load_features, load_images
from exact_core.errors import DataError
from tests.support.datasets import noise, save_image, save_sideways, write_rows

RGB = noise(6, 9, 3)
PLANES = RGB.transpose(2, 0, 1)


def test_folders_by_class(tmp_path):
    images = noise(3, 6, 9)
    for name, image in zip(["2/b.png", "10/a.PNG", "10/more/a.bmp"], images, strict=True):
        save_image(tmp_path / name, image)
    data = load_images(tmp_path)
    assert data.labels == ("2", "10")
    assert data.classes.tolist() == [1, 1, 0]
    assert np.array_equal(data.pixels[:, 0], images[[1, 2, 0]])
    assert data.notes == ()
    assert np.allclose(load_features(tmp_path).features, data.pixels.reshape(3, 54) / 255)


def test_folders_for_the_parts(tmp_path):
    for name in "Train/a", "Train/b", "valid/b", "test/a", "extra/c":
        save_image(tmp_path / "unpacked" / name / "1.png", RGB)
    data = load_images(tmp_path)
    assert (data.labels, data.classes.tolist()) == (("a", "b"), [0, 1, 1, 0])
    assert data.parts.tolist() == [0, 0, 1, 2]
    assert "extra" in data.notes[0]


def test_a_class_may_be_named_train(tmp_path):
    for name in "train", "bus":
        save_image(tmp_path / name / "1.png", RGB)
    assert load_images(tmp_path).labels == ("bus", "train")


def test_hidden_files_are_skipped_and_unreadable_ones_named(tmp_path):
    whole = save_image(tmp_path / "a" / "good.png", noise(40, 40)).read_bytes()
    for name in ".ipynb_checkpoints/x.png", "__MACOSX/a/x.png", "a/._good.png":
        save_image(tmp_path / name, RGB)
    (tmp_path / "a" / "cut.png").write_bytes(whole[:900])
    (tmp_path / "a" / "text.jpg").write_text("404")
    (tmp_path / "a" / "gone.png").symlink_to("nowhere")
    (tmp_path / "a" / "loop").symlink_to(".")
    (tmp_path / "empty").mkdir()
    data = load_images(tmp_path)
    assert (data.labels, len(data), len(data.notes)) == (("a",), 1, 4)
    for name in "cut.png", "text.jpg", "gone.png", "empty":
        assert name in "".join(data.notes)


@pytest.mark.parametrize("suffix", ["png", "tif", "webp"])
def test_exif_orientation_is_applied(tmp_path, suffix):
    save_sideways(tmp_path / "a" / f"1.{suffix}", RGB, lossless=True)
    assert np.array_equal(load_images(tmp_path).pixels[0], PLANES)


def test_transparency_is_laid_on_white(tmp_path):
    rgba = np.array([[[10, 20, 30, 255], [10, 20, 30, 0], [0, 0, 0, 128]]], np.uint8)
    save_image(tmp_path / "a" / "1.png", rgba)
    palette = Image.new("P", (3, 1))
    palette.putpalette([10, 20, 30, 0, 0, 0, 127, 127, 127])
    palette.putdata([0, 1, 2])
    save_image(tmp_path / "a" / "2.png", palette, transparency=1)
    for image in load_images(tmp_path).pixels:
        assert image[:, 0].T.tolist() == [[10, 20, 30], [255] * 3, [127] * 3]


def test_grey_palettes_and_bitmaps_stay_grey(tmp_path):
    save_image(tmp_path / "a" / "1.gif", RGB[..., 0])
    save_image(tmp_path / "a" / "2.png", RGB[..., 0] > 99)
    first, second = load_images(tmp_path).pixels
    assert np.array_equal(first, PLANES[:1])
    assert np.array_equal(second, (PLANES[:1] > 99) * 255)


@pytest.mark.parametrize("mode", ["P", "PA"])
def test_a_tiffs_palette_gives_its_colours_with_or_without_alpha(tmp_path, mode):
    indexed = Image.fromarray(RGB).quantize()
    save_image(tmp_path / "a" / "1.tif", indexed.convert(mode))
    save_image(tmp_path / "a" / "2.png", indexed.convert("RGB"))
    found, expected = load_images(tmp_path).pixels
    assert np.array_equal(found, expected)


@pytest.mark.parametrize("extra", list(tifffile.EXTRASAMPLE))
def test_a_palette_with_an_extra_sample_reads_like_rgb_with_it(tmp_path, extra):
    indexed = Image.fromarray(RGB).quantize().convert("PA")
    indexed.putalpha(Image.fromarray(RGB[..., 0] | 128))
    for name, image in ("indexed", indexed), ("plain", indexed.convert("RGBA")):
        save_image(path := tmp_path / name / "a" / "1.tif", image)
        with tifffile.TiffFile(path, mode="r+") as tiff:
            tiff.pages[0].tags["ExtraSamples"].overwrite((extra,))
    found, expected = (load_images(tmp_path / name).pixels for name in ("indexed", "plain"))
    assert np.array_equal(found, expected)


def test_grey_among_colour(tmp_path):
    save_image(tmp_path / "a" / "1.png", RGB)
    save_image(tmp_path / "a" / "2.png", Image.fromarray(RGB).convert("L"))
    colour, grey = load_images(tmp_path).pixels
    assert np.array_equal(colour, PLANES)
    assert (grey == grey[0]).all()
    assert (load_images(tmp_path, ReadOptions(colour="grey")).pixels == grey[0]).all()


def test_mixed_sizes_go_to_the_median_or_the_given_size(tmp_path):
    large = noise(20, 11, 3)
    for n, image in enumerate([RGB, RGB, large]):
        save_image(tmp_path / "a" / f"{n}.png", image)
    data = load_images(tmp_path)
    expected = Image.fromarray(large).resize((9, 6), Image.Resampling.BILINEAR)
    assert np.array_equal(data.pixels[2].transpose(1, 2, 0), expected)
    assert data.notes == ("1 image resized to 6x9",)
    assert load_images(tmp_path, ReadOptions(size=(4, 5))).shape == (3, 4, 5)


@pytest.mark.parametrize("suffix", ["png", "tif"])
def test_deep_images_share_the_range_of_the_training_part(tmp_path, suffix):
    rows = {"train/a": [1000, 1400], "train/b": [2000, 3550], "test/a": [0, 60000]}
    for name, row in rows.items():
        save_image(tmp_path / name / f"1.{suffix}", np.array([row], np.uint16))
    data = load_images(tmp_path)
    assert data.pixels.reshape(3, 2).tolist() == [[0, 40], [100, 255], [0, 255]]
    assert (data.preprocessing.black, data.preprocessing.white) == (1000, 3550)


def test_a_deep_image_among_ordinary_ones_keeps_its_brightness(tmp_path):
    grey = RGB[..., 0] // 2
    save_image(tmp_path / "a" / "1.png", grey)
    save_image(tmp_path / "a" / "2.png", grey * np.uint16(257))
    assert (load_images(tmp_path).pixels == grey).all()


def test_images_listed_in_a_table(tmp_path):
    for n, label in enumerate("ab"):
        save_image(tmp_path / "images" / label / "1.png", noise(6, 9, seed=n))
    rows = [["Scanned on Monday"], ["Label", "who", "File"]]
    rows += [["a", "me", r"images\a\1.png"], ["b", "you", tmp_path / "images/b/1.png"]]
    data = load_images(write_rows(tmp_path / "list.csv", [*rows, ["b", "me", "x.png"]], ";"))
    assert data.digest == load_images(tmp_path / "images").digest
    assert "x.png: No such file" in data.notes[-1]


def test_oversized_images_are_refused_from_their_headers(tmp_path):
    path = save_image(tmp_path / "a" / "1.png", Image.new("1", (2000, 1500)))
    with pytest.raises(DataError, match=r"1500x2000 pixels.*--size"):
        load_images(tmp_path)
    path.with_suffix(".pgm").write_bytes(b"P5 9500 9500 255\n")
    with pytest.raises(DataError, match=r"1\.pgm is over the limit of 80,000,000 pixels"):
        load_images(tmp_path, ReadOptions(size=(8, 8)))


def test_a_folder_without_classes_is_explained(tmp_path):
    save_image(tmp_path / "1.png", RGB)
    with pytest.raises(DataError, match=r"a folder of images for each class.*only 1\.png"):
        load_images(tmp_path)


@pytest.mark.parametrize("listed", ["{}.png", "{}", "B/{}.PNG", r"C:\Users\me\images\b\{}.png"])
def test_listed_images_are_found_below_the_list(tmp_path, listed):
    for n in range(2):
        save_image(tmp_path / "images" / "b" / f"{n}.png", noise(6, 9, seed=n))
    rows = [
        ["image_id", "species" if "." in listed else "label"],
        *([listed.format(n), "b"] for n in range(2)),
    ]
    data = load_images(write_rows(tmp_path / "list.csv", rows))
    assert data.digest == load_images(tmp_path / "images").digest
    assert "found 2 listed images by name" in data.notes[0]


def test_an_ambiguous_list_is_refused(tmp_path):
    for folder in "images", "masks", "thumbnails":
        save_image(tmp_path / folder / "1.png", RGB)
    with pytest.raises(DataError, match=r"1.png may be .*images/1.png or .*thumbnails/1.png"):
        load_images(write_rows(tmp_path / "list.csv", [["1.png", "a"]]))
    rows = [["image", "mask", "label"], ["images/1.png", "masks/1.png", "a"]]
    with pytest.raises(DataError, match="columns image, mask; choose one with --images"):
        load_images(write_rows(tmp_path / "list.csv", rows))


def save_deep_colour_png(path, values):
    path.write_bytes(imagecodecs.png_encode(values.astype(np.uint16)))


@pytest.mark.parametrize("form", ["png", "ppm", "jp2", ("<", None), (">", None), (">", "zlib")])
def test_deep_colour_keeps_its_low_bits(tmp_path, form):
    rgb = RGB.astype(np.uint16)
    rgb[0, 0] = 0, 255, 0
    deep, folder = 300 + 4 * rgb, tmp_path / "a"
    folder.mkdir()
    if form == "png":
        save_deep_colour_png(folder / "1.png", deep)
    elif form == "ppm":
        (folder / "1.ppm").write_bytes(b"P6 9 6 4095\n" + deep.astype(">u2").tobytes())
    elif form == "jp2":
        (folder / "1.jp2").write_bytes(imagecodecs.jpeg2k_encode(deep, codecformat="jp2"))
    else:
        tifffile.imwrite(folder / "1.tif", deep, byteorder=form[0], compression=form[1])
    data = load_images(tmp_path)
    assert np.array_equal(data.pixels[0], rgb.transpose(2, 0, 1))
    assert (data.preprocessing.black, data.preprocessing.white) == (300, 1320)


def test_deep_transparency_is_laid_on_white(tmp_path):
    (tmp_path / "a").mkdir()
    rgba = np.array([[[0, 0, 257, 65535], [9, 9, 9, 0], [0, 0, 0, 128 * 257]]])
    save_deep_colour_png(tmp_path / "a" / "1.png", rgba)
    assert load_images(tmp_path).pixels[0, :, 0].T.tolist() == [[0, 0, 1], [255] * 3, [127] * 3]


def test_a_stray_ordinary_image_does_not_darken_the_deep_ones(tmp_path):
    for n in range(2):
        save_image(tmp_path / "a" / f"{n}.tif", np.array([[0, 2, 510]], np.uint16))
    save_image(tmp_path / "a" / "preview.png", np.array([[0, 1, 255]], np.uint8))
    assert load_images(tmp_path).pixels.reshape(3, 3).tolist() == [[0, 1, 255]] * 3


def test_a_list_finds_a_name_with_a_decomposed_accent(tmp_path):
    for name in "e\N{COMBINING ACUTE ACCENT}.png", "plain.png":
        save_image(tmp_path / name, RGB)
    rows = [["é.png", "a"], ["plain.png", "b"]]
    assert len(load_images(write_rows(tmp_path / "list.csv", rows))) == 2
