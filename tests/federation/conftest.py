import tempfile
from pathlib import Path

import pytest

from daemons.boinc.queue import AppQueue
from daemons.boinc.suite import ROUND_APP
from daemons.meta_learner import MetaLearner
from exact_boinc.studies.federation.creation import create_federation, round_policy
from exact_core.data.options import ReadOptions
from exact_core.federated.silo_file import read_silo, write_silo
from exact_core.federated.silos import make_site_silo
from tests.support.federations import QUICK_TOML, quick_data, quick_settings, write_patients


@pytest.fixture
def quick(tmp_path, monkeypatch):
    """The arguments of a quick `exact federate run`, in an empty working folder."""
    (folder := tmp_path / "work").mkdir()
    monkeypatch.chdir(folder)
    write_patients(folder / "patients.csv")
    (folder / "quick.toml").write_text(QUICK_TOML)
    return ["patients.csv", "--label", "outcome", "--config", "quick.toml"]


@pytest.fixture
def tend(backend, loop):
    """One pass of the daemon, with BOINC's own daemons before and after it."""
    queue = AppQueue(backend.project, ROUND_APP.name)

    def do_pass():
        backend.run()
        MetaLearner(loop, queue).do_pass()
        backend.run()

    yield do_pass
    queue.close()


class Trial:
    """A submitted federation: silo 1 is public, and hosts 12 and 13 have silos 2 and 3."""

    def __init__(self, backend, store, folder, hosts, policy):
        self.backend, settings = backend, quick_settings()
        self.data = quick_data(folder, settings, private=[2, 3])
        self.sites = {
            host: write_silo(
                make_site_silo(
                    read_silo(self.data.common),
                    write_patients(folder / f"site{host}.csv", 5 * host, seed=host),
                    ReadOptions(label="outcome"),
                )[0]
            )
            for host in (12, 13)
        }
        policy = round_policy(settings, **policy)
        self.federation = create_federation(
            store, self.data, settings, engine="boinc", policy=policy, hosts=hosts
        )

    def workunits(self, silo, round="%"):
        return self.backend.workunits(f"name like 'exact-f{self.federation.id}-r{round}-s{silo}-%'")

    def honest(self, task):
        return self.backend.answer(self.backend.workunit(task.workunitid), self.sites[task.hostid])

    def work(self, *hosts):
        """The volunteers, and these sites, do all that they are offered."""
        self.backend.compute_all()
        for host in hosts:
            for task in self.backend.fetch_targeted(host):
                self.backend.report(task, host, self.honest(task))
        self.backend.run()


@pytest.fixture
def submit(backend, loop, tmp_path):
    def create(hosts=None, **policy):
        hosts = {2: 12, 3: 13} if hosts is None else hosts
        return Trial(backend, loop.store, tmp_path, hosts, policy)

    return create


@pytest.fixture
def client_folder(tmp_path):
    """Makes the folder of a BOINC client that is attached to projects, given as {URL: host}."""

    def make(projects):
        folder = Path(tempfile.mkdtemp(prefix="client ", dir=tmp_path))
        (folder / "projects").mkdir()
        entries = "".join(
            f"<project>\n<master_url>{url}</master_url>\n<project_name>R & D</project_name>\n"
            f"<hostid>{host}</hostid>\n</project>\n"
            for url, host in projects.items()
        )
        (folder / "client_state.xml").write_text(f"<client_state>\n{entries}</client_state>\n")
        return folder

    return make
