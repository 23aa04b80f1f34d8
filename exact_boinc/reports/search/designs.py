"""A race of designs as a table: the leading ones, with their loss on each rung."""

from typing import NamedTuple

from msgspec.structs import asdict

from exact_boinc.studies.search.decisions import get_state
from exact_boinc.studies.search.search import Search
from exact_core.search.layers.design import Design
from exact_core.search.layers.halving import Entry
from exact_core.search.layers.strategy import LayersState

_SHOWN = 12


class DesignRow(NamedTuple):
    """`number` is the genome of its longest trial."""

    number: int
    genes: str
    losses: list[float | None]


def design_rows(search: Search) -> list[DesignRow]:
    """Returns the usual design, and then those that came furthest. Without a race it is empty."""
    state = search.store.read(lambda connection: get_state(connection, search))
    if not (isinstance(state, LayersState) and (race := state.race) and race.usual):
        return []
    usual, rungs = race.usual[-1].design, range(len(race.rungs))
    trials: dict[Design, dict[int, Entry]] = {usual: dict(enumerate(race.usual))}
    for rung in reversed(rungs):
        for entry in race.rungs[rung].best:
            if entry not in race.usual:
                trials.setdefault(entry.design, {})[rung] = entry
    first = "the pretrained network" if search.is_pretrained else "the usual design"
    return [
        DesignRow(
            own[max(own)].number,
            differences(design, usual) or first,
            [own[rung].loss if rung in own else None for rung in rungs],
        )
        for design, own in list(trials.items())[:_SHOWN]
    ]


def differences(design: Design, usual: Design) -> str:
    def spelled(name: str, value: object) -> str:
        name = name.replace("_", " ")
        return name if value is True else f"{name} {value}" if value else f"no {name}"

    genes = asdict(design).items()
    return ", ".join(spelled(name, it) for name, it in genes if it != getattr(usual, name))
