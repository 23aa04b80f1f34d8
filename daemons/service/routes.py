"""The service's routes. Each request needs an account key, and finds only what that may touch."""

import logging
import tempfile
import threading
from collections import defaultdict
from http import HTTPStatus
from pathlib import Path
from typing import Annotated, Any, NamedTuple, TypeVar

import msgspec
from flask import Blueprint, Flask, Response, abort, g, jsonify, request, send_file
from limits import RateLimitItem, RateLimitItemPerHour, RateLimitItemPerMinute
from limits.storage import MemoryStorage
from limits.strategies import FixedWindowRateLimiter
from msgspec import Meta, Struct
from prometheus_client import CONTENT_TYPE_LATEST
from sqlalchemy import Connection
from sqlalchemy.exc import DBAPIError
from werkzeug.exceptions import HTTPException

from daemons.boinc.accounts import Account, account_with_key
from daemons.boinc.database import Database
from daemons.loop import log_fault
from daemons.service.metrics import Metrics
from daemons.service.uploads import Upload
from exact_boinc.remote.client import GENOMES_HEADER, PIECE_BYTES, PREFIX, SERVICE_HEADER
from exact_boinc.remote.submissions import SearchSubmission, Submission, read_submission
from exact_boinc.reports import views
from exact_boinc.reports.disclosure import Disclosure
from exact_boinc.reports.search.estimates import Receipt, receipt
from exact_boinc.store import tables
from exact_boinc.store.database import Store
from exact_boinc.store.engines import StoreError
from exact_boinc.studies import lifecycle, owned_rows
from exact_boinc.studies.actions import Action, Publish, Resume, full_status
from exact_boinc.studies.lifecycle import AnyStudy
from exact_core.errors import ExactError

log = logging.getLogger(__name__)

_Query = TypeVar("_Query", bound=Struct)
_Count = Annotated[int, Meta(ge=0, lt=1 << 31)]
_Digest = Annotated[str, Meta(pattern=r"^[0-9a-f]{64}\Z")]

_REQUESTS = RateLimitItemPerMinute(1200)
_HEAVY_REQUESTS = RateLimitItemPerMinute(30)
_UPLOADS_PER_HOUR = 4


class Limits(NamedTuple):
    upload_bytes: int
    owner_bytes: int


class _Export(Struct):
    suffix: Annotated[str, Meta(max_length=20)]
    genome: _Count | None = None
    silo: _Count | None = None
    ensemble: _Count | None = None


class _Report(Struct):
    test_all: bool = False
    images: bool = False
    names: bool | None = None


class _Piece(Struct):
    offset: Annotated[int, Meta(ge=0)]
    total: Annotated[int, Meta(ge=1)]


class _Routes:
    def __init__(self, store: Store, database: Database, limits: Limits) -> None:
        self._store, self._database, self._limits = store, database, limits
        self._limiter = FixedWindowRateLimiter(MemoryStorage())
        self._uploading: dict[int, threading.Lock] = defaultdict(threading.Lock)
        self._unpacking = threading.Lock()  # A submission takes several times its size in memory.

    def authenticate(self) -> None:
        given = request.authorization
        g.account = given and given.token and account_with_key(self._database, given.token)
        if not g.account:
            abort(HTTPStatus.UNAUTHORIZED, "the project knows no such account key; run exact login")
        self._charge(_REQUESTS, "requests")

    def account(self) -> Response:
        own: Account = g.account
        return jsonify(id=own.id, name=own.name, may_submit=sorted(own.submits))

    def studies(self) -> Response:
        allowed = filter(_may_touch, lifecycle.list_studies(self._store))
        return jsonify([full_status(study, quick=True) for study in allowed])

    def status(self) -> Response:
        return jsonify(full_status(self._study()))

    def act(self) -> Response:
        study, action = self._study(), msgspec.json.decode(request.data, type=Action)
        is_public = isinstance(action, Publish) and action.about is not None
        if (is_public or isinstance(action, Resume)) and study.kind not in g.account.manages:
            _need_right(study.kind)
        action.apply(study)
        log.info("Account %d: %s the %s", g.account.id, type(action).__name__.lower(), study)
        return jsonify({})

    def export(self) -> Response:
        study, asked = self._study(is_heavy=True), _query(_Export)
        content, genomes = views.exported(study, **msgspec.structs.asdict(asked))
        return _file(content, {GENOMES_HEADER: " ".join(map(str, genomes))})

    def report(self) -> Response:
        study, asked = self._study(is_heavy=True), _query(_Report)
        disclosure = Disclosure(asked.images, asked.names)
        return _file(views.page(study, test_all=asked.test_all, disclosure=disclosure).encode())

    def store(self) -> Response:
        study = self._study(is_heavy=True)
        with tempfile.TemporaryDirectory(prefix="exact-") as folder:
            with Store.open(path := Path(folder, "copy.db"), create=True) as target:
                owned_rows.copy(study, target)
            return send_file(path.open("rb"), "application/octet-stream")

    def upload(self, digest: str) -> Response:
        upload, limits = self._upload(digest), self._limits
        if request.method == "DELETE":
            upload.remove()
        if request.method == "PUT":
            piece, place = request.data, _query(_Piece)
            if (size := max(place.total, place.offset + len(piece))) > limits.upload_bytes:
                abort(
                    HTTPStatus.REQUEST_ENTITY_TOO_LARGE,
                    f"the submission has {size:,} bytes, and this project takes "
                    f"{limits.upload_bytes:,}; give fewer images or a smaller --size",
                )
            if not place.offset:
                self._check_room(place.total)
            hourly = RateLimitItemPerHour(_UPLOADS_PER_HOUR * limits.upload_bytes)
            self._charge(hourly, "uploaded bytes", len(piece))
            with self._uploading[g.account.id]:
                upload.append(place.offset, piece)
        return jsonify(received=upload.received)

    def submit(self) -> Response:
        upload = self._upload(request.args.get("upload", ""))
        self._charge(_HEAVY_REQUESTS, "files and submissions")
        with self._unpacking:
            answer = upload.receipt()
            if not (answer and self._own_named(answer.name)):
                self._check_room(upload.received)
                upload.settle(answer := self._create(read_submission(upload.content())))
                log.info("Account %d: submit %r", g.account.id, answer.name)
        return jsonify(answer)

    def _create(self, submission: Submission) -> Receipt:
        def own(connection: Connection, study: AnyStudy) -> None:
            connection.execute(
                tables.studies.update().filter_by(id=study.id).values(owner=g.account.id)
            )

        def create(connection: Connection) -> Receipt:
            if isinstance(submission, SearchSubmission):
                if earlier := submission.request.learn_from:
                    self._named(earlier)
                notes: list[str] = []
                own(connection, search := submission.create(self._store, notes.append))
                return receipt(search, notes)
            own(connection, federation := submission.create(self._store))
            return Receipt(federation.name, views.describe(lifecycle.status(federation)), [])

        _need_right("search" if isinstance(submission, SearchSubmission) else "federation")
        return self._store.write(create)

    def _study(self, *, is_heavy: bool = False) -> AnyStudy:
        study = self._named(request.args.get("name", ""))
        if is_heavy:
            self._charge(_HEAVY_REQUESTS, "files and submissions")
        return study

    def _named(self, name: str) -> AnyStudy:
        """Returns the named study. Another account's is answered like one that does not exist."""
        if not (found := self._own_named(name)):
            abort(HTTPStatus.NOT_FOUND, f"you have no study named {name[:200]!r} on this project")
        return found[0]

    def _own_named(self, name: str) -> list[AnyStudy]:
        found = lifecycle.list_studies(self._store, name=name) if name.isprintable() else []
        return list(filter(_may_touch, found))

    def _upload(self, digest: str) -> Upload:
        if not g.account.submits:
            _need_right("study")
        return Upload(self._database.project, g.account.id, msgspec.convert(digest, _Digest))

    def _check_room(self, more: int) -> None:
        own = filter(g.account.owns, lifecycle.list_studies(self._store, owner=g.account.id))
        if (used := sum(map(owned_rows.stored_bytes, own))) + more > self._limits.owner_bytes:
            abort(
                HTTPStatus.REQUEST_ENTITY_TOO_LARGE,
                f"your studies take {used:,} bytes, and {more:,} more would pass this project's "
                f"limit of {self._limits.owner_bytes:,}; exact delete makes room",
            )

    def _charge(self, limit: RateLimitItem, what: str, cost: int = 1) -> None:
        if not self._limiter.hit(limit, str(g.account.id), what, cost=cost):
            abort(HTTPStatus.TOO_MANY_REQUESTS, f"too many {what}: the limit is {limit}")


