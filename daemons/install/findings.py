"""What `exact project check` reports."""

from typing import NamedTuple


class Finding(NamedTuple):
    """One that does not block is a warning: work can flow, or will once volunteers come."""

    problem: str
    fix: str
    blocks: bool = True
