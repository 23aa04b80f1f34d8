"""A BOINC project folder."""

import hashlib
import os
from functools import cached_property
from pathlib import Path
from urllib.parse import quote

from lxml import etree

from exact_core.errors import ExactError


class ProjectError(ExactError):
    """The BOINC project is missing, damaged or not set up for the suite."""


class Project:
    """A project's folder and settings. It reads config.xml once, so make a new one to see edits."""

    def __init__(self, root: Path) -> None:
        self.root = root.resolve()
        self.config_file = self.root / "config.xml"
        self.stop_file = self.root / "stop_daemons"
        self.store_file = self.root / "exact_store_url"
        self.bin = self.root / "bin"
        self.templates = self.root / "templates"
        self.public_pages = self.root / "html" / "user" / "exact"
        self.submissions = self.root / "exact_submissions"
        self.spare_app = self.root / "exact_spare_app"
        self.app_versions = self.root / "exact_app_versions.json"
        self.quarantine = self.root / "exact_set_aside"
        if not self.config_file.is_file():
            raise ProjectError(f"{root} is not a BOINC project: it has no config.xml")
        self.config = read_xml(self.config_file)

    def setting(self, name: str, default: str | None = None) -> str:
        """Returns a value under `<config>`, which must be there unless it has a default."""
        found = self.config.find(f"config/{name}")
        if found is not None:
            return (found.text or "").strip()
        if default is None:
            raise ProjectError(f"{self.config_file} has no <{name}>")
        return default

    @cached_property
    def database_url(self) -> str:
        """The SQLAlchemy URL of BOINC's own database."""
        return self._url_of(self.setting("db_name"))

    @cached_property
    def store_url(self) -> str:
        """The suite's store: a database beside BOINC's, unless the install was given another."""
        if self.store_file.exists():
            return self.store_file.read_text().strip()
        return self._url_of(f"{self.setting('db_name')}_exact")

    def download_path(self, name: str) -> Path:
        """Returns an input file's path, whose folder may not exist yet."""
        return self._fanned_out("download_dir", name)

    def upload_path(self, name: str) -> Path:
        return self._fanned_out("upload_dir", name)

    def _fanned_out(self, folder_setting: str, name: str) -> Path:
        folder = self.root / self.setting(folder_setting)
        fanout = int(self.setting("uldl_dir_fanout", "0"))
        if fanout:
            name_hash = hashlib.md5(name.encode(), usedforsecurity=False).hexdigest()
            folder /= f"{int(name_hash[1:8], 16) % fanout:x}"
        return folder / name

    def _url_of(self, database: str) -> str:
        user = quote(self.setting("db_user", ""), safe="")
        password = quote(self.setting("db_passwd", ""), safe="")
        host = self.setting("db_host", "") or "localhost"
        # BOINC's programs obey this variable too. The driver would read it only once a process.
        socket = os.environ.get("MYSQL_UNIX_PORT")
        query = f"?unix_socket={quote(socket)}" if socket else ""
        return f"mysql+mysqldb://{user}:{password}@{host}/{database}{query}"


def read_xml(path: Path) -> etree._Element:
    try:
        return etree.fromstring(path.read_bytes())
    except etree.XMLSyntaxError as error:
        raise ProjectError(f"{path} is not well-formed XML: {error.msg}") from None
