"""Single images as a page may show them, and which of their names it gives unasked."""

import base64
import io
import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from exact_boinc.reports.heat_maps import as_picture, heat_map
from exact_boinc.studies.search.names import relative_names
from exact_boinc.studies.search.search import Search
from exact_core.data.examples import Examples
from exact_core.explanation.occlusion import importance
from exact_core.formats.model import Model

_THUMBNAIL = 128
_MOST_HEAT_MAPS, _HEAT_MACS = 12, 2e8
_ROW = re.compile(r":\d+$")


class ShownImage(NamedTuple):
    """`picture` is a data URL. `name` is its file or row, if the search has kept that.

    may_identify: it is a file of a patient, speaker or the like, and may be named after them.
    values: its pixels.
    """

    picture: str
    name: str
    may_identify: bool
    values: NDArray[np.uint8]


def shown_images(search: Search, examples: Examples, rows: Sequence[int]) -> list[ShownImage]:
    pixels = np.frombuffer(examples.pixels, np.uint8).reshape(-1, *search.data.shape)
    names = [examples.names[row] if examples.names else "" for row in rows]
    groups = [examples.group_names[row] if examples.group_names else "" for row in rows]
    are_grouped = examples.has_own_groups
    return [
        ShownImage(
            _data_url(as_picture(pixels[row])),
            name,
            are_grouped and _may_tell(name, group),
            pixels[row].copy(),
        )
        for row, name, group in zip(rows, relative_names(names, search.source), groups, strict=True)
    ]


def heat_maps(model: Model, images: Sequence[ShownImage]) -> list[str]:
    """Returns a data URL of where the model looked, for as many of the first as is quick."""
    count = min(max(round(_HEAT_MACS / model.genome.cost.macs), 1), _MOST_HEAT_MAPS)
    return [
        _data_url(heat_map(it.values, importance(model, it.values[None])[0]))
        for it in images[:count]
    ]


def _may_tell(name: str, group: str) -> bool:
    """Says whether a name may give its group away. An array's row does only through its file."""
    row = _ROW.search(name)
    return not row or (bool(group) and group.casefold() in name[: row.start()].casefold())


def _data_url(picture: Image.Image) -> str:
    picture.thumbnail((_THUMBNAIL, _THUMBNAIL))
    png = io.BytesIO()
    picture.save(png, "PNG")
    return f"data:image/png;base64,{base64.b64encode(png.getvalue()).decode()}"
