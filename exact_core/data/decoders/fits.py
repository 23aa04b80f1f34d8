"""FITS in physical units, with the rows in the order of the file."""

from typing import BinaryIO

import numpy as np
from astropy.io import fits

from exact_core.data.decoders.picture import SEVERAL_IMAGES, Picture, check_axes
from exact_core.data.preprocessing import Frames


def read_fits(file: BinaryIO, frames: Frames) -> Picture:
    with fits.open(file, memmap=False) as units:
        images = [unit for unit in units if unit.is_image and len(unit.shape) > 1]
        if not (images := [unit for unit in images if all(unit.shape)]):
            raise ValueError("it holds no image")
        axes = "YX".rjust(len(images[0].shape), "Q")
        check_axes(images[0].shape, axes)
        blank = images[0].header.get("BLANK")
        values = np.asarray(images[0].data)
        picture = Picture(values, axes, doubts=(SEVERAL_IMAGES,) if images[1:] else ())
        # astropy makes blanks NaN, except where it gives unsigned numbers.
        if values.dtype.kind == "u" and isinstance(blank, int):
            return picture.without(values == blank + images[0].header.get("BZERO", 0))
        return picture
