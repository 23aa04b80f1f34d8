"""How files became a data set's pixels. A model carries it, to treat new images alike."""

from msgspec import Struct


class Preprocessing(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """Source values from `black` to `white` are spread over 0 to 255."""

    black: float = 0.0
    white: float = 255.0
