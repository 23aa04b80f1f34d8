"""The pages in real Chromium."""

import json
import shlex
import threading
from contextlib import contextmanager

import pytest
from msgspec.structs import replace
from playwright.sync_api import expect

from daemons.assimilator import Assimilator
from daemons.boinc.queue import AppQueue
from daemons.boinc.suite import CNN_APP
from daemons.work_generator import WorkGenerator
from exact_boinc.reports.dashboard import dashboard_app, listen
from exact_boinc.reports.rendering import render
from exact_boinc.reports.search.network import draw_network
from exact_boinc.store.database import Store
from exact_boinc.studies.search import records
from exact_boinc.studies.search.search import Search
from exact_core.formats.topology import load_network
from exact_core.genome.genes import Shape
from exact_core.genome.graph import Genome
from exact_core.search.budget import Budget
from exact_core.search.paper.draft import edge_between
from tests.fixtures.browser import FLAWS
from tests.reports.scenes import LONG_LABELS, MARKUP, ODD_LABELS, ODD_NAME, SCENES
from tests.support.cli import exact
from tests.support.networks import genome_of
from tests.support.searches import play, small_search
from tests.support.specimens import specimens

pytestmark = pytest.mark.xdist_group("browser")
expect.set_options(timeout=60_000)

SEARCH = (
    "scores mistakes labels fitness cost network ancestry operators hyperparameters population "
    "methods"
)
SECTIONS = dict.fromkeys(SCENES, SEARCH) | {
    "empty": "nothing",
    "all diverged": "nothing",
    "volunteers": f"{SEARCH} volunteers",
    "..": "scores mistakes labels fitness network ancestry hyperparameters population methods",
    "new federation": "account nothing silos",
    "13 silos": "account gains baselines probe mixing silos",
    "compared": "account gains baselines probe mixing silos",
}


@pytest.fixture(scope="module")
def scenes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scenes")
    with Store.open(folder / "exact.db", create=True) as store:
        for name, make in SCENES.items():
            make(store, name, folder)
        yield store


@pytest.fixture
def open_report(page, scenes, tmp_path):
    def open_offline(name, *options):
        exact("report", name, "--db", scenes.name, "-o", tmp_path / "report.html", *options)
        page.context.set_offline(True)
        page.goto((tmp_path / "report.html").as_uri())

    return open_offline


@contextmanager
def serving(store):
    with Store.open(store.url, read_only=True) as reader:
        server = listen(dashboard_app(reader, "secret"), "127.0.0.1", 0)
        threading.Thread(target=server.serve_forever).start()
        try:
            yield f"http://127.0.0.1:{server.port}/?token=secret"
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
    open_report(ODD_NAME, "--images")
    assert page.locator("script, img:not(.gallery img, #labels th > img), h1 i").count() == 0
    assert page.inner_text("h1 bdi") == ODD_NAME
    header, *rows = cells(page, ".matrix tr")
    assert [row[0] for row in rows] == [f"{it} {n}" for n, it in enumerate(ODD_LABELS, 1)]
    assert header[1:] == ["1", "2", "3"]

    counts = [[int(cell or 0) for cell in row[1:]] for row in rows]
    assert list(map(sum, counts)) == [20, 20, 20]
    correct = sum(row[n] for n, row in enumerate(counts))
    assert correct == records.best(Search.open(scenes, ODD_NAME)).test.correct
    assert page.inner_text(".tiles dd") == f"{correct / 60:.2%}"
    shown, maps = min(60 - correct, 30), page.get_by_alt_text("Where the network looked").count()
    assert (page.locator(".gallery img").count(), maps) == (shown + maps, min(shown, 12))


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


@pytest.mark.parametrize(("media", "width"), [("screen", 360), ("print", 718)])
def test_a_federations_tables_are_whole_on_a_phone_and_on_paper(page, open_report, media, width):
    open_report("compared")
    page.emulate_media(media=media)
    page.set_viewport_size({"width": width, "height": 330})
    cut_off = """[...document.querySelectorAll(".scroll")].filter(box =>
        box.scrollWidth > box.clientWidth + 1 || box.scrollHeight > box.clientHeight + 1
    ).map(box => box.closest("section").id)"""
    assert page.evaluate(cut_off) == []
    assert page.locator("#gains table").count() == 3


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


def test_the_token_moves_from_the_address_into_a_cookie_of_that_dashboard(page, browser, scenes):
    with serving(scenes) as url, serving(scenes) as other, browser.new_context() as stranger:
        page.goto(url)
        assert page.url == url.partition("?")[0]
        assert page.evaluate("document.cookie") == ""
        assert page.reload().status == 200
        assert stranger.new_page().goto(page.url).status == 403
        assert page.context.new_page().goto(other.partition("?")[0]).status == 403


@pytest.mark.parametrize("name", [ODD_NAME, "30 classes", "300 classes", "compared"])
def test_every_figure_is_a_file_that_stands_alone(page, open_report, tmp_path, name):
    open_report(name, "--figures", tmp_path / "figures")
    files = list((tmp_path / "figures").iterdir())
    assert len(files) == page.locator(".chart, .network, .matrix, .heat-map").count() > 3
    for file in files:
        page.goto(file.as_uri())
        assert page.locator("parsererror, script, image").count() == 0
        cut_off = """[...document.querySelectorAll("text, path, circle")].filter(part => {
            const own = part.getBoundingClientRect();
            const all = document.documentElement.getBoundingClientRect();
            return own.left < 0 || own.top < 0 || own.right > all.right || own.bottom > all.bottom;
        }).map(part => part.outerHTML.slice(0, 200))"""
        assert page.evaluate(cut_off) == [], file.name
        assert page.locator("text").count() > 2


