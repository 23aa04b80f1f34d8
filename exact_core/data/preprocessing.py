"""How files became a data set's pixels. A model carries it, to treat new images alike."""

from typing import Annotated, Literal

from msgspec import Meta, Struct


class Preprocessing(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """Source values from `black` to `white` are spread over 0 to 255.

    deep: the source was not 8-bit, so `black` and `white` were measured on it.
    resize: how an image of another size is brought to the network's.
    row_shape: the axes of the image in a flat row, such as "32x32x3", if the source had rows.
    other_columns: the label column and the ignored ones, one a line, if the source was a table.
    """

    black: float = 0.0
    white: float = 255.0
    deep: bool = False
    resize: Literal["stretch-bilinear"] = "stretch-bilinear"
    row_shape: Annotated[str, Meta(pattern=r"^([1-9]\d{0,8}(x[1-9]\d{0,8}){1,2})?$")] = ""
    other_columns: str = ""

    def __post_init__(self) -> None:
        if not self.black < self.white:
            raise ValueError("black must be below white")
