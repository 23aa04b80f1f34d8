"""BOINC's accounts: their rights to submit, their quotas, and whether they may be named."""

import hmac
from collections.abc import Collection
from typing import Any, NamedTuple

from sqlalchemy import select

from daemons.boinc import tables
from daemons.boinc.database import Database, pages
from daemons.boinc.suite import APP_OF_KIND
from exact_boinc.studies.study import Study


class Account(NamedTuple):
    """A BOINC account and its rights.

    `submits` and `manages` hold kinds of study. `most_jobs` is 0 where there is no limit.
    """

    id: int
    name: str
    submits: frozenset[str] = frozenset()
    manages: frozenset[str] = frozenset()
    quota: float = 0
    most_jobs: int = 0
    created_at: float = 0

    def owns(self, study: Study[Any]) -> bool:
        """BOINC gives a number out again after a restore, but only to a younger account."""
        return study.owner == self.id and self.created_at <= study.created_at

    def gets_hosts_for(self, kind: str) -> bool:
        return self.quota > 0 and kind in self.submits


def account_with_key(database: Database, key: str) -> Account | None:
    if not (key.isascii() and key.isalnum()):
        return None
    query = select(tables.user.c.id, tables.user.c.authenticator).filter_by(authenticator=key)
    # The database's own comparison ignores letter case.
    found = (it.id for it in database.rows(query) if hmac.compare_digest(it.authenticator, key))
    return account(database, next(found, 0))


def account(database: Database, id: int) -> Account | None:
    """Returns an account with the rights that BOINC's pages for remote submission would find."""
    if not (users := database.rows(select(tables.user).filter_by(id=id))):
        return None
    name = users[0].name or ""
    if not (rows := database.rows(select(tables.user_submit).filter_by(user_id=id))):
        return Account(id, name, created_at=users[0].create_time)
    [rights], own = rows, tables.user_submit_app.c
    by_app = select(tables.app.c.name, own.manage).join(tables.app, tables.app.c.id == own.app_id)
    granted = {row.name: row.manage for row in database.rows(by_app.where(own.user_id == id))}
    apps = APP_OF_KIND.items()
    return Account(
        id,
        name,
        submits=frozenset(kind for kind, app in apps if rights.submit_all or app.name in granted),
        manages=frozenset(kind for kind, app in apps if rights.manage_all or granted.get(app.name)),
        quota=max(rights.quota, 0),
        most_jobs=max(rights.max_jobs_in_progress, 0),
        created_at=users[0].create_time,
    )


def owner_of(database: Database, study: Study[Any]) -> Account | None:
    found = account(database, study.owner) if study.owner else None
    return found if found and found.owns(study) else None


def users_of(database: Database, hosts: Collection[int]) -> dict[int, int]:
    """Returns each host's user, leaving out hosts whose account was deleted."""
    host, user = tables.host.c, tables.user.c
    query = select(host.id, host.userid).join(tables.user, user.id == host.userid)
    rows = (row for page in pages(hosts) for row in database.rows(query.where(host.id.in_(page))))
    return {row.id: row.userid for row in rows}


def public_names(database: Database, users: Collection[int]) -> dict[int, str]:
    """Returns the names of the users who may be named in public.

    They show their computers and, if the project asks, let their statistics be shown.
    """
    user, consent = tables.user.c, tables.consent.c
    shown = select(user.id, user.name).where(user.id.in_(users), user.show_hosts != 0)
    names = {row.id: row.name or "" for row in database.rows(shown)}
    asked = select(tables.consent_type).filter_by(shortname="STATSEXPORT")
    for kind in (row for row in database.rows(asked) if row.enabled):
        answers = select(tables.consent).where(consent.userid.in_(users))
        answers = answers.filter_by(consent_type_id=kind.id).order_by("consent_time", "id")
        latest = {row.userid: row.consent_flag for row in database.rows(answers)}
        names = {id: name for id, name in names.items() if latest.get(id)}
    return names
