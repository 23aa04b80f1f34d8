"""The pages in real Chromium."""

import threading
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright

from exact_boinc.reports.dashboard import dashboard_app, listen
from exact_boinc.reports.rendering import render
from exact_boinc.reports.search.network import draw_network
from exact_boinc.store.database import Store
from exact_boinc.studies.search import records
from exact_boinc.studies.search.search import Search
from exact_core.formats.topology import load_network
from tests.reports.scenes import MARKUP, ODD_LABELS, ODD_NAME, SCENES
from tests.support.cli import exact
from tests.support.searches import play, small_search
from tests.support.system import require_program

pytestmark = pytest.mark.xdist_group("browser")
expect.set_options(timeout=60_000)

QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
    "--no-first-run",
]
SEARCH = "fitness cost network mistakes ancestry operators hyperparameters effects population"
SECTIONS = dict.fromkeys(SCENES, SEARCH) | {
    "empty": "nothing",
    "all diverged": "nothing",
    "volunteers": f"{SEARCH} volunteers",
    "new federation": "nothing silos",
    "13 silos": "baselines probe mixing silos",
    "compared": "baselines probe mixing silos",
}

# What sticks out of its card, but for what is inside a box that scrolls, and clashing tick labels.
FLAWS = """() => {
  const box = (element) => element.getBoundingClientRect();
  const outside = [...document.querySelectorAll("section *:not(.scroll *, .lit, .lit *)")].filter(
    (element) => {
      const own = box(element), card = box(element.closest("section"));
      return own.width && (own.left < card.left || own.right > card.right);
    });
  const clashing = [...document.querySelectorAll(".chart text")].filter((text) =>
    [...text.parentNode.querySelectorAll("text")].some((other) => {
      const a = box(text), b = box(other);
      return other !== text && a.left < b.right && b.left < a.right
        && a.top + 2 < b.bottom && b.top + 2 < a.bottom;
    }));
  const wide = document.documentElement.scrollWidth > innerWidth ? [document.body] : [];
  return [...outside, ...clashing, ...wide].map((element) => element.outerHTML.slice(0, 200));
}"""


