"""Rows of pictures under their captions, as a PNG file."""

import io
from collections.abc import Sequence
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont
from PIL.PngImagePlugin import PngInfo

from exact_core.errors import ExactError
from exact_core.files import write_atomically

Row = tuple[str, list[Image.Image]]

_GAP, _CAPTION_HEIGHT = 4, 22
_PAPER, _INK = "#dde3ea", "#10151b"
_MAKER = "exact-boinc contact sheet"


def check_sheet_path(path: Path) -> None:
    """Refuses to replace any image but a contact sheet, since it may be one of the data's."""
    if path.suffix.lower() != ".png":
        raise ExactError(f"{path} must end in .png")
    if path.exists() and path.stat().st_size:
        with path.open("rb") as file:
            if _MAKER.encode() not in file.read(256):
                raise ExactError(f"{path} is no contact sheet; choose another name, to keep it")


def write_sheet(rows: Sequence[Row], path: Path) -> None:
    heights = [_CAPTION_HEIGHT + (tiles[0].height + _GAP if tiles else 0) for _, tiles in rows]
    font = ImageFont.load_default(14)
    width = max(
        max(sum(tile.width + _GAP for tile in tiles), round(font.getlength(caption)) + _GAP)
        for caption, tiles in rows
    )
    sheet = Image.new("RGB", (_GAP + width, sum(heights)), _PAPER)
    top = 0
    for (caption, tiles), height in zip(rows, heights, strict=True):
        ImageDraw.Draw(sheet).text((_GAP, top + 3), caption, _INK, font)
        for place, tile in enumerate(tiles):
            sheet.paste(tile, (_GAP + place * (tile.width + _GAP), top + _CAPTION_HEIGHT))
        top += height
    about, content = PngInfo(), io.BytesIO()
    about.add_text("Software", _MAKER)
    sheet.save(content, "PNG", pnginfo=about)
    write_atomically(path, content.getvalue())
