"""Small data sets, written to disk in the forms that users have them."""

import gzip
import struct

import numpy as np
from PIL import ExifTags, Image

from exact_core.data.pipeline import load_images

IDX_TYPES = {"uint8": 0x08, "int16": 0x0B, "float32": 0x0D}


def noise(*shape, seed=0):
    return np.random.default_rng(seed).integers(0, 256, shape, np.uint8)


def write_idx(path, values):
    header = struct.pack(
        f">HBB{values.ndim}I", 0, IDX_TYPES[values.dtype.name], values.ndim, *values.shape
    )
    content = header + values.astype(values.dtype.newbyteorder(">")).tobytes()
    path.write_bytes(gzip.compress(content) if path.suffix == ".gz" else content)


def save_image(path, image, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    (image if isinstance(image, Image.Image) else Image.fromarray(image)).save(path, **options)
    return path


def save_sideways(path, upright, **options):
    """As a phone stores a portrait: turned, with a tag that says so."""
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    return save_image(path, np.rot90(upright).copy(), exif=exif, **options)


def write_rows(path, rows, delimiter=","):
    path.write_text("".join(delimiter.join(map(str, row)) + "\n" for row in rows))
    return path


def write_messy_folder(root, per_class, digits=(0, 1, 7), skip=0):
    """Digits in coloured ink, as PNG and JPEG files of every awkward kind, among clutter."""
    sample = load_images("mnist-sample")
    rng = np.random.default_rng(skip)
    names = {0: "zéro", 1: "=one", 7: "seven, crossed"}
    for digit in digits:
        folder = root / names[digit]
        for n, ink in enumerate(sample.pixels[sample.classes == digit][skip : skip + per_class, 0]):
            rgba = Image.new("RGBA", (28, 28), tuple(rng.integers(0, 120, 3).tolist()))
            rgba.putalpha(Image.fromarray(ink))
            rgba = rgba.resize(tuple(rng.integers(30, 60, 2).tolist()))
            rgb = Image.alpha_composite(Image.new("RGBA", rgba.size, "white"), rgba).convert("RGB")
            match n % 6:
                case 0:
                    save_image(folder / f"{n}.png", rgba)
                case 1:
                    save_image(folder / f"{n}.JPG", rgb)
                case 2:
                    save_sideways(folder / "phone" / f"{n}.jpeg", np.asarray(rgb))
                case 3:
                    save_image(folder / f"{n}.png", rgb.quantize(16))
                case 4:
                    save_image(folder / f"{n}.png", np.asarray(rgb.convert("L")) * np.uint16(257))
                case 5:
                    save_image(folder / f"{n}.jpg", rgb.convert("CMYK"))
        (folder / ".DS_Store").write_bytes(b"\0\0\0\1Bud1")
    save_image(root / ".ipynb_checkpoints" / "copy.png", noise(8, 8))
    (root / "notes.docx").write_text("not an image")
    return root


def labels_of(data):
    return [data.labels[n] for n in data.classes]
