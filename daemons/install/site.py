"""A private site's BOINC client: where its silo file goes, and the setting that points at it."""

import os
import platform
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from lxml import etree

from daemons.boinc.suite import PRIVATE_DATA_FLAG, ROUND_APP, plan_class
from daemons.install.xml_file import Element, XmlFile, text_of
from exact_core.errors import ExactError
from exact_core.federated.privacy.ledger import Ledger
from exact_core.federated.privacy.terms import Limit
from exact_core.federated.rows import SiloData
from exact_core.federated.silo_file import agreement_of, write_silo
from exact_core.files import write_atomically
from exact_core.limits import MAX_PRIVATE_SILO_BYTES

# Beside `projects/`, since a reset empties the project's own folder.
FOLDER = "exact_private"
# Debian, other Linux packages, Flatpak, macOS and Windows.
USUAL_FOLDERS = (
    "/var/lib/boinc-client",
    "/var/lib/boinc",
    "~/.var/app/edu.berkeley.BOINC",
    "/Library/Application Support/BOINC Data",
    "${ProgramData}/BOINC",
)

# The app runs in `slots/N`. A relative path needs no quoting, and is short.
_FROM_SLOT = f"../../{FOLDER}"
_OUR_ARGUMENT = re.compile(rf"\s*{PRIVATE_DATA_FLAG} {re.escape(_FROM_SLOT)}/(\S+)")
_LONGEST_COMMAND_LINE = 255


class SiteError(ExactError):
    """The BOINC client on this machine cannot take a private silo as it is."""


@dataclass(frozen=True)
class Site:
    """A client's data folder, and one project that it is attached to."""

    folder: Path
    url: str
    host: int
    other_projects: tuple[str, ...]

    @property
    def app_config(self) -> Path:
        name = re.sub(r"[^\w.-]", "_", self.url.partition("://")[2], flags=re.ASCII)
        return self.folder / "projects" / name.removesuffix("_") / "app_config.xml"

    def silo_file(self, agreed: SiloData) -> Path:
        name = agreed.terms.token[:16] if agreed.terms else agreement_of(agreed).tag
        return self.folder / FOLDER / f"{name}.silo"

    def install(self, silo: SiloData, limit: Limit | None, spent: Mapping[str, float]) -> None:
        """Puts the file where only the client's user can read it, and points the app at it.

        `spent` are the entries of a ledger from elsewhere.
        """
        if len(content := write_silo(silo)) > MAX_PRIVATE_SILO_BYTES:
            raise SiteError(
                f"the silo file would have {len(content):,} bytes, and the limit is "
                f"{MAX_PRIVATE_SILO_BYTES:,}; give fewer rows"
            )
        path = self.silo_file(silo)
        changes = list(self._pointed_at(path).changes())
        owner = _state_file(self.folder).stat().st_uid
        path.parent.mkdir(mode=0o700, exist_ok=True)
        if limit:
            Ledger(path).begin(limit, spent)
        write_atomically(path, content)
        for private in path.parent, path, *Ledger(path).copies:
            private.chmod(0o700 if private.is_dir() else 0o600)
            if os.name == "posix":  # On Windows they have the rights of the client's folder.
                os.chown(private, owner, -1)
        for change in changes:
            change.apply()

    @property
    def risks(self) -> Iterator[str]:
        """What a site should know before its rows are put here."""
        if self.other_projects:
            yield f"the apps of {', '.join(self.other_projects)} could read the site's rows"
        address = urlsplit(self.url)
        if address.scheme != "https" and address.hostname not in ("localhost", "127.0.0.1", "::1"):
            yield f"anyone on the way to {self.url} could read uploads, or change jobs"

    def _pointed_at(self, path: Path) -> XmlFile:
        """Returns app_config.xml, edited to name this silo file.

        Keeps the owner's other settings, and other federations' files that are still there.
        """

        def unless_gone(argument: re.Match[str]) -> str:
            is_another = argument[1] != path.name and path.with_name(argument[1]).exists()
            return argument[0] if is_another else ""

        file = XmlFile(self.app_config, "app_config")
        entry = _entry_for_rounds(file)
        kept = _OUR_ARGUMENT.sub(unless_gone, text_of(entry, "cmdline"))
        command_line = f"{kept} {PRIVATE_DATA_FLAG} {_FROM_SLOT}/{path.name}".strip()
        if len(command_line.encode()) > _LONGEST_COMMAND_LINE:
            raise SiteError(
                f"BOINC keeps only {_LONGEST_COMMAND_LINE} characters of the cmdline in "
                f"{self.app_config}; delete the files of past federations from {path.parent}"
            )
        file.set(entry, "cmdline", command_line)
        file.note(f"give {ROUND_APP.name} the arguments {command_line}")
        return file


def find_site(folder: Path | None, url: str | None) -> Site:
    """Finds the client and its project. `url` can be left out if it is attached to only one."""
    folder = folder or _usual_folder()
    state = _state_file(folder)
    if not state.is_file():
        raise SiteError(f"{folder} is not a BOINC client's data folder; name that with --boinc-dir")
    if os.name == "posix" and os.geteuid() not in (0, state.stat().st_uid):
        raise SiteError(f"run this as root or as the BOINC client's user, who owns {state}")
    # The client does not escape what projects send it, so the file may not be well-formed.
    root = etree.fromstring(state.read_bytes() or b"<empty/>", etree.XMLParser(recover=True))
    projects = [] if root is None else root.findall("project")
    hosts = {text_of(project, "master_url"): text_of(project, "hostid") for project in projects}
    chosen = [known for known in hosts if url is None or _same_project(known, url)]
    if len(chosen) != 1:
        raise SiteError(
            f"the BOINC client is attached to {', '.join(hosts) or 'no project'}; attach it to "
            "the federation's project, and name that with --project if there are several"
        )
    host = hosts.pop(chosen[0])
    if not host.isdecimal() or not int(host):
        raise SiteError(f"the BOINC client has not reached {chosen[0]} yet; try again once it has")
    return Site(folder, chosen[0], int(host), tuple(hosts))


def _usual_folder() -> Path:
    places = (Path(os.path.expandvars(place)).expanduser() for place in USUAL_FOLDERS)
    # One that this user may not look into counts, and then leads to the right message.
    found = {
        folder.resolve(): folder
        for folder in places
        if folder.is_dir() and (not os.access(folder, os.X_OK) or _state_file(folder).is_file())
    }
    if len(found) != 1:
        where = f"both {' and '.join(map(str, found))}" if found else "none of the usual places"
        raise SiteError(f"a BOINC client's data is in {where}; name its folder with --boinc-dir")
    return next(iter(found))


def _state_file(folder: Path) -> Path:
    return folder / "client_state.xml"


def _same_project(first: str, second: str) -> bool:
    return first.rpartition("://")[2].rstrip("/") == second.rpartition("://")[2].rstrip("/")


def _entry_for_rounds(file: XmlFile) -> Element:
    wanted = {"app_name": ROUND_APP.name, "plan_class": plan_class(platform.machine())}
    for entry in file.root.findall("app_version"):
        if all(text_of(entry, tag) == value for tag, value in wanted.items()):
            return entry
    entry = file.append(file.root, "app_version")
    for tag, value in wanted.items():
        file.set(entry, tag, value)
    return entry
