"""The service as a real process on loopback, with the real commands as its client."""

import hashlib
import json
import re
import socket
import stat
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import msgspec
import pytest
import requests
from click.testing import CliRunner
from prometheus_client.parser import text_string_to_metric_families

from daemons.boinc.database import Database
from daemons.housekeeping.public_page import write_page
from daemons.service.routes import Limits, service_app
from exact_boinc.remote import client
from exact_boinc.remote.submissions import read_submission, search_submission
from exact_boinc.store.database import Store
from exact_boinc.studies.search.search import Search
from exact_cli.main import main
from exact_cli.store_lookup import login_file
from exact_core.search.budget import Budget
from tests.released.inputs import write_stripes
from tests.support.boinc_client import wait_until
from tests.support.cli import exact, refusal
from tests.support.federations import QUICK_TOML, write_patients
from tests.support.searches import small_request, small_search, stripes
from tests.support.specimens import specimens
from tests.support.stores import leftovers
from tests.support.system import ROOT

OWNER, OTHER, MANAGER, VOLUNTEER = 11, 12, 13, 14
SMALL = "--preset", "paper", "--epochs", "1", "--genomes", "2"


@pytest.fixture(autouse=True)
def _accounts(grant, tmp_path, monkeypatch):
    grant(OWNER)
    grant(OTHER)
    grant(MANAGER, manage_all=1)
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "settings"))
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def url(backend, loop, tmp_path):
    """No key may reach the log."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [sys.executable, "-m", "daemons.service", "-d", "4", "--port", str(port)]
    command += ["--project", str(backend.project.root)]
    log = tmp_path / "service.log"
    with log.open("w") as file:
        process = subprocess.Popen(command, cwd=ROOT, env=backend.environment, stderr=file)
    try:
        wait_until(lambda: "Listening" in log.read_text() or process.poll(), "the service")
        yield f"http://127.0.0.1:{port}"
    finally:
        process.terminate()
        process.wait()
    assert not re.search(r"key\d|Traceback", log.read_text())


@pytest.fixture
def log_in(url):
    def as_user(user):
        outcome = CliRunner().invoke(main, ["login", url], input=f"key{user}\n")
        assert f"as user {user}, account {user}" in outcome.stdout, outcome.output
        assert f"key{user}" not in outcome.output

    return as_user


@pytest.fixture
def ask(backend, loop):
    """Requests without a network, to a service with small limits."""
    database = Database(backend.project)
    service = service_app(loop.store, database, Limits(100_000, 150_000)).test_client()

    def request(user, method, route, body=b"", **query):
        headers = {"Authorization": f"Bearer {user if isinstance(user, str) else f'key{user}'}"}
        path = route if route.startswith("/") else f"/exact_api/{route}"
        return service.open(
            path, method=method, data=body, query_string=query, headers=headers if user else {}
        )

    yield request
    database.close()


def submission(name="stripes", learn_from=None, asked=(), **changes):
    fields = {"source": "stripes", "name": name, "budget": Budget(1), "learn_from": learn_from}
    request = msgspec.structs.replace(small_request(), **fields | dict(asked))
    return msgspec.structs.replace(search_submission(request, stripes()), **changes).encoded()


def send(ask, user, content):
    digest = hashlib.sha256(content).hexdigest()
    answer = ask(user, "PUT", f"uploads/{digest}", content, offset=0, total=len(content))
    return ask(user, "POST", "studies", upload=digest) if answer.status_code == 200 else answer


def test_a_scientist_does_everything_with_a_key(backend, loop, log_in, advance):
    write_stripes(Path("stripes.npz"))
    log_in(OWNER)
    assert stat.S_IMODE(login_file().stat().st_mode) == 0o600
    assert "Submitted mine" in exact("submit", "--yes", "stripes.npz", "--name", "mine", *SMALL)
    exact("pause", "mine")
    assert json.loads(exact("status", "mine", "--json"))["state"] == "paused"
    exact("resume", "mine", "--genomes", "3")
    advance()
    [status] = json.loads(exact("status", "--json"))
    assert (status["state"], status["owner"]) == ("finished", OWNER)

    exact("export", "mine", "-o", "remote.model")
    exact("export", "mine", "-o", "direct.model", "--db", backend.project.store_url)
    assert Path("remote.model").read_bytes() == Path("direct.model").read_bytes()
    exact("report", "mine", "-o", "report.html")
    assert "mine" in Path("report.html").read_text("utf-8")
    assert status["best"]["digest"] in exact("verify", "mine", status["best"]["id"])

    log_in(OTHER)
    assert "you have no study named 'mine'" in refusal("delete", "mine", "--yes")
    log_in(OWNER)
    exact("cancel", "mine")
    exact("delete", "mine", "--yes")
    assert leftovers(loop.store) == {}
    assert not Path("exact.db").exists()
    exact("logout")
    assert not login_file().exists()


def test_a_change_never_falls_through_from_the_folders_store_to_the_project(url, log_in, loop):
    write_stripes(Path("cells.npz"))
    log_in(OWNER)
    exact("submit", "--yes", "cells.npz", *SMALL)
    with Store.open("exact.db", create=True) as own:
        small_search(own, name="cells")
        assert exact("delete", "cells", "--yes") == f"Deleted cells from the store {own.name}.\n"
    changes = (
        ["pause"],
        ["resume"],
        ["publish", "--about", "Cells."],
        ["cancel"],
        ["delete", "--yes"],
    )
    for change in changes:
        assert f"on the project {url}, add --project" in refusal(*change, "cells")
    assert Search.open(loop.store, "cells").state() == "running"

    question = CliRunner().invoke(main, ["delete", "cells", "--project"], input="n\n").stderr
    assert f"from the project {url} for good?" in question
    assert "either --db or --project" in refusal("cancel", "cells", "--project", "--db", "exact.db")
    for change in changes:
        assert f"the project {url}" in exact(*change, "cells", "--project")
    assert leftovers(loop.store) == {}
    exact("logout")
    assert "run exact login" in refusal("delete", "cells", "--yes", "--project")


def test_a_projects_report_and_public_page_give_away_no_more(backend, log_in, advance, tmp_path):
    specimens({"a": 60, "b": 60}, shots=1, signal=0).write_folder(
        tmp_path / "cells", "{label}/{number}.png"
    )
    log_in(OWNER)
    exact("submit", "--yes", tmp_path / "cells", *SMALL)
    exact("publish", "cells", "--about", "Cells.")
    advance()

    def report(*options):
        exact("report", "cells", "-o", "report.html", *options)
        text = Path("report.html").read_text("utf-8")
        assert tmp_path.name not in text
        return "data:image" in text, bool(re.search(r">[ab]/\d+\.png<", text))

    assert report() == report("--figures", "figures") == (False, True)
    assert report("--images", "--no-names") == (True, False)
    assert Path("figures/calibration.svg").exists()
    database = Database(backend.project)
    with Store.open(backend.project.store_url) as store:
        write_page(store, database)
    database.close()
    public = (backend.project.public_pages / "index.html").read_text("utf-8")
    assert "Cells." in public
    assert not re.search(rf"{tmp_path.name}|\.png|data:image", public)


def test_so_does_the_owner_of_a_federation(log_in):
    write_patients(Path("patients.csv"))
    Path("quick.toml").write_text(QUICK_TOML)
    log_in(OWNER)
    data = "patients.csv", "--label", "outcome", "--config", "quick.toml"
    assert "enrolling" in exact(
        "federate", "submit", "--yes", *data, "--name", "f", "--private", "2"
    )
    assert "running" in exact("federate", "enrol", "f", 2, 17)
    exact("export", "f", "-o", "agreed.common")
    assert Path("agreed.common").read_bytes().startswith(b"exact silo")


def test_a_wrong_key_and_an_open_connection_are_refused(url, monkeypatch):
    monkeypatch.setenv("EXACT_KEY", "key999")
    assert "knows no such account key" in refusal("login", url)
    assert "would expose your key" in refusal("login", "http://project.invalid/p")
    assert not login_file().exists()


def test_an_upload_survives_broken_connections(url, monkeypatch, loop):
    """One piece is lost on its way, the answer to another is, and then the command is ended."""
    monkeypatch.setattr(client, "PIECE_BYTES", 1000)
    monkeypatch.setattr(client, "_PAUSES", (0,))
    offsets, real = [], requests.Session.request

    def flaky(session, method, address, **options):
        if method != "PUT":
            return real(session, method, address, **options)
        offsets.append(options["params"]["offset"])
        if len(offsets) == 7:
            raise KeyboardInterrupt
        answer = len(offsets) != 2 and real(session, method, address, **options)
        if len(offsets) in (2, 4):
            raise requests.ConnectionError
        return answer

    monkeypatch.setattr(requests.Session, "request", flaky)
    project, whole = client.RemoteProject(url, f"key{OWNER}"), read_submission(submission())
    with suppress(KeyboardInterrupt):
        project.submit(whole)
    assert project.submit(whole)[0] == "stripes"
    assert offsets[:9] == [0, 1000, 1000, 2000, 2000, 3000, 4000, 4000, 5000]
    assert Search.open(loop.store, "stripes").owner == OWNER


ON_A_STUDY = [
    ("GET", "study", b"", {}),
    ("GET", "study/export", b"", {"suffix": ".csv"}),
    ("GET", "study/report", b"", {}),
    ("GET", "study/store", b"", {}),
    ("POST", "study", b'{"action": "pause"}', {}),
    ("POST", "study", b'{"action": "resume", "genomes": 5}', {}),
    ("POST", "study", b'{"action": "publish", "about": "Stripes."}', {}),
    ("POST", "study", b'{"action": "cancel"}', {}),
    ("POST", "study", b'{"action": "delete"}', {}),
]


@pytest.mark.parametrize("allowed", [OWNER, MANAGER])
def test_only_the_owner_and_a_manager_reach_a_study(ask, loop, allowed):
    send(ask, OWNER, submission())
    assert [len(ask(user, "GET", "studies").json) for user in (allowed, OTHER)] == [1, 0]
    enrol = b'{"action": "enrol", "silo": 1, "host": 1}'
    assert ask(OTHER, "POST", "study", enrol, name="stripes").status_code == 404
    for method, route, body, query in ON_A_STUDY:
        codes = [
            ask(user, method, route, body, name="stripes", **query).status_code
            for user in (None, OTHER, VOLUNTEER, allowed)
        ]
        assert codes == [401, 404, 404, 200], (route, body)
    assert leftovers(loop.store) == {}


@pytest.mark.parametrize("key", [None, "key999", "KEY11", "' or ''='", "11_weak"])
def test_every_route_needs_the_very_key(ask, backend, loop, key):
    routes = service_app(loop.store, Database(backend.project), Limits(1, 1)).url_map.iter_rules()
    asked = [
        ask(key, method, rule.rule).status_code
        for rule in routes
        for method in rule.methods & {"GET", "PUT", "POST"}
        if rule.rule != "/metrics"
    ]
    assert asked == [401] * 10


def test_an_upload_and_a_searchs_findings_are_their_owners(ask):
    content = submission()
    digest = hashlib.sha256(content).hexdigest()
    ask(OWNER, "PUT", f"uploads/{digest}", content, offset=0, total=len(content))
    assert ask(OTHER, "GET", f"uploads/{digest}").json == {"received": 0}
    assert ask(OTHER, "POST", "studies", upload=digest).status_code == 400
    assert ask(OWNER, "POST", "studies", upload=digest).status_code == 200
    assert send(ask, OTHER, submission("copy", learn_from="stripes")).status_code == 404


def test_rights_are_by_app(ask, backend, grant):
    assert send(ask, VOLUNTEER, submission()).status_code == 403
    grant(VOLUNTEER, submit_all=0)
    for app, code in ("exact_round", 403), ("exact_cnn", 200):
        backend.sql(
            f"insert into user_submit_app select {VOLUNTEER}, id, 0 from app where name = '{app}'"
        )
        assert send(ask, VOLUNTEER, submission()).status_code == code


@pytest.mark.parametrize(
    "content",
    [
        b"\x91" * 50_000,
        b"not a submission",
        submission(pack=b"exact pack 1\n"),
        submission(test=b"\7" * len(search_submission(small_request(), stripes()).test)),
        submission(test=b"\0"),
        submission(labels=("one", "two")),
        submission(groups=([1], [], [])),
        submission(name=" "),
    ],
    ids=range(8),
)
def test_a_bad_submission_leaves_no_study(ask, loop, content):
    answer = send(ask, OWNER, content)
    assert (answer.status_code, leftovers(loop.store)) == (400, {}), answer.json


def test_size_and_rate_are_bounded(ask, backend):
    route = f"uploads/{'0' * 64}"
    assert ask(OWNER, "PUT", route, b"x", offset=0, total=100_001).status_code == 413
    assert ask(OWNER, "PUT", "uploads/..", b"x", offset=0, total=1).status_code in (400, 404)
    assert not list(backend.project.submissions.glob("*"))
    codes = [
        ask(OWNER, "PUT", route, bytes(90_000), offset=0, total=90_000).status_code
        for _ in range(5)
    ]
    assert codes == [200, 200, 200, 200, 429]

    answers = [send(ask, OTHER, submission(f"search {number}")) for number in range(20)]
    assert answers[0].status_code == 200
    assert "exact delete makes room" in answers[-1].json["error"]


def test_the_metrics_follow_the_queue(ask, backend, submit, generate, assimilate):
    def read():
        families = text_string_to_metric_families(ask(None, "GET", "/metrics").text)
        return {
            (sample.name, *sample.labels.values()): sample.value
            for family in families
            for sample in family.samples
        }

    submit(genomes=3)
    generate()
    backend.sql("update workunit set create_time = create_time - 500")
    first = backend.workunits()[0]
    backend.compute(first, b"forged", backend.answer(first))
    backend.compute(first, backend.answer(first))
    assert read()["exact_workunits", "exact_cnn", "awaiting_assimilation"] == 1
    assimilate()
    now = read()
    assert now["exact_workunits", "exact_cnn", "unsent"] == 2
    assert now["exact_oldest_job_age_seconds", "exact_cnn"] >= 500
    assert [now["exact_tasks_total", "exact_cnn", it] for it in ("valid", "invalid")] == [2, 1]
    assert now["exact_daemon_last_seen_timestamp_seconds", "assimilator"] > 0


def test_a_later_account_with_an_owners_number_owns_nothing(backend, ask):
    assert send(ask, OWNER, submission()).status_code == 200
    backend.sql("update user set create_time = unix_timestamp() + 5 where id = :id", id=OWNER)
    assert ask(OWNER, "GET", "studies").json == []
    assert ask(OWNER, "GET", "study/store", name="stripes").status_code == 404


def test_submissions_at_once_make_a_study_each_and_a_repeated_one_no_second(ask):
    contents = [submission(name) for name in ("a", "b", None)]
    digests = [hashlib.sha256(it).hexdigest() for it in contents]
    for half in 0, 1:
        for content, digest in zip(contents, digests, strict=True):
            piece = content[100:] if half else content[:100]
            ask(OWNER, "PUT", f"uploads/{digest}", piece, offset=100 * half, total=len(content))
    assert [ask(OWNER, "POST", "studies", upload=it).json[0] for it in digests] == [
        "a",
        "b",
        "stripes",
    ]
    assert send(ask, OWNER, contents[2]).json[0] == "stripes"
    ask(OWNER, "DELETE", f"uploads/{digests[2]}")
    assert send(ask, OWNER, contents[2]).json[0] == "stripes-2"


def test_submit_says_what_becomes_public_and_asks(log_in):
    write_stripes(Path("stripes.npz"))
    log_in(OWNER)
    assert "will be public" in refusal("submit", "stripes.npz", *SMALL)
    assert json.loads(exact("status", "--json")) == []


def test_no_proxy_gets_a_key_in_the_clear(url, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as proxy:
        monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{proxy.getsockname()[1]}")
        monkeypatch.setenv("no_proxy", "")
        monkeypatch.setattr(client, "_TIMEOUT_SECONDS", 5)
        assert client.RemoteProject(url, f"key{OWNER}").account()["id"] == OWNER


def test_a_withdrawn_account_cannot_publish_and_no_text_or_number_does_harm(backend, ask, loop):
    send(ask, OWNER, submission(asked={"source": "\x1b[2Jdata"}))
    assert "\\x1b[2Jdata" in exact("status", "stripes", "--db", backend.project.store_url)
    forever = b'{"action": "resume", "minutes": 1e308}'
    assert ask(OWNER, "POST", "study", forever, name="stripes").status_code == 400
    backend.sql("delete from user_submit where user_id = :id", id=OWNER)
    publish = b'{"action": "publish", "about": "Stripes"}'
    assert ask(OWNER, "POST", "study", publish, name="stripes").status_code == 403
