from daemons.boinc.suite import PRIVATE_ROUND_TEMPLATE, ROUND_APP
from daemons.install.site import Site
from exact_core.federated.silo_file import read_silo
from exact_core.jobs import run_job
from tests.support.boinc_client import Client, wait_until
from tests.support.silos import first_job, silo_file, small_request
from tests.support.slot import resources_of


def assert_a_site_does_its_round(server, folder):
    """With the app that the stand-in `server` has installed, and a file that `join` has placed."""
    silo = silo_file()
    job = first_job(small_request(), silo, private=True)
    with Client(folder, server.url, "key") as client:
        wait_until((client.folder / "client_state.xml").exists, "the client's state")
        Site(client.folder, server.url, 1, ()).install(read_silo(silo), None, {})
        client.command("--read_cc_config")
        server.add_task(
            "round", [job], resources_of(job, silo), ROUND_APP.name, PRIVATE_ROUND_TEMPLATE
        )
        client.update()
        wait_until(lambda: "round" in server.reports, "the report")
    assert server.uploads == {"round": run_job(job, silo)}
    assert "exact_private" not in server.reports["round"]
