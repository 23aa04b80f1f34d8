"""A BOINC slot with the frozen app in it, driven through the client's shared memory.

The real client passes orders on once a second and hides exit codes; this lets a test see both.
"""

import gzip
import mmap
import os
import re
import shutil
from pathlib import Path
from typing import NamedTuple

import psutil

from daemons.boinc.create_work import resources_for
from daemons.install.bundle import read_offers
from exact_core import jobs
from exact_core.federated.cost import SiloSize
from exact_core.federated.round import ROUND
from exact_core.federated.silo_file import read_silo
from exact_core.formats.pack import read_pack
from exact_core.training.cost import PackSize
from tests.support.boinc_client import is_idle, wait_until

_CHANNEL_BYTES = 1024
_ORDERS, _STATUS = 0, 5 * _CHANNEL_BYTES


class Use(NamedTuple):
    cpu_seconds: float
    memory: int
    disk: int


def resources_of(job, data):
    """What the daemons would tell BOINC about these two files."""
    kind = jobs.kind_of(job)
    if kind is ROUND:
        size = SiloSize(len(data), read_silo(data).schema)
    else:
        pack = read_pack(data)
        size = PackSize(len(data), len(pack.training), len(pack.validation))
    return resources_for(kind.cost(kind.read(job), size))


class SlotFiles:
    """A task's files as the client lays them out. With `data` None, there is no data file."""

    def __init__(self, root, app_files, job, data, *, checkpoint_seconds=3600, client_pid=None):
        self.folder, self.project = root / "slots" / "0", root / "projects" / "project"
        self.folder.mkdir(parents=True)
        self.project.mkdir(parents=True)

        links = {file.open_name or file.name: file.name for file in app_files}
        links |= {"job": "job", "result": "result"}
        (self.project / "job").write_bytes(job)
        if data is not None:
            (self.project / "data").write_bytes(gzip.compress(data, 1))
            links["data"] = "data"
        for file in app_files:
            shutil.copyfile(file.source, self.project / file.name)
            (self.project / file.name).chmod(0o755 if file.executable else 0o644)
        for open_name, name in links.items():
            link = f"<soft_link>../../projects/project/{name}</soft_link>\n"
            (self.folder / open_name).write_text(link)

        (self.folder / "init_data.xml").write_text(
            "<app_init_data>\n<shm_key>-1</shm_key>\n<authenticator>account-key</authenticator>\n"
            f"<client_pid>{client_pid or os.getpid()}</client_pid>\n"
            f"<checkpoint_period>{checkpoint_seconds}</checkpoint_period>\n</app_init_data>\n"
        )
        (self.folder / "stderr.txt").touch()

    @property
    def stderr(self):
        return (self.folder / "stderr.txt").read_text()

    @property
    def result(self):
        return (self.project / "result").read_bytes()


class Slot(SlotFiles):
    def __init__(self, root, bundle_folder, job, data, **options):
        [offer] = read_offers([bundle_folder], [])
        super().__init__(root, offer.files, job, data, **options)
        self.launcher = f"../../projects/project/{offer.files[0].name}"
        self.process = None
        with (self.folder / "boinc_mmap_file").open("w+b") as file:
            file.truncate(8 * _CHANNEL_BYTES)
            self._memory = mmap.mmap(file.fileno(), 0)

    def start(self, *arguments, environment=None, **options):
        self._memory[:] = bytes(len(self._memory))
        self.process = psutil.Popen(
            [self.launcher, *map(str, arguments)], cwd=self.folder, env=environment or {}, **options
        )

    def run(self, *arguments, **options):
        """The exit status."""
        self.start(*arguments, **options)
        return self.process.wait(120)

    def use(self):
        """So far: the peak of memory, and the files that the client counts against the bound."""
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        files = [*self.folder.rglob("*"), self.project / "result"]
        return Use(
            self.cpu_seconds(),
            memory=1024 * int(re.search(r"VmHWM:\s*(\d+)", status)[1]),
            disk=sum(path.stat().st_size for path in files if path.is_file()),
        )

    def wait_until(self, condition, what, seconds=120):
        """Gives up as soon as the app has ended."""

        def holds():
            assert self.process.poll() is None, f"the app ended before {what}"
            return condition()

        return wait_until(holds, what, seconds)

    def pause(self):
        self.order("suspend")
        self.wait_until(lambda: self.order_taken() and is_idle(self.process), "the pause")

    def kill(self):
        if self.process and self.process.poll() is None:
            self.process.kill()
            self.process.wait()

    def order(self, word):
        message = f"<{word}/>\0".encode()
        self._memory[_ORDERS + 1 : _ORDERS + 1 + len(message)] = message
        self._memory[_ORDERS] = 1

    def order_taken(self):
        return not self._memory[_ORDERS]

    def progress(self):
        """What the app reported since the last call, if anything."""
        if not self._memory[_STATUS]:
            return None
        message = self._memory[_STATUS + 1 : _STATUS + _CHANNEL_BYTES].partition(b"\0")[0]
        self._memory[_STATUS] = 0
        fraction = re.search(rb"<fraction_done>(.*?)<", message)
        return fraction and float(fraction[1])

    def cpu_seconds(self):
        return sum(self.process.cpu_times()[:2])

    @property
    def finished(self):
        return (self.folder / "boinc_finish_called").exists()