def test_a_dashboard_page_follows_its_search_and_says_when_it_cannot(page, store):
    search = small_search(store, name="s")
    page.clock.install()
    page.set_viewport_size({"width": 360, "height": 900})

    def expect_after_refresh(selector, text):
        page.clock.run_for(5000)
        expect(page.locator(selector)).to_contain_text(text)

    with serving(store) as url:
        page.goto(url.replace("?", "report?name=s&"))
        play(search, [9])
        expect_after_refresh("#network h2", "genome 1")
        page.check("#zoom")
        page.eval_on_selector(".drawing", "box => box.scrollTo(50, 0)")
        play(search, [8])
        expect_after_refresh("#network h2", "genome 2")
        assert page.eval_on_selector(".drawing", "box => box.scrollLeft") == 50
    expect_after_refresh("#pulse", "not updating")
    expect(page.locator("#network")).to_be_visible()


def test_a_page_whose_server_hangs_stops_saying_that_it_is_live(page, scenes):
    page.clock.install()
    with serving(scenes) as url:
        page.goto(url)
        held = []
        page.route(page.url, lambda route: held.append(route))
        with page.expect_request(page.url):
            page.clock.run_for(5000)
        expect(page.locator("#pulse")).to_contain_text("live")
        page.clock.run_for(20_000)
        expect(page.locator("#pulse")).to_have_text("not updating")
        held[0].continue_()
        expect(page.locator("#pulse")).to_contain_text("live")


def test_the_list_keeps_different_data_apart_and_gives_the_time_left(page, store):
    for name in "one", "two":
        search = small_search(store, name=name, budget=Budget(10))
    SCENES[".."](store, "other", None)
    play(search, [9, 8])
    with serving(store) as url:
        page.goto(url)
        tables = page.locator("#searches table").all()
        assert [it.locator("a").all_text_contents() for it in tables] == [["other"], ["two", "one"]]
    progress = search.progress()
    progress.seconds = 60
    assert progress.seconds_to_go == 240


def test_on_a4_thirty_long_labels_are_whole_and_nothing_is_cut_off(page, open_report):
    open_report("30 classes")
    page.emulate_media(media="print")
    page.set_viewport_size({"width": 718, "height": 1047})  # Within margins of 1 cm.
    assert page.evaluate(FLAWS) == []
    assert page.locator(".matrix tbody .label").all_inner_texts() == LONG_LABELS
    cut_off = """[...document.querySelectorAll(".scroll, .label:not(text), .drawing")].filter(
        box => box.scrollWidth > box.clientWidth + 1).map(box => box.outerHTML.slice(0, 99))"""
    assert page.evaluate(cut_off) == []
    styles = "parts => parts.map(part => getComputedStyle(part).breakInside)"
    assert set(page.locator("figure, .matrix, .gallery li").evaluate_all(styles)) == {"avoid"}
    assert page.pdf(format="A4").startswith(b"%PDF")


def test_a_wide_layer_of_single_maps_lies_on_one_band():
    genome = genome_of(Shape(1, 9, 9), 3, [(5, 5)])
    [wide] = genome.live_hidden
    copies = [replace(wide, id=100 + number) for number in range(70)]
    ends = [(genome.inputs[0].id, it.id) for it in copies]
    ends += [(it.id, output.id) for it in copies for output in genome.outputs]
    nodes = [*genome.inputs, *copies, *genome.outputs]
    drawing = draw_network(Genome.of(nodes, (edge_between(*it) for it in ends)), "abc")
    [(top, bottom)] = drawing.bands
    assert [level.maps for level in drawing.levels] == [1, 70, 3]
    assert sum(top <= box.y <= bottom for box in drawing.boxes) == 70


def test_a_search_on_boinc_in_mariadb_from_submission_to_its_commands(
    page, backend, loop, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("EXACT_DB", backend.project.store_file.read_text())
    files = specimens({"a": 40, "b": 20}, signal=4).write_folder(tmp_path / "cells")
    exact(
        "submit",
        "--yes",
        "cells",
        "--name",
        "my cells",
        "--group",
        r"p\d+",
        "--genomes",
        4,
        "--epochs",
        1,
    )
    queue = AppQueue(backend.project, CNN_APP.name)
    page.clock.install()
    with serving(loop.store) as url:
        page.goto(url.replace("?", "report?name=my cells&"))
        expect(page.locator("#nothing")).to_be_visible()
        WorkGenerator(loop, queue, 100).do_pass()
        backend.compute_all()
        Assimilator(loop, queue).do_pass()
        page.clock.run_for(5000)
        expect(page.locator("#scores")).to_contain_text("32 test images in 8 groups")
    queue.close()
    assert page.evaluate(FLAWS) == []
    shown = page.locator(".gallery .file").all_inner_texts()
    assert shown
    assert set(shown) <= set(files)
    digest = json.loads(exact("data", "inspect", "cells", "--group", r"p\d+", "--json"))["digest"]
    assert digest in page.inner_text("#methods")
    [verify] = (shlex.split(it)[1:] for it in page.locator(".command").all_inner_texts())
    assert exact(*verify).split()[-1] in page.inner_text("#methods")
