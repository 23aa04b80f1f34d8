"""Searches and federations share one name space, and the commands that take a NAME serve both."""

from typing import Any, Protocol

from daemons.store import names
from daemons.store.database import Store
from exact_cli import federations, searches


class Kind(Protocol):
    def status(self, store: Store, name: str) -> dict[str, Any]:
        """Ready for JSON."""

    def overview(self, store: Store) -> list[dict[str, Any]]:
        """The status of each of this kind, less whatever is slow to find."""

    def headline(self, status: dict[str, Any]) -> str: ...
    def describe(self, status: dict[str, Any]) -> str: ...
    def pause(self, store: Store, name: str) -> None: ...
    def cancel(self, store: Store, name: str) -> None: ...


KINDS: dict[names.Kind, Kind] = {"search": searches, "federation": federations}


def kind_of(store: Store, name: str) -> names.Kind:
    """An unknown name counts as a search, whose opening then says which names there are."""
    return store.read(lambda connection: names.kind_of(connection, name)) or "search"
