"""The scientist's end of a project's service. docs/server.md lists its routes."""

import hashlib
import ipaddress
import time
from collections.abc import Callable
from contextlib import suppress
from http import HTTPStatus
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

import msgspec
import requests

from exact_core.errors import ExactError

if TYPE_CHECKING:
    from exact_boinc.remote.submissions import Submission

PREFIX = "/exact_api"
PIECE_BYTES = 4 << 20
GENOMES_HEADER, SERVICE_HEADER = "X-Exact-Genomes", "X-Exact-Service"

_TIMEOUT_SECONDS = 15, 600
_PAUSES = 1, 2, 5, 10, 30, 60
_PASSING = {HTTPStatus.TOO_MANY_REQUESTS, HTTPStatus.BAD_GATEWAY, HTTPStatus.SERVICE_UNAVAILABLE}


class RemoteError(ExactError):
    """The project refuses a request."""


class UnreachableError(RemoteError):
    """The project cannot be reached, and the same request may succeed later."""


class RemoteProject:
    """A client of a project's service. `url` is the project's own, as volunteers know it."""

    def __init__(self, url: str, key: str) -> None:
        self.url = project_url(url)
        if not (key.isascii() and key.isalnum()):
            raise RemoteError("that is no account key; a weak one, with an underscore, will not do")
        self._key, self._session = key, requests.Session()
        # A proxy would see a key that goes to the loopback address in the clear.
        self._session.trust_env = urlsplit(self.url).scheme == "https"
        self._session.headers["Connection"] = "close"

    def account(self) -> dict[str, Any]:
        return dict(self._ask("GET", "account").json())

    def statuses(self) -> list[dict[str, Any]]:
        return list(self._ask("GET", "studies").json())

    def status(self, name: str) -> dict[str, Any]:
        return dict(self._ask("GET", "study", name=name).json())

    def act(self, name: str, action: msgspec.Struct) -> None:
        self._ask("POST", "study", msgspec.json.encode(action), name=name)

    def export(self, name: str, suffix: str, **parts: int | None) -> tuple[bytes, list[int]]:
        """Returns an exported file, and the genomes in it if it is an ensemble."""
        answer = self._ask(
            "GET", "study/export", b"", stream=False, name=name, suffix=suffix, **parts
        )
        return answer.content, list(map(int, answer.headers.get(GENOMES_HEADER, "").split()))

    def report(self, name: str, **options: bool | None) -> bytes:
        flags = {key: int(value) for key, value in options.items() if value is not None}
        return self._ask("GET", "study/report", b"", stream=False, name=name, **flags).content

    def fetch(self, name: str, path: Path) -> None:
        """Downloads the whole study, as a store of its own."""
        with (
            self._ask("GET", "study/store", stream=True, name=name) as answer,
            path.open("wb") as file,
        ):
            file.writelines(answer.iter_content(PIECE_BYTES))

    def submit(
        self, submission: "Submission", show: Callable[[int, int], None] = lambda *_: None
    ) -> tuple[str, str, list[str]]:
        """Uploads a study, and returns its name, a description and remarks.

        An upload goes on where it broke off.
        """
        content = submission.encoded()
        digest = hashlib.sha256(content).hexdigest()
        route, pauses = f"uploads/{digest}", iter(_PAUSES)
        received = self._ask("GET", route).json()["received"]
        while received < len(content):
            try:
                piece = content[received : received + PIECE_BYTES]
                answer = self._ask("PUT", route, piece, offset=received, total=len(content))
            except UnreachableError as error:
                if (pause := next(pauses, None)) is None:
                    raise RemoteError(f"{error}; the same command goes on from here") from None
                time.sleep(pause)
            else:
                received, pauses = answer.json()["received"], iter(_PAUSES)
                show(received, len(content))
        name, text, remarks = self._ask("POST", "studies", upload=digest).json()
        with suppress(RemoteError):  # From now on, the same submission is meant as another study.
            self._ask("DELETE", route)
        return name, text, remarks

    def _ask(
        self, method: str, route: str, body: bytes = b"", *, stream: bool = False, **query: Any
    ) -> requests.Response:
        def authorise(request: requests.PreparedRequest) -> requests.PreparedRequest:
            request.headers["Authorization"] = f"Bearer {self._key}"
            return request

        try:
            answer = self._session.request(
                method,
                f"{self.url}{PREFIX}/{route}",
                params=query,
                data=body,
                auth=authorise,
                stream=stream,
                timeout=_TIMEOUT_SECONDS,
                allow_redirects=False,
            )
        except requests.RequestException as error:
            raise UnreachableError(f"cannot reach {self.url} ({type(error).__name__})") from None
        is_ours = answer.headers.get(SERVICE_HEADER)
        if is_ours and answer.ok:
            return answer
        problem = f"{self.url} has no exact-boinc service at work (HTTP {answer.status_code})"
        if is_ours:
            problem = answer.json()["error"]
        raise (UnreachableError if answer.status_code in _PASSING else RemoteError)(problem)


def project_url(url: str) -> str:
    """Returns the URL without a closing slash, and refuses one that would expose the key."""
    with suppress(ValueError):
        parts = urlsplit(url)
        is_plain = parts.hostname and not (parts.username or parts.query or parts.fragment)
        is_safe = parts.scheme == "https" or (
            parts.scheme == "http"
            and (
                parts.hostname == "localhost"
                or ipaddress.ip_address(parts.hostname or "").is_loopback
            )
        )
        if is_plain and is_safe:
            return url.rstrip("/")
    raise RemoteError("give the project's URL as https://HOST/PROJECT; http would expose your key")
