"""Debian's real BOINC client in a folder of its own, with every outside contact switched off."""

import contextlib
import os
import re
import socket
import subprocess
import time
from urllib.parse import urlsplit

import psutil

from tests.support.system import require_program

_PASSWORD = "test"
_SWITCHES = (
    "no_info_fetch",
    "dont_contact_ref_site",
    "skip_cpu_benchmarks",
    "report_results_immediately",
    "no_priority_change",
    "allow_multiple_clients",
    "no_gpus",
    "dont_use_vbox",
)
_PREFERENCES = {
    "disk_interval": 1,
    "suspend_cpu_usage": 0,
    "run_if_user_active": 1,
    "run_gpu_if_user_active": 1,
    "run_on_batteries": 1,
    "leave_apps_in_memory": 1,
    "cpu_usage_limit": 100,
    "disk_min_free_gb": 0.01,
    "disk_max_used_pct": 100,
    "work_buf_min_days": 0,
    "work_buf_additional_days": 0,
}


def wait_until(condition, what, seconds=120):
    """The condition's first true value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"waited {seconds} s for {what}"
        time.sleep(0.05)
    return value


def is_idle(process):
    """Asleep, and not merely short of CPU time."""
    before = sum(process.cpu_times()[:2])
    time.sleep(0.5)
    return sum(process.cpu_times()[:2]) - before < 0.03 and process.status() == "sleeping"


def _elements(values):
    return "".join(f"<{name}>{value}</{name}>\n" for name, value in values.items())


class Client:
    """A host attached to one project. As a context manager it starts, and is killed."""

    def __init__(self, folder, master_url, authenticator, cpus=1, coprocessor=None, **preferences):
        self._program = require_program("boinc", "boinc-client")
        self._process = None
        self.folder = folder
        self.master_url = master_url
        url = urlsplit(master_url)
        project_name = re.sub(r"[^\w.-]", "_", url.netloc + url.path).rstrip("_")
        self.project_folder = folder / "projects" / project_name

        options = dict.fromkeys(_SWITCHES, 1) | {"ncpus": cpus}
        if coprocessor:
            options["no_gpus"] = 0
            options["coproc"] = "\n" + _elements(
                {"type": coprocessor, "count": 1, "peak_flops": 1e9}
            )
        account = {"master_url": master_url, "authenticator": authenticator}
        folder.mkdir(parents=True, exist_ok=True)
        for name, root, body in (
            ("cc_config", "cc_config", f"<options>\n{_elements(options)}</options>\n"),
            ("global_prefs_override", "global_preferences", _elements(_PREFERENCES | preferences)),
            (f"account_{project_name}", "account", _elements(account)),
        ):
            (folder / f"{name}.xml").write_text(f"<{root}>\n{body}</{root}>\n")
        (folder / "gui_rpc_auth.cfg").write_text(_PASSWORD)

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, error_type, *_):
        self.kill()
        if error_type:
            print(self.log)

    def start(self):
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self._port = probe.getsockname()[1]
        with (self.folder / "log").open("ab") as log:
            self._process = subprocess.Popen(
                [self._program, "--dir", self.folder, "--gui_rpc_port", str(self._port)],
                cwd=self.folder,
                env={"PATH": os.defpath},  # No proxy, no home, and no Python for the app.
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        wait_until(lambda: self._boinccmd("--get_cc_status").returncode == 0, "the client to start")

    def kill(self):
        """Ends the client and its tasks without warning, as a power cut does."""
        if self._process.poll() is not None:
            return
        tasks = self.processes()
        self._process.kill()
        for task in tasks:
            with contextlib.suppress(psutil.NoSuchProcess):
                task.kill()
        self._process.wait()

    def quit(self):
        self.command("--quit")
        self._process.wait(90)

    def processes(self):
        """The running tasks, as `psutil.Process`es."""
        return psutil.Process(self._process.pid).children(recursive=True)

    def command(self, *arguments):
        finished = self._boinccmd(*arguments)
        assert finished.returncode == 0, finished.stderr
        return finished.stdout

    def update(self):
        """Contacts the scheduler now, whatever the back-off."""
        self.command("--project", self.master_url, "update")

    def control(self, task, action):
        """`action` is suspend, resume or abort."""
        self.command("--task", self.master_url, task, action)

    def tasks(self):
        """By result name, the fields that `boinccmd --get_tasks` prints."""
        blocks = re.split(r"\d+\) -+\n", self.command("--get_tasks"))[1:]
        tasks = [dict(re.findall(r"^ +(.+?): (.*)$", block, re.MULTILINE)) for block in blocks]
        return {task["name"]: task for task in tasks}

    @property
    def log(self):
        return (self.folder / "log").read_text(errors="replace")

    def _boinccmd(self, *arguments):
        return subprocess.run(
            ["boinccmd", "--host", f"127.0.0.1:{self._port}", "--passwd", _PASSWORD, *arguments],
            cwd=self.folder,
            capture_output=True,
            text=True,
        )
