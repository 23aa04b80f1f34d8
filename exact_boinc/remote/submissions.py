"""A new study as one file of MessagePack. Whoever reads one trusts nothing in it."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from importlib.metadata import version
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from exact_boinc.store.database import Store
from exact_boinc.studies.federation import creation
from exact_boinc.studies.federation.federation import Federation
from exact_boinc.studies.search.creation import create_search
from exact_boinc.studies.search.request import SearchRequest, Text
from exact_boinc.studies.search.search import Search
from exact_core.data.bounds import check_labels
from exact_core.data.examples import Examples, Looks, PreparedData
from exact_core.data.looks import is_sound
from exact_core.data.memory import NOTHING_SEEN, UNKNOWN, Memory, Trace
from exact_core.data.notes import printable
from exact_core.data.preprocessing import Preprocessing
from exact_core.errors import FormatError
from exact_core.federated.federation import FederationData
from exact_core.federated.settings import FederationSettings
from exact_core.federated.silo_file import agreement_of, check_agreement, read_holdout, read_silo
from exact_core.formats.model import read_model, write_model
from exact_core.formats.pack import bytes_of_example, check_truths, read_pack, write_pack
from exact_core.transfer.start import Start

_Number = Annotated[int, Meta(ge=0, lt=1 << 31)]


class _Submission(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, tag=True):
    def encoded(self) -> bytes:
        return msgspec.msgpack.encode(self, enc_hook=_packed_start)


class SearchSubmission(_Submission, frozen=True, kw_only=True):
    """`names`, `groups` and `group_names` are those of the training, validation and test images."""

    request: SearchRequest
    pack: bytes
    test: bytes
    names: tuple[list[Text], list[Text], list[Text]]
    groups: tuple[list[_Number], list[_Number], list[_Number]]
    group_names: tuple[list[Text], list[Text], list[Text]]
    labels: tuple[str, ...]
    preprocessing: Preprocessing
    digest: Annotated[str, Meta(pattern=r"^[0-9a-f]{0,64}$")]
    memory: Memory = UNKNOWN
    test_traces: tuple[Trace, ...] = ()
    inherited: Memory = NOTHING_SEEN
    looks: Looks | None = None

    def create(self, store: Store, note: Callable[[str], None]) -> Search:
        return create_search(store, self.request, self._data(), engine="boinc", note=note)

    def _data(self) -> PreparedData:
        pack = read_pack(self.pack)
        check_labels(set(self.labels))
        if pack.frozen or not len(set(self.labels)) == len(self.labels) == pack.classes:
            raise FormatError("the submission's labels do not fit its images")
        count, rest = divmod(len(self.test), bytes_of_example(pack.shape, pack.objective))
        if rest:
            raise FormatError("the submission's test images do not fit the others")
        if self.looks and not is_sound(self.looks):
            raise FormatError("the submission's statistics of its images are malformed")
        test = Examples.decoded(memoryview(self.test), count, pack.objective)
        check_truths(test, pack.classes, pack.objective)
        parts = pack.training, pack.validation, test
        named = [
            replace(part, names=self.names[n], groups=self.groups[n], group_names=spelled)
            for n, (part, spelled) in enumerate(zip(parts, self.group_names, strict=True))
        ]
        if any({len(it.names), len(it.groups), len(it.group_names)} - {0, len(it)} for it in named):
            raise FormatError("the submission's names or groups do not fit its images")
        pack = replace(pack, training=named[0], validation=named[1])
        return PreparedData(
            pack,
            named[2],
            self.labels,
            self.preprocessing,
            self.digest,
            self.memory,
            self.test_traces,
            self.inherited,
            looks=self.looks,
        )


class FederationSubmission(_Submission, frozen=True, kw_only=True):
    name: Text | None
    source: Text
    settings: FederationSettings
    data: FederationData
    hosts: dict[int, _Number]
    deadline_hours: float
    min_silos: Annotated[int, Meta(ge=1)] | None
    attempts: Annotated[int, Meta(ge=1, le=creation.MOST_ATTEMPTS)]

    def create(self, store: Store, inputs: tuple[str, ...] = ()) -> Federation:
        settings, data = self.settings, self.data
        if len(data.silos) != len(settings.silos) or len(data.names) > len(data.silos):
            raise FormatError("the submission's data does not fit its silos")
        agreement = agreement_of(read_silo(data.common))
        read_holdout(data.holdout)
        for silo in filter(None, data.silos):
            check_agreement(agreement, read_silo(silo))
        return creation.create_federation(
            store,
            data,
            settings,
            name=self.name,
            source=self.source,
            engine="boinc",
            policy=creation.round_policy(
                settings, self.min_silos, self.deadline_hours, self.attempts
            ),
            hosts=self.hosts,
            inputs=inputs,
        )


Submission = SearchSubmission | FederationSubmission


def search_submission(request: SearchRequest, data: PreparedData) -> SearchSubmission:
    training, validation, test = data.pack.training, data.pack.validation, data.test
    return SearchSubmission(
        request=msgspec.structs.replace(request, source=printable(request.source)),
        pack=write_pack(data.pack),
        test=b"".join(test.encoded()),
        names=(_texts(training.names), _texts(validation.names), _texts(test.names)),
        groups=(list(training.groups), list(validation.groups), list(test.groups)),
        group_names=(
            _texts(training.group_names),
            _texts(validation.group_names),
            _texts(test.group_names),
        ),
        labels=data.labels,
        preprocessing=data.preprocessing,
        digest=data.digest,
        memory=data.memory,
        test_traces=data.test_traces,
        inherited=data.inherited,
        looks=data.looks,
    )


def read_submission(content: bytes) -> Submission:
    try:
        submission: Submission = msgspec.msgpack.decode(
            content, type=Submission, dec_hook=_unpacked_start
        )
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise FormatError(
            f"the submission cannot be read: {str(error)[:200]}. This project has exact-boinc "
            f"{version('exact-boinc')}; submit with the same version"
        ) from None
    return submission


def _texts(names: Sequence[str]) -> list[str]:
    return list(map(printable, names))


def _packed_start(start: Start) -> tuple[bytes, str, str]:
    return write_model(start.model), printable(start.name), start.credit


def _unpacked_start(_: type, packed: object) -> Start:
    model, name, credit = msgspec.convert(packed, tuple[bytes, Text, Text])
    return Start(read_model(model), name, credit)
