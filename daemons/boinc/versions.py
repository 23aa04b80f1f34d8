"""Registering a bundle as the newest version of each app.

BOINC's xadd and update_versions would also take up whatever the operator has prepared for other
apps, and the second exits 0 when it fails. So the same rows are written here.
"""

import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from lxml import etree
from sqlalchemy import Connection, Row, Table, func, insert, select, update

from daemons.boinc import suite, tables
from daemons.boinc.bundle import Bundle
from daemons.boinc.changes import Change, file_change
from daemons.boinc.project import Project, ProjectError
from daemons.boinc.signatures import signature_for
from daemons.boinc.xml_file import XmlFile, text_of

PLAN_CLASS_FILE = "plan_class_spec.xml"
_FIRST_VERSION = 100


def live_versions(connection: Connection) -> list[Row[Any]]:
    """The versions that are not deprecated, of all apps, with `app` and `platform` by name."""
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
    """App files, unlike inputs, lie at the top of the download folder."""
    return project.root / project.setting("download_dir") / name


def libc_floors(project: Project) -> dict[str, int]:
    """The oldest glibc that each plan class admits, as 236 for 2.36."""
    classes = XmlFile(project.root / PLAN_CLASS_FILE, "plan_classes").root.iter("plan_class")
    floors = {text_of(entry, "name"): text_of(entry, "min_libc_version") for entry in classes}
    return {name: int(floor) if floor.isdecimal() else 0 for name, floor in floors.items()}


def version_changes(
    project: Project, connection: Connection, folder: Path, bundle: Bundle
) -> Iterator[Change]:
    signatures = {name: signature_for(project, folder / name) for name in bundle.files}
    for name in bundle.files:
        content = (folder / name).read_bytes()
        yield from file_change(
            app_file_path(project, name), content, [f"offer {name} for download"]
        )

    live = live_versions(connection)
    yield from _plan_class_changes(project, bundle, live)

    describe = partial(_version_xml, project, folder, bundle, signatures)
    for app in suite.APPS:
        rivals = [row for row in live if (row.app, row.platform) == (app.name, bundle.platform)]
        if len(rivals) == 1 and rivals[0].xml_doc == describe(app, rivals[0].version_num):
            continue
        number = _next_number(connection, app)
        steps = [f"add {app.name} version {number / 100:.2f} for {bundle.platform}"]
        steps += [f"deprecate {app.name} version {row.version_num / 100:.2f}" for row in rivals]
        xml = describe(app, number)
        yield Change(steps, partial(_register, project, connection, bundle, app, number, xml))


def _plan_class_changes(project: Project, bundle: Bundle, live: list[Row[Any]]) -> Iterator[Change]:
    """The class keeps the app from hosts whose C library is too old to start it."""
    file = XmlFile(project.root / PLAN_CLASS_FILE, "plan_classes")
    ours = {app.name for app in suite.APPS}
    built_in = sorted({row.plan_class for row in live if row.plan_class and row.app not in ours})
    if built_in and not file.path.exists():
        raise ProjectError(
            f"the suite needs a {PLAN_CLASS_FILE}, but with that file the scheduler forgets its"
            f" built-in plan classes, and other apps use {', '.join(built_in)}. Define those in"
            f" {file.path} first; BOINC's sched/{PLAN_CLASS_FILE}.sample shows how"
        )
    entry = {text_of(entry, "name"): entry for entry in file.root.iter("plan_class")}.get(
        bundle.plan_class
    )
    if entry is None:
        entry = file.append(file.root, "plan_class")
        file.set(entry, "name", bundle.plan_class)
    major, minor = bundle.glibc
    if text_of(entry, "min_libc_version") != (floor := str(100 * major + minor)):
        file.set(entry, "min_libc_version", floor)
        file.note(f"give the plan class {bundle.plan_class} to hosts with glibc {major}.{minor} up")
    return file.changes()


def _next_number(connection: Connection, app: suite.App) -> int:
    highest = connection.scalar(
        select(func.max(tables.app_version.c.version_num))
        .join(tables.app, tables.app.c.id == tables.app_version.c.appid)
        .where(tables.app.c.name == app.name)
    )
    return _FIRST_VERSION if highest is None else int(highest) + 1


def _version_xml(
    project: Project,
    folder: Path,
    bundle: Bundle,
    signatures: dict[str, str],
    app: suite.App,
    number: int,
) -> bytes:
    """The scheduler pastes this into its reply, line by line."""

    def element(tag: str, *children: etree._Element, **values: object) -> etree._Element:
        parent = etree.Element(tag)
        for name, value in values.items():
            etree.SubElement(parent, name).text = None if value is True else str(value)
        parent.extend(children)
        return parent

    files = [
        element(
            "file_info",
            name=name,
            url=f"{project.setting('download_url').rstrip('/')}/{name}",
            **({"executable": True} if name == bundle.launcher else {}),
            file_signature=f"\n{signatures[name]}",
            nbytes=(folder / name).stat().st_size,
        )
        for name in bundle.files
    ]
    version = element(
        "app_version",
        element("file_ref", file_name=bundle.launcher, main_program=True),
        element("file_ref", file_name=bundle.runtime, open_name="runtime.zip"),
        app_name=app.name,
        version_num=number,
        api_version=bundle.api_version,
    )
    return b"".join(etree.tostring(part, pretty_print=True) for part in [*files, version])


def _register(
    project: Project,
    connection: Connection,
    bundle: Bundle,
    app: suite.App,
    number: int,
    xml: bytes,
) -> None:
    now = int(time.time())

    def row_id(table: Table, name: str, **values: object) -> int:
        named = select(table.c.id).where(table.c.name == name)
        if connection.scalar(named) is None:
            connection.execute(insert(table).values(create_time=now, name=name, **values))
        return int(connection.scalars(named).one())

    owners = {
        "appid": row_id(tables.app, app.name, user_friendly_name=app.title, fraction_done_exact=1),
        "platformid": row_id(tables.platform, bundle.platform, user_friendly_name=bundle.platform),
    }
    connection.execute(update(tables.app_version).filter_by(**owners).values(deprecated=1))
    connection.execute(
        insert(tables.app_version).values(
            create_time=now, version_num=number, plan_class=bundle.plan_class, xml_doc=xml, **owners
        )
    )
    connection.commit()
    (project.root / "reread_db").touch()  # Tells a running feeder.
