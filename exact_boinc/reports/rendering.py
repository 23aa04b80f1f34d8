"""The templates, and the ways in which they spell numbers and users' text."""

import re
import time
from collections import Counter
from collections.abc import Sequence
from datetime import UTC, datetime

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from exact_boinc.reports.disclosure import last_step, without_folders
from exact_boinc.reports.figures import figure
from exact_core.data.notes import counted
from exact_core.tasks import TASKS

# XML cannot hold most control characters, and the bidirectional ones reorder the text around them.
_UNFIT = re.compile(
    r"[\x00-\x08\x0b\x0c\x0e-\x1f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)

PALETTE = (
    *("#2563c9", "#e8590c", "#12a079", "#9257d6", "#d9a400", "#d6336c"),
    *("#3bb8dc", "#96633d", "#82b31d", "#1c2330", "#f59ac4", "#0b6e75"),
)

_TIME_UNITS = {"days": 86_400, "h": 3600, "min": 60}


def render(template: str, **values: object) -> str:
    return _environment.get_template(template).render(values)


def compact(value: float, digits: int = 3) -> str:
    """Spells a number briefly: 1234567 is 1.23M, and 0.000012 is 1.2e-5."""
    rounded = float(f"{value:.{digits}g}")
    for suffix, size in ("G", 1e9), ("M", 1e6), ("k", 1e3):
        if size <= rounded < 1000 * size:
            return f"{rounded / size:g}{suffix}"
    return f"{rounded:g}".replace("e-0", "e-").replace("e+", "e")


def shortened(labels: Sequence[str], longest: int) -> dict[str, str]:
    """Cuts labels in the middle. Those that would then look alike get their class's number."""
    half = (longest - 1) // 2
    cut = {it: it if len(it) <= longest else f"{it[:half]}…{it[-half:]}" for it in labels}
    uses = Counter(cut.values())
    return {
        label: f"{label[: longest - 7]}… #{number}" if uses[cut[label]] > 1 else cut[label]
        for number, label in enumerate(labels, 1)
    }


def time_unit(seconds: float) -> tuple[str, int]:
    """Returns the largest unit that fits twice, and its length in seconds."""
    fitting = (unit for unit in _TIME_UNITS.items() if seconds >= 2 * unit[1])
    return next(fitting, ("s", 1))


def _duration(seconds: float) -> str:
    unit, length = time_unit(seconds)
    return f"{round(seconds / length, 1):,g} {unit}"


def _decimal(value: float, places: int = 4) -> str:
    """Spells a loss, which on the verge of diverging has dozens of digits."""
    return f"{value:,.{places}f}" if value < 1e9 else compact(value)


def _text_width(text: str) -> float:
    """Estimates a text's width in usual letters, generously."""
    return sum(1.1 if it.isascii() and not (it.isupper() or it in "mw@%") else 1.8 for it in text)


def _visible(value: object) -> object:
    if isinstance(value, str) and not isinstance(value, Markup):
        return _UNFIT.sub("\N{REPLACEMENT CHARACTER}", value)
    return value


_environment = Environment(
    loader=PackageLoader(__package__),
    autoescape=True,
    undefined=StrictUndefined,
    finalize=_visible,
    trim_blocks=True,
    lstrip_blocks=True,
)
_environment.globals.update(now=time.time, figure=figure, palette=PALETTE)
_environment.globals.update(merit_names={name: it.merit_name for name, it in TASKS.items()})
_environment.filters.update(
    compact=compact,
    counted=counted,
    decimal=_decimal,
    duration=_duration,
    last_step=last_step,
    without_folders=without_folders,
    text_width=_text_width,
    percent="{:.2%}".format,
    span=lambda ends, spelling=".1%": " to ".join(format(end, spelling) for end in ends),
    whole="{:,.0f}".format,
    shortened=shortened,
    spaced=lambda name: name.replace("_", " "),
    utc=lambda seconds: f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%d %H:%M} UTC",
)
