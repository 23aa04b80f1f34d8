"""Images of dots, whose count, place and kinds are known."""

import numpy as np
from PIL import Image

SIDE = 16


def counted_dots(count, seed=0):
    """Returns images with up to eight dots in each half, and the two counts."""
    rng = np.random.default_rng(seed)
    counts = rng.integers(9, size=(count, 2))
    grids = np.stack([rng.permuted(np.arange(32) < it[:, None], axis=1) for it in counts.T], axis=1)
    grids = grids.reshape(count, 2, 8, 4).transpose(0, 2, 1, 3).reshape(count, 8, 8)
    images = rng.integers(30, size=(count, SIDE, SIDE))
    images[:, ::2, ::2] += 200 * grids
    return images.astype(np.uint8), counts.astype(float)


def marked(count, seed=0):
    """Returns images that may each have a bar, a post and a block, and which they have."""
    rng = np.random.default_rng(seed)
    has = rng.random((count, 3)) < (0.5, 0.3, 0.4)
    images = rng.integers(60, size=(count, SIDE, SIDE), dtype=np.uint8)
    for image, marks in zip(images, has, strict=True):
        for height, width in np.array([(1, 7), (7, 1), (3, 3)])[marks]:
            top, left = rng.integers(SIDE - height), rng.integers(SIDE - width)
            image[top : top + height, left : left + width] = 250
    return images, has.astype(float)


def write_list(folder, images, **columns):
    """Writes the images as files, and a table of their names and these columns."""
    folder.mkdir(exist_ok=True)
    lines = [",".join(["file", *columns])]
    for number, image in enumerate(images):
        Image.fromarray(image).save(folder / (name := f"img{number:03}.png"))
        lines.append(",".join([name, *(str(it[number]) for it in columns.values())]))
    (folder / "list.csv").write_text("\n".join(lines) + "\n")
    return folder / "list.csv"
