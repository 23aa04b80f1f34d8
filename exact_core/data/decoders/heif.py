"""HEIC, as phones save it. The library turns it upright."""

from typing import BinaryIO

import numpy as np
import pillow_heif

from exact_core.data.decoders.picture import SEVERAL_IMAGES, Picture, check_size
from exact_core.data.preprocessing import Frames


def read_heif(file: BinaryIO, frames: Frames) -> Picture:
    heif = pillow_heif.open_heif(file, convert_hdr_to_8bit=False)
    check_size(*heif.size)
    picture = Picture.of_samples(np.array(heif))
    return picture._replace(doubts=(SEVERAL_IMAGES,)) if len(heif) > 1 else picture
