"""The report in Chromium. These tests are skipped if it is not installed."""

import shutil

import networkx as nx
import pytest

import graphsep_spark as gs
from tests.report.conftest import NETWORK, UNSAFE_LABELS

sync_api = pytest.importorskip("playwright.sync_api")
CHROMIUM = shutil.which("chromium")
pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="needs Chromium")


@pytest.fixture(scope="module")
def browser():
    with sync_api.sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM)


@pytest.fixture
def open_page(browser, tmp_path):
    """Open HTML from a file. The test fails on any script error, dialog or network request."""
    page, problems = browser.new_page(offline=True), []
    page.set_default_timeout(120_000)
    page.on("pageerror", problems.append)
    page.on("dialog", problems.append)
    page.on("console", lambda message: message.type == "error" and problems.append(message.text))
    page.on("request", lambda request: request.url.startswith("http") and problems.append(request))

    def open_html(html):
        (tmp_path / "report.html").write_text(html, "utf-8")
        page.goto((tmp_path / "report.html").as_uri())
        page.frames[-1].wait_for_selector("body[data-ready]")
        return page.frames[-1]

    yield open_html
    page.close()
    assert not problems


def select_node(page, node):
    page.fill("#node-search", node)
    page.press("#node-search", "Enter")


def get_traces(locator):
    return locator.evaluate("element => element.data")


def test_node_panel_shows_neighbors_and_reasons(study, open_page):
    page = open_page(study.report())
    select_node(page, "<b>30")
    assert page.inner_text("#node-panel h3") == "Node <b>30"
    neighborhood, reasons = page.locator("#node-panel .plot").all()
    drawn_ids = neighborhood.locator(".textpoint").all_text_contents()
    assert sorted(drawn_ids) == sorted(["<b>30", *NETWORK["<b>30"]])
    best = study["reasons"].query("node == '<b>30'").nlargest(1, "probability").iloc[0]
    assert sum(get_traces(reasons)[0]["x"]) == pytest.approx(best.score, abs=0.1)
    assert f"Reasons for {best.label}" in page.inner_text("#node-panel")
    select_node(page, "absent")
    assert 'no details for the node "absent"' in page.inner_text("#node-panel")

    # Labels are text in the legend and on hover, and a click on the map selects the node.
    assert set(UNSAFE_LABELS) < set(page.locator("#map .legendtext").all_text_contents())
    point = page.locator("#map .scatterlayer .trace").nth(1).locator(".point").first
    point.hover(force=True)
    node, description = page.wait_for_selector("#map .hovertext").text_content().split("class: ")
    assert description in (*UNSAFE_LABELS, "none")
    point.click(force=True)
    sync_api.expect(page.locator("#node-panel h3")).to_have_text(f"Node {node}", timeout=60_000)
    assert page.locator("b").count() == 0


def test_tables_sort_and_search_in_a_notebook_frame(study, open_page):
    page = open_page(study._repr_html_())
    page.select_option("#table-select", "Ranked new labels")
    ranked, table = study["ranked"], page.locator("#table-area")
    assert f"of {len(ranked)}" in table.locator(".controls span").inner_text()
    table.get_by_role("button", name="node", exact=True).click()
    assert table.locator("td").first.inner_text() == "<b>0"
    table.locator("input").fill("<B>17")
    assert table.locator("tbody tr").count() == (ranked.node == "<b>17").sum()
    table.locator("button.node").first.click()
    assert page.inner_text("#node-panel h3") == "Node <b>17"

    # A static table sorts by value, and a collapsed section draws its plot when it opens.
    page.click("nav a:text('Graphlets')")
    graphlets = page.locator(".section", has=page.locator("h2:text('Graphlets')"))
    graphlets.get_by_role("button", name="Copies").click()
    counts = [
        int(text.replace(",", "")) for text in graphlets.locator("td.number").all_inner_texts()
    ]
    assert counts == sorted(study.summary["graphlet_totals"])
    page.click("nav a:text('Convergence')")
    page.wait_for_selector(".section:has(h2:text('Convergence')) .js-line", state="attached")


def test_map_is_colored_by_module_and_keeps_large_ids(open_page, tmp_path):
    network = nx.relabel_nodes(
        nx.DiGraph(nx.ring_of_cliques(3, 6).edges), lambda node: 2**60 + node
    )
    gs.embed(network, tmp_path / "run", dim=4, representation="gpmi-out", directed=True)
    terms = {node: node % 2**60 // 6 for node in network}
    result = gs.find_modules(tmp_path / "run", terms, tmp_path / "run", modules=3, shuffles=1)
    page = open_page(result.report())
    page.select_option("#color-by", "module")
    sizes = [len(trace["x"]) for trace in get_traces(page.locator("#map")) if trace["showlegend"]]
    assert sizes == result["modules"].module.value_counts().tolist()
    select_node(page, str(2**60 + 1))
    assert page.inner_text("#node-panel h3") == f"Node {2**60 + 1}"
    degree = network.to_undirected().degree[2**60 + 1]
    assert f"{degree} of {degree} neighbours" in page.inner_text("#node-panel")