@pytest.fixture(scope="module")
def browser():
    path = require_program("chromium", "chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=QUIET)


@pytest.fixture
def page(browser):
    """Fails the test on a script's error, a dialog, or anything that the page's policy blocks."""
    complaints = []
    with browser.new_context(viewport={"width": 1280, "height": 900}) as context:
        page = context.new_page()
        page.set_default_timeout(60_000)
        page.on("pageerror", complaints.append)
        page.on("dialog", lambda dialog: (complaints.append(dialog), dialog.dismiss()))
        page.on("console", lambda line: "net::" in line.text or complaints.append(line.text))
        yield page
    assert complaints == []


@pytest.fixture(scope="module")
def scenes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scenes")
    with Store.open(folder / "exact.db", create=True) as store:
        for name, make in SCENES.items():
            make(store, name, folder)
        yield store


@pytest.fixture
def open_report(page, scenes, tmp_path):
    def open_offline(name):
        exact("report", name, "--db", scenes.name, "-o", tmp_path / "report.html")
        page.context.set_offline(True)
        page.goto((tmp_path / "report.html").as_uri())

    return open_offline


@contextmanager
def serving(store):
    with Store.open(store.name, read_only=True) as reader:
        server = listen(dashboard_app(reader), "127.0.0.1", 0)
        threading.Thread(target=server.serve_forever).start()
        try:
            yield f"http://127.0.0.1:{server.port}/"
        finally:
            server.shutdown()


def cells(page, rows):
    return page.locator(rows).evaluate_all(
        "rows => rows.map(row => [...row.cells].map(cell => cell.textContent.trim()))"
    )


@pytest.mark.parametrize("name", SCENES)
def test_a_report_is_one_file_that_fits_wide_and_narrow_windows(page, open_report, name):
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    open_report(name)

    assert requests == [page.url]
    assert page.title() == f"{name} · exact-boinc"
    ids = page.locator("section").evaluate_all("parts => parts.map(part => part.id)")
    assert ids == SECTIONS[name].split()
    assert page.evaluate("[...document.images].every(image => image.naturalWidth)")
    assert not {"nan", "inf", "None"} & set(page.inner_text("main").split())
    for width in 1280, 360:
        page.set_viewport_size({"width": width, "height": 900})
        assert page.evaluate(FLAWS) == []


def test_labels_stay_text_beside_the_right_counts(page, open_report, scenes):
    open_report(ODD_NAME)
    assert page.locator("script, img:not(.gallery img), h1 i").count() == 0
    assert page.inner_text("h1 bdi") == ODD_NAME
    header, *rows = cells(page, ".matrix tr")
    assert header[1:] == [row[0] for row in rows] == list(ODD_LABELS)

    counts = [[int(cell or 0) for cell in row[1:]] for row in rows]
    assert list(map(sum, counts)) == [20, 20, 20]
    correct = sum(row[n] for n, row in enumerate(counts))
    assert correct == records.best(Search.open(scenes, ODD_NAME)).test.correct
    assert page.inner_text(".tiles dd") == f"{correct / 60:.2%}"
    assert page.locator(".gallery img").count() == min(60 - correct, 30)


def test_hundreds_of_classes_get_a_heat_map_and_every_recall(page, open_report):
    open_report("300 classes")
    expect(page.locator(".heat-map")).to_be_visible()
    assert page.locator("#mistakes .bar").count() == 300


def test_work_and_hosts_on_boinc(page, open_report):
    open_report("volunteers")
    rows = cells(page, "#volunteers tbody tr")
    assert {row[0]: row[2] for row in rows[:6]} == {
        "Unsent": "1",
        "In progress": "1",
        "Awaiting validation": "1",
        "Valid": "3",
        "Invalid": "1",
        "Failed": "2",
    }
    assert rows[6:] == [
        ["7", "0", "2", "0", "0", "32.5"],
        ["8", "1", "1", "0", "0", "12.5"],
        ["9", "0", "0", "1", "2", "0.0"],
        ["3", "unit-3", MARKUP],
    ]


def test_a_federation_stands_beside_its_baselines(page, open_report):
    open_report("compared")
    names = [row[0] for row in cells(page, "#baselines tbody tr")]
    assert {"lstm-federated", "adam-tuned", "rmsprop-tuned", "sgd-tuned"} <= set(names)
    assert page.locator("#baselines path title").all_text_contents() == names[::-1]
    assert page.locator("#mixing path").count() == 3 * 3


@pytest.mark.parametrize("topology", ["paper", "layered"])
def test_a_large_network_is_legible_and_can_be_traced(page, tmp_path, topology):
    drawing = draw_network(load_network(topology)[0], [*"012345678", "Ankle boot, left foot"])
    (tmp_path / "n.svg").write_bytes(render("network.svg", drawing=drawing, title="").encode())
    page.goto((tmp_path / "n.svg").as_uri())

    assert page.evaluate(
        """[...document.querySelectorAll(".box")].every(
             box => box.nextElementSibling.getBBox().width <= box.getBBox().width)
           && [...document.querySelectorAll(".label")].every(label => {
             const own = label.getBoundingClientRect();
             return own.left >= 0 && own.bottom <= document.documentElement.height.baseVal.value;
           })"""
    )
    expect(page.locator(".lit:visible")).to_have_count(0)
    page.locator(".hidden text").nth(20).hover()
    expect(page.locator(".lit:visible rect")).to_have_count(len(drawing.boxes[21].neighbours))


def test_the_dashboard_leads_to_every_search_and_federation(page, scenes):
    page.set_viewport_size({"width": 360, "height": 900})
    with serving(scenes) as url:
        page.goto(url)
        assert sorted(page.locator("main a").all_text_contents()) == sorted(SCENES)
        assert page.evaluate(FLAWS) == []
        for name in "..", ODD_NAME, "compared":
            page.get_by_role("link", name=name, exact=True).click()
            expect(page.locator("h1 bdi")).to_have_text(name)
            page.locator(".masthead a").click()


def test_a_dashboard_page_follows_its_search_and_says_when_it_cannot(page, store):
    search = small_search(store, name="s")
    page.clock.install()
    page.set_viewport_size({"width": 360, "height": 900})

    def expect_after_refresh(selector, text):
        page.clock.run_for(5000)
        expect(page.locator(selector)).to_contain_text(text)

    with serving(store) as url:
        page.goto(f"{url}report?name=s")
        play(search, [9])
        expect_after_refresh("#network h2", "genome 1")
        page.check("#zoom")
        page.eval_on_selector(".drawing", "box => box.scrollTo(50, 0)")
        play(search, [8])
        expect_after_refresh("#network h2", "genome 2")
        assert page.eval_on_selector(".drawing", "box => box.scrollLeft") == 50
    expect_after_refresh("#pulse", "not updating")
    expect(page.locator("#network")).to_be_visible()
