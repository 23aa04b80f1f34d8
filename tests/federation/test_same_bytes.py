"""From the command line: a federation over BOINC ends in the bytes of a local one."""

import json
from pathlib import Path

from tests.support.cli import exact
from tests.support.federations import assert_only_weights_curve_and_counts, write_patients


def test_public_and_private_silos_over_boinc(backend, tend, quick, client_folder):
    db, site_files = ["--db", backend.project.store_url], {}
    quick = [*quick, "--names", "north,south,west"]
    exact(
        "federate",
        "submit",
        "--yes",
        *quick,
        "--name",
        "remote",
        "--private",
        2,
        "--private",
        3,
        *db,
    )
    exact("export", "remote", "-o", "agreed.common", *db)
    for silo, host in (2, 12), (3, 13):
        table = write_patients(Path(f"site{silo}.csv"), 40 * silo, seed=silo)
        folder = client_folder({"https://example.org/exact/": host})
        options = "--label", "outcome", "--waive-privacy", "--boinc-dir", folder
        assert f"enrol host {host}" in exact("federate", "join", "agreed.common", table, *options)
        [site_files[host]] = folder.glob("exact_private/*")
        exact("federate", "enrol", "remote", silo, host, *db)

    for _ in range(2):
        tend()
        backend.compute_all()
        for host, file in site_files.items():
            [task] = backend.fetch_targeted(host)
            upload = backend.answer(backend.workunit(task.workunitid), file.read_bytes())
            assert_only_weights_curve_and_counts(upload, horizon=20)
            backend.report(task, host, upload)
    tend()
    assert json.loads(exact("status", "remote", "--json", *db))["state"] == "finished"
    assert len(backend.workunits()) == 2 * 3

    sites = "--site", "2=site2.csv", "--site", "3=site3.csv"
    exact("federate", "run", *quick, "--name", "local", *sites, "--workers", 1)
    for suffix, *silo in [["csv"], ["optimizer"], *(["optimizer", "--silo", n] for n in (1, 2, 3))]:
        exact("export", "remote", "-o", f"remote.{suffix}", *silo, *db)
        exact("export", "local", "-o", f"local.{suffix}", *silo)
        assert Path(f"remote.{suffix}").read_bytes() == Path(f"local.{suffix}").read_bytes()

    comparison = json.loads(exact("federate", "compare", "remote", "--json", *db))
    assert list(comparison["optimizers"]["lstm-federated"]["silos"]) == ["1"]