def service_app(store: Store, database: Database, limits: Limits) -> Flask:
    """Builds the Flask app.

    The metrics lie outside the prefix that the web server passes on, and need no key.
    """
    app, api = Flask(__name__, static_folder=None), Blueprint("api", __name__, url_prefix=PREFIX)
    routes, metrics = _Routes(store, database, limits), Metrics(store, database.project)
    app.config["MAX_CONTENT_LENGTH"] = PIECE_BYTES
    app.json.sort_keys = False  # type: ignore[attr-defined]
    api.before_request(routes.authenticate)
    api.get("/account")(routes.account)
    api.get("/studies")(routes.studies)
    api.post("/studies")(routes.submit)
    api.get("/study")(routes.status)
    api.post("/study")(routes.act)
    api.get("/study/export")(routes.export)
    api.get("/study/report")(routes.report)
    api.get("/study/store")(routes.store)
    api.route("/uploads/<digest>", methods=["GET", "PUT", "DELETE"])(routes.upload)
    app.register_blueprint(api)
    app.get("/metrics")(lambda: Response(metrics.text(), content_type=CONTENT_TYPE_LATEST))
    app.register_error_handler(Exception, _refusal)
    app.after_request(_with_headers)
    return app


def _may_touch(study: AnyStudy) -> bool:
    return g.account.owns(study) or study.kind in g.account.manages


def _need_right(kind: str) -> None:
    if kind not in g.account.submits:
        abort(HTTPStatus.FORBIDDEN, f"your account may not submit a {kind}; ask the operator")


def _query(shape: type[_Query]) -> _Query:
    return msgspec.convert(request.args.to_dict(), shape, strict=False)


def _file(content: bytes, headers: dict[str, str] | None = None) -> Response:
    """Returns a download, which no browser shows: it would be a page of the project's own site."""
    return Response(content, headers=headers, content_type="application/octet-stream")


def _refusal(error: Exception) -> tuple[Any, int]:
    """Turns an error into an answer. What is wrong with the server goes into its log alone."""
    if isinstance(error, HTTPException):
        return {"error": error.description}, error.code or HTTPStatus.BAD_REQUEST
    if isinstance(error, StoreError | DBAPIError | OSError):
        log_fault(f"{request.method} {request.endpoint}", error)
        return {"error": "the project is out of order just now"}, HTTPStatus.SERVICE_UNAVAILABLE
    if isinstance(error, ExactError | msgspec.DecodeError):
        return {"error": str(error)}, HTTPStatus.BAD_REQUEST
    log_fault(f"{request.method} {request.endpoint}", error)
    return {"error": "the service failed; its log has the cause"}, HTTPStatus.INTERNAL_SERVER_ERROR


def _with_headers(response: Response) -> Response:
    response.headers.update(
        {SERVICE_HEADER: "1", "Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}
    )
    return response
