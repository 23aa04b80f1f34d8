"""Registering bundles as the newest versions of each app.

BOINC's xadd and update_versions would also take up whatever the operator has prepared for other
apps, and the second exits 0 when it fails. So the same rows are written here.
"""

import time
from collections.abc import Iterator, Sequence
from functools import partial
from importlib import metadata
from itertools import product
from pathlib import Path
from typing import Any

import msgspec
from lxml import etree
from sqlalchemy import Connection, Row, Table, func, insert, select, update

from daemons.boinc import suite, tables
from daemons.boinc.project import Project
from daemons.install.bundle import AppFile, Bundle, Offer
from daemons.install.changes import Change, file_change
from daemons.install.plan_classes import plan_class_changes
from daemons.install.signatures import signature_for
from exact_core.files import write_atomically

_FIRST_VERSION = 100


class _Version(msgspec.Struct):
    """`release` is that of the suite which installed it."""

    app: suite.App
    platform: str
    plan_classes: list[str]
    number: int
    xml: bytes
    release: str


def live_versions(connection: Connection) -> list[Row[Any]]:
    """Returns all apps' versions that are not deprecated, with `app` and `platform` by name."""
    app, platform, version = tables.app, tables.platform, tables.app_version
    return list(
        connection.execute(
            select(version, app.c.name.label("app"), platform.c.name.label("platform"))
            .join(app, app.c.id == version.c.appid)
            .join(platform, platform.c.id == version.c.platformid)
            .where(version.c.deprecated == 0)
        )
    )


def app_file_path(project: Project, name: str) -> Path:
    """Returns an app file's path. Unlike inputs, these lie at the top of the download folder."""
    return project.root / project.setting("download_dir") / name


def version_changes(
    project: Project, connection: Connection, offers: Sequence[Offer]
) -> Iterator[Change]:
    files = {file.name: file.source for offer in offers for file in offer.files}
    signatures = {name: signature_for(project, source) for name, source in files.items()}
    for name, source in files.items():
        steps = [f"offer {name} for download"]
        yield from file_change(app_file_path(project, name), source.read_bytes(), steps)

    live, ours = live_versions(connection), {app.name for app in suite.APPS}
    used_by_others = {row.plan_class for row in live if row.plan_class and row.app not in ours}
    yield from plan_class_changes(project, [offer.bundle for offer in offers], used_by_others)

    for app, offer in product(suite.APPS, offers):
        describe = partial(_version_xml, project, offer, signatures, app)
        number, bundle = _next_number(connection, app), offer.bundle
        classes = _plan_classes(app, bundle)
        version = _Version(app, bundle.platform, classes, number, describe(number), _release())
        rivals = [row for row in live if _replaces(version, row)]
        current = [row.plan_class for row in rivals if row.xml_doc == describe(row.version_num)]
        if len(current) == len(rivals) and sorted(current) == classes:
            continue
        hosts = bundle.platform + (", under the wrapper" if bundle.job_description else "")
        steps = [f"add {app.name} version {number / 100:.2f} for {hosts}"]
        replaced = sorted({row.version_num for row in rivals})
        steps += [f"deprecate {app.name} version {old / 100:.2f}" for old in replaced]
        yield Change(steps, partial(_add, project, connection, version))


def register_again(project: Project, connection: Connection) -> bool:
    """Adds the versions that a restored database lacks. Says whether any is of this release."""
    for version in (installed := _installed(project)):
        if version.number >= _next_number(connection, version.app):
            _register(project, connection, version)
    return any(version.release == _release() for version in installed)


def _installed(project: Project) -> list[_Version]:
    record = project.app_versions
    return msgspec.json.decode(record.read_bytes(), type=list[_Version]) if record.exists() else []


def _add(project: Project, connection: Connection, version: _Version) -> None:
    write_atomically(project.app_versions, msgspec.json.encode([*_installed(project), version]))
    _register(project, connection, version)


def _release() -> str:
    return metadata.version("exact-boinc")


def _plan_classes(app: suite.App, bundle: Bundle) -> list[str]:
    """Returns the plan classes of an app's version. The scheduler picks a host's fastest."""
    plain = bundle.plan_class
    faster = [suite.threaded_plan_class(plain), *sorted(suite.gpu_plan_classes(plain))]
    return [plain, *faster] if app.trains_layers else [plain]


def _replaces(version: _Version, row: Row[Any]) -> bool:
    """A platform has at most one version of an app under the wrapper, and one without."""
    classes = version.plan_classes[0], row.plan_class or ""
    is_alike = len({it.startswith(suite.WRAPPED_CLASS_PREFIX) for it in classes}) == 1
    return is_alike and (row.app, row.platform) == (version.app.name, version.platform)


def _next_number(connection: Connection, app: suite.App) -> int:
    highest = connection.scalar(
        select(func.max(tables.app_version.c.version_num))
        .join(tables.app, tables.app.c.id == tables.app_version.c.appid)
        .where(tables.app.c.name == app.name)
    )
    return _FIRST_VERSION if highest is None else int(highest) + 1


def _version_xml(
    project: Project, offer: Offer, signatures: dict[str, str], app: suite.App, number: int
) -> bytes:
    """Returns an app version's XML, which the scheduler pastes into its reply line by line."""

    def element(tag: str, *children: etree._Element, **values: object) -> etree._Element:
        parent = etree.Element(tag)
        for name, value in values.items():
            etree.SubElement(parent, name).text = None if value is True else str(value)
        parent.extend(children)
        return parent

    def reference(file: AppFile) -> etree._Element:
        role = {"open_name": file.open_name} if file.open_name else {"main_program": True}
        return element("file_ref", file_name=file.name, **role)

    files = [
        element(
            "file_info",
            name=file.name,
            url=f"{project.setting('download_url').rstrip('/')}/{file.name}",
            **({"executable": True} if file.executable else {}),
            file_signature=f"\n{signatures[file.name]}",
            nbytes=file.source.stat().st_size,
        )
        for file in offer.files
    ]
    version = element(
        "app_version",
        *map(reference, offer.files),
        app_name=app.name,
        version_num=number,
        api_version=offer.bundle.api_version,
    )
    return b"".join(etree.tostring(part, pretty_print=True) for part in [*files, version])


def _register(project: Project, connection: Connection, version: _Version) -> None:
    app, platform, now = version.app, version.platform, int(time.time())
    replaced = [row.id for row in live_versions(connection) if _replaces(version, row)]

    def row_id(table: Table, name: str, **values: object) -> int:
        named = select(table.c.id).where(table.c.name == name)
        if connection.scalar(named) is None:
            connection.execute(insert(table).values(create_time=now, name=name, **values))
        return int(connection.scalars(named).one())

    owners = {
        "appid": row_id(tables.app, app.name, user_friendly_name=app.title, fraction_done_exact=1),
        "platformid": row_id(tables.platform, platform, user_friendly_name=platform),
    }
    is_replaced = tables.app_version.c.id.in_(replaced)
    connection.execute(update(tables.app_version).where(is_replaced).values(deprecated=1))
    connection.execute(
        insert(tables.app_version).values(
            create_time=now, version_num=version.number, xml_doc=version.xml, **owners
        ),
        [{"plan_class": name} for name in version.plan_classes],
    )
    connection.commit()
    (project.root / "reread_db").touch()  # Tells a running feeder.
