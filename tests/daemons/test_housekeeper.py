"""Deleting studies on BOINC, the page for volunteers, and badges."""

import pytest

from exact_boinc.studies.actions import Delete, Publish
from exact_core.exit_status import UNUSABLE_GPU_WORDS
from tests.fixtures.browser import FLAWS
from tests.reports.scenes import MARKUP
from tests.support.cli import exact
from tests.support.stores import leftovers


def page_text(backend):
    return (backend.project.public_pages / "index.html").read_text("utf-8")


def test_a_deleted_search_leaves_nothing_and_takes_nothing_of_anothers(
    backend, loop, submit, generate, advance
):
    doomed, other = submit(), submit(genomes=12)
    advance()
    generate()
    backend.transition()
    its_own = f"name like 'exact-{doomed.tag}-%'"
    earned = backend.sql("select sum(total_credit) from user")[0][0]
    Delete().apply(doomed)
    for _ in range(4):
        advance()
    assert other.state() == "finished"
    assert backend.workunits(its_own) == backend.tasks(its_own) == []

    Delete().apply(other)
    advance()
    assert backend.workunits() == backend.tasks() == backend.staged() == []
    assert leftovers(loop.store) == {}
    assert backend.sql("select sum(total_credit) from user")[0][0] > earned


def test_a_result_that_is_back_when_its_search_is_deleted_earns_credit(
    backend, search, workunit, keep_house
):
    for host, task in enumerate(backend.unsent(workunit), 1):
        backend.report(task, host, backend.answer(workunit))
    Delete().apply(search)
    keep_house()
    backend.run()
    assert [task.granted_credit > 0 for task in backend.tasks()] == [True, True]


def test_a_gpu_that_cannot_be_used_gets_one_task_a_day(backend, workunit, keep_house):
    backend.sql(
        "insert into host_app_version values (1, 7, 0, 499), (1, 8, 0, 500), (2, 7, 0, 499)"
    )
    causes = f"Error: {UNUSABLE_GPU_WORDS}: it lacks double precision", "Error: bad data"
    for host, task, cause in zip((1, 2), backend.unsent(workunit), causes, strict=True):
        backend.report_error(task, host)
        backend.update("result", task.id, app_version_id=7, exit_status=195, stderr_out=cause)
    keep_house()
    quotas = backend.sql("select max_jobs_per_day from host_app_version")
    assert [quota for (quota,) in quotas] == [1, 500, 499]


@pytest.fixture
def published(submit, advance):
    search = submit(genomes=2, preset="fast")
    Publish(f"Finds stripes. {MARKUP} {'x' * 300}").apply(search)
    for _ in range(3):
        advance()
    return search


def test_the_page_shows_only_what_its_owner_made_public(backend, published, submit, keep_house):
    secret = submit()
    keep_house()
    text = page_text(backend)
    assert "Finds stripes." in text
    assert "2 networks trained by 2 volunteers" in text
    assert secret.name not in text
    Publish(None).apply(published)
    keep_house()
    assert "Finds stripes." not in page_text(backend)


def test_a_volunteer_is_named_only_as_their_preferences_allow(backend, published, keep_house):
    def named():
        keep_house()
        return [user for user in (1, 2) if f"user {user}" in page_text(backend)]

    assert named() == [1, 2]
    backend.update("user", 1, show_hosts=0)
    assert named() == [2]
    backend.sql("insert into consent_type values (5, 'STATSEXPORT', 1)")
    assert named() == []
    backend.sql("insert into consent values (1, 2, 5, 100, 1)")
    assert named() == [2]
    backend.sql("insert into consent values (2, 2, 5, 200, 0)")
    assert named() == []


@pytest.mark.xdist_group("browser")
def test_the_page_fits_a_phone_and_names_stay_text(backend, published, keep_house, page):
    backend.update("user", 1, name=MARKUP)
    backend.update("user", 2, name="W" * 190)
    keep_house()
    page.set_viewport_size({"width": 340, "height": 700})
    page.goto((backend.project.public_pages / "index.html").as_uri())
    page.click("summary")
    assert page.evaluate(FLAWS) == []
    assert MARKUP in page.inner_text("p.prose >> nth=0")
    assert page.locator("script, img").count() == 0


def test_badges_are_awarded_once(backend, published, keep_house):
    keep_house()
    held = backend.sql(
        "select name, user_id, image_url from badge join badge_user on id = badge_id order by 1, 2"
    )
    assert [row[:2] for row in held] == [
        (name, user) for name in ("exact_finder", "exact_first") for user in (1, 2)
    ]
    site = backend.project.public_pages.parent
    assert all((site / row.image_url).is_file() for row in held)


def test_the_pages_show_a_search_without_daemons_as_stalled(
    backend, search, generate, assimilate, keep_house, tmp_path
):
    def pages():
        keep_house()
        exact("report", search.name, "-o", tmp_path / "page.html", *db)
        paths = tmp_path / "page.html", backend.project.public_pages / "index.html"
        return [">stalled<" in path.read_text("utf-8") for path in paths]

    exact(
        "publish", search.name, "--about", "Stripes", *(db := ("--db", backend.project.store_url))
    )
    assert pages() == [True, True]
    generate()
    assimilate()
    assert pages() == [False, False]
