"""A site's limit when it joins. All its silos have one, which only its own word can raise."""

import secrets
from dataclasses import replace
from pathlib import Path

from exact_core.errors import FormatError
from exact_core.federated.privacy.accountant import epsilon_of
from exact_core.federated.privacy.ledger import Ledger, LimitError
from exact_core.federated.privacy.terms import Limit
from exact_core.federated.rows import SiloData
from exact_core.federated.silo_file import read_silo
from exact_core.formats.pack import data_digest


def limit_in_force(files: list[Path]) -> Limit | None:
    """Return the lowest limit of these silo files' sites, or refuse if it cannot be known."""
    limits = []
    for file in files:
        ledger, own = Ledger(file), []
        for other in {*file.parent.glob("*.silo"), *filter(Path.exists, [file])}:
            try:
                if (silo := read_silo(other.read_bytes())).limit:
                    Ledger(other).check_is_whole(has_limit_line=silo.terms is not None)
                    own.append(silo.limit)
            except FormatError as error:
                raise LimitError(
                    f"{other}: {error}. Delete it, keep its ledger, and join again"
                ) from None
            except LimitError as error:
                raise LimitError(
                    f"{other}: {error}. Copy {ledger.spare} to {Ledger(other).path}"
                ) from None
        limits += [recorded] if (recorded := ledger.limit()) else own
    return min(limits, key=lambda limit: limit.budget, default=None)


def settled_limit(
    files: list[Path], asked: Limit | None, agreed: Limit | None, *, may_raise: bool
) -> Limit | None:
    """Return the site's limit from now on. `agreed` is the federation's, and `asked` the site's."""
    standing = limit_in_force(files)
    if not (standing or asked) and any(Ledger(file).copies for file in files):
        raise LimitError("this site has a ledger, but its limit is lost; state it with --epsilon")
    if standing and asked and asked.budget > standing.budget and not may_raise:
        raise LimitError(
            f"this site's limit is epsilon {standing.epsilon:g} at delta {standing.delta:g}. "
            "To give away more of its patients' privacy than that, add --raise-limit"
        )
    if (limit := asked or standing or agreed) and not agreed:
        raise LimitError(
            f"this site has a privacy limit of epsilon {limit.epsilon:g}, and this federation adds "
            "no noise; ask its owner for one with --share model and --epsilon"
        )
    return limit


def with_limit(silo: SiloData, limit: Limit | None, place: Path) -> SiloData:
    """Return the silo that is to replace the one at `place`, with that one's secret.

    If that one has answered, its count of patients stands, since a new one would cost again.
    """
    if not limit:
        return silo
    if place.exists() and (earlier := read_silo(content := place.read_bytes())).secret:
        count = earlier.count_of(data_digest(content)) if Ledger(place).spent() else None
        silo = replace(silo, secret=earlier.secret, counted=count)
        if replace(silo, counted=earlier.counted, limit=earlier.limit) == earlier:
            return earlier  # The same bytes, so that a repeated job is still free.
    return replace(silo, secret=silo.secret or secrets.token_hex(32), limit=limit)


def describe_limit(own: Limit | None, asked: Limit | None, place: Path) -> str:
    if not (own and asked):
        return "The site has waived privacy: its results get no noise, and can betray its rows."
    spent = Ledger(place).spent()
    text = (
        f"The site's privacy limit is epsilon {own.epsilon:g} at delta {own.delta:g}, of which "
        f"{epsilon_of(spent, own.delta):.2f} is spent."
    )
    if spent + asked.budget > own.budget:
        return f"{text} A whole federation takes {asked.epsilon:g}, so later jobs may be refused."
    return text
