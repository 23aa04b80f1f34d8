"""What a site agrees to when it joins. Its silo serves no other job."""

from typing import Annotated

from msgspec import Meta, Struct
from msgspec.structs import replace

from exact_core.federated.privacy.noise import Noise
from exact_core.federated.settings import Share
from exact_core.federated.tables.schema import PATIENTS_SINCE
from exact_core.formats.document import Reader, Writer

_Token = Annotated[str, Meta(pattern=r"^[0-9a-f]{32}$")]
_Count = Annotated[int, Meta(ge=1, le=1 << 40)]

_Positive = Annotated[float, Meta(gt=0, le=1e12)]


class Limit(Struct, frozen=True, array_like=True, forbid_unknown_fields=True):
    """A site's privacy limit. `budget` is the same limit in the ledger's unit."""

    epsilon: _Positive
    delta: Annotated[float, Meta(gt=0, lt=1)]
    budget: _Positive


class Work(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """What a federation asks of a site: in each of its `rounds`, `runs` of so many `steps`.

    The site then sends so many `parameters`.
    """

    share: Share
    rounds: _Count
    runs: _Count
    steps: _Count
    batch_size: _Count
    parameters: _Count


class Terms(Struct, frozen=True, kw_only=True):
    """The terms of the federation with this `token`, which its server has drawn at random."""

    token: str
    name: str
    silos: int
    work: Work
    noise: Noise | None

    def cover(self, work: Work, noise: Noise | None) -> bool:
        is_within = work.rounds <= self.work.rounds and noise == self.noise
        return is_within and replace(work, rounds=self.work.rounds) == self.work


def write_token(writer: Writer, token: str) -> None:
    if token:
        writer.needs(PATIENTS_SINCE)
        writer.record("federation", token)


def read_token(reader: Reader) -> str:
    if not reader.next_is("federation"):
        return ""
    reader.needs(PATIENTS_SINCE)
    token: str = reader.value("federation", _Token)
    return token


def write_terms(writer: Writer, terms: Terms) -> None:
    write_token(writer, terms.token)
    writer.record("name", terms.name)
    writer.record("silos", terms.silos)
    writer.fields(terms.work)
    if terms.noise:
        writer.record("noise", *terms.noise.as_floats())


def read_terms(reader: Reader) -> Terms | None:
    if not (token := read_token(reader)):
        return None
    return Terms(
        token=token,
        name=reader.value("name", str),
        silos=reader.value("silos", _Count),
        work=reader.fields(Work),
        noise=reader.record("noise", Noise) if reader.next_is("noise") else None,
    )
