"""A real BOINC project on this machine, made for tests: they change it, start it and stop it."""

import fcntl
import os
import signal
import subprocess
import sys
import uuid
from urllib.parse import urlsplit

from lxml import etree

from daemons.boinc.project import Project
from daemons.install.config import program_of
from tests.support.backend.tables import Tables
from tests.support.boinc_client import Client, wait_until
from tests.support.cli import exact
from tests.support.system import ROOT

_QUICK_SETTINGS = {"min_sendwork_interval": "0", "next_rpc_delay": "3", "max_wus_to_send": "2"}
_SWEEPERS = "exact_assimilator", "exact_housekeeper"
_QUICK_OPTIONS = "--sleep_interval 1"

_APP_INFO = """<app_info>
<app><name>{app}</name></app>
<file_info><name>own_app</name><executable/></file_info>
<app_version>
<app_name>{app}</app_name>
<version_num>100</version_num>
<file_ref><file_name>own_app</file_name><main_program/></file_ref>
</app_version>
</app_info>
"""


class Server(Tables):
    """Has the suite installed. As a context manager it runs the project's daemons.

    Only daemons are started, never config.xml's periodic tasks, some of which go online.
    """

    def __init__(self, root, app_bundle):
        self.url = Project(root).setting("master_url")
        assert urlsplit(self.url).hostname in ("127.0.0.1", "localhost"), "not a scratch project"
        super().__init__(Project(root))
        self.db = self.project.store_url
        exact("project", "install", root, "--app", app_bundle)
        self.stop()
        self._quicken()

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
        self.engine.dispose()

    def start(self):
        """Starts whichever daemons do not run."""
        self._run("start")

    def stop(self):
        self._run("stop")
        for lock in self.project.root.glob("pid_*/*.lock*"):
            with lock.open("a") as file:
                fcntl.lockf(file, fcntl.LOCK_EX)

    def kill(self, daemon):
        """`daemon` is a name from `suite.DAEMONS`."""
        [pid_file] = self.project.root.glob(f"pid_*/{daemon}.pid")
        os.kill(int(pid_file.read_text()), signal.SIGKILL)

    def log(self, daemon):
        return "".join(path.read_text() for path in self.project.root.glob(f"log_*/{daemon}.log"))

    def exact(self, *arguments):
        """Standard output of a command on the project's store."""
        return exact(*arguments, "--db", self.db)

    def new_account(self):
        """Its key."""
        key = uuid.uuid4().hex
        # Not by the sign-up page, which asks an outside service about the address.
        self.sql(
            "insert ignore into user set create_time = unix_timestamp(), name = :key,"
            " email_addr = concat(:key, '@example.invalid'), authenticator = :key,"
            " cross_project_id = :key, global_prefs = '', project_prefs = ''",
            key=key,
        )
        return key

    def new_client(self, folder, **preferences):
        """A client with an account of its own, not yet started."""
        key = self.new_account()
        client = Client(folder, self.url, key, **preferences)
        client.account_key = key
        return client

    def host_of(self, client):
        """Its row of the `host` table, once it has contacted the scheduler."""
        query = "select host.* from host join user on userid = user.id where authenticator = :key"
        return wait_until(lambda: self.sql(query, key=client.account_key), "a first contact")[0]

    def _run(self, command):
        # The daemons inherit these streams, so a pipe would never close.
        quiet = dict.fromkeys(("stdin", "stdout"), subprocess.DEVNULL)
        subprocess.run([self.project.bin / command], cwd=self.project.root, check=True, **quiet)

    def _quicken(self):
        config = Project(self.project.root).config
        for name, value in _QUICK_SETTINGS.items():
            config.find(f"config/{name}").text = value
        # A client that calls while the project is stopped would stay away for an hour.
        if config.find("config/maintenance_delay") is None:
            etree.SubElement(config.find("config"), "maintenance_delay").text = "5"
        for daemon in config.iterfind("daemons/daemon"):
            command = daemon.find("cmd")
            if _QUICK_OPTIONS not in command.text:
                sweep = " --sweep_interval 2" * (program_of(daemon) in _SWEEPERS)
                command.text = f"{command.text.strip()} {_QUICK_OPTIONS}{sweep}"
        self.project.config_file.write_bytes(etree.tostring(config) + b"\n")


def use_own_app(client, app, module):
    """Has a client that is not yet started run `python -m MODULE` in place of the project's app."""
    client.project_folder.mkdir(parents=True, exist_ok=True)
    (client.project_folder / "app_info.xml").write_text(_APP_INFO.format(app=app))
    program = client.project_folder / "own_app"
    program.write_text(f"#!/bin/sh\nPYTHONPATH='{ROOT}' exec '{sys.executable}' -m {module}\n")
    program.chmod(0o755)
