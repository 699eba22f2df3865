"""The page, as a reader uses it, in headless Chromium."""

import os
import shutil
from functools import cache
from itertools import combinations

import pytest
from playwright.sync_api import sync_playwright

from chinese_electra.bench.leaderboard import render
from chinese_electra.bench.summary import Report
from chinese_electra.common.log import printable
from tests.bench.synthetic import AWKWARD_NAMES, costs, first_right

LONG_NAME = "runs/一个名字很长很长的模型/export/discriminator"


@pytest.fixture(scope="module")
def browser():
    names = (os.environ.get("CHINESE_ELECTRA_BROWSER", "chromium"), "chromium-browser", "google-chrome")
    if not (program := next(filter(None, map(shutil.which, names)), None)):
        reason = "no Chromium on PATH: install it, or name it in CHINESE_ELECTRA_BROWSER"
        (pytest.fail if os.environ.get("CHINESE_ELECTRA_REQUIRE_BROWSER") else pytest.skip)(reason)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=["--disable-gpu", "--disable-quic"])


@pytest.fixture(scope="module")
def tabs(browser):
    """One for each locale, since a new one is slow to start."""
    return cache(lambda locale: browser.new_page(locale=locale))


@pytest.fixture
def visit(tabs, tmp_path):
    """Open a report. It must raise no error and ask for nothing else."""
    path, trouble = tmp_path / "leaderboard.html", []

    def open_page(report, language=None, locale="en-GB", width=1200):
        path.write_text(render(report, "html", language), encoding="utf-8")
        page = tabs(locale)
        page.set_viewport_size({"width": width, "height": 700})
        for event in ("pageerror", "console", "dialog"):
            page.on(event, lambda found: trouble.append(found))
        page.on("request", lambda request: request.url == path.as_uri() or trouble.append(request.url))
        page.goto(path.as_uri())
        return page

    yield open_page
    assert not trouble


@pytest.fixture(scope="module")
def report():
    results = []
    for model, first, second, cost in (
        ("small", 9, 70, costs(9e5)),  # as text, 9 would sort after 80, and 900K after 102M
        ("large", 100, 90, costs(102e6, hardware="A GPU")),
        ("partial", 80, None, costs(12e6)),
        ("tf-idf", 60, 50, None),
    ):
        results += first_right(model, "chnsenticorp", [first], costs=cost, subset=False)
        results += first_right(model, "second", [second], costs=cost) if second else []
    return Report.of(results)


@pytest.fixture(scope="module")
def crowded():
    names = [*AWKWARD_NAMES, LONG_NAME, *(f"same-{number}" for number in range(8)), "majority"]
    results = [run for name in names for run in first_right(name, "<u>t</u>", [70], costs=costs(4e6))]
    return Report.of(results, failures=["<script>alert(1)</script>"])


def names(page, kind):
    return page.locator(f"table.{kind} tbody th").all_inner_texts()


def heading(page, kind, name):
    return page.locator(f"table.{kind}").get_by_role("button", name=name)


def test_headings_sort_by_number_with_missing_values_last(visit, report):
    page = visit(report)
    assert names(page, "scores") == ["large", "tf-idf", "small", "partial"]
    heading(page, "scores", "chnsenticorp").click()
    assert names(page, "scores") == ["large", "partial", "tf-idf", "small"]
    heading(page, "scores", "second").click()
    assert names(page, "scores") == ["large", "small", "tf-idf", "partial"]
    page.keyboard.press("Enter")
    assert names(page, "scores") == ["tf-idf", "small", "large", "partial"]
    assert page.locator("[aria-sort]").get_attribute("aria-sort") == "ascending"
    for _ in range(3):
        page.keyboard.press("Shift+Tab")
    page.keyboard.press("Space")
    assert names(page, "scores") == ["large", "partial", "small", "tf-idf"]
    heading(page, "costs", "Parameters").click()
    assert names(page, "costs") == ["small", "partial", "large"]

    heading(page, "published", "dev accuracy").click()
    assert names(page, "published")[:4] == ["large", "partial", "small", "XLNet-mid"]  # never mixed


def test_the_language_follows_the_browser_and_the_switch(visit, report):
    page = visit(report, locale="zh-TW")
    assert (page.inner_text("h1"), page.title()) == ("中文编码器排行榜", "中文编码器排行榜：toy")
    assert "仅供测试。" in page.inner_text("main") and "Average" not in page.inner_text("main")
    page.get_by_role("button", name="English").click()
    assert page.inner_text("h1") == "Chinese encoder leaderboard" and "Toys & no more." in page.inner_text("main")
    assert "平均" not in page.inner_text("main")
    page.get_by_role("button", name="中文").click()
    assert page.get_by_role("button", pressed=True).inner_text() == "中文"
    assert "名次" in visit(report, "zh").inner_text("table.scores")


def test_points_stand_where_the_axes_say(visit, report):
    page = visit(report)
    titles = page.locator("figcaption").all_inner_texts()
    assert titles == ["Parameters", "Pretraining FLOPs", "Inference FLOPs", "Latency (ms)", "Latency (ms)"]
    plot = page.locator("svg.plot").first

    def tick(label, axis):
        return float(plot.get_by_text(label, exact=True).get_attribute(axis))

    point = plot.locator(".series", has_text="large").locator("circle")
    decades = (float(point.get_attribute("cx")) - tick("1M", "x")) / (tick("10M", "x") - tick("1M", "x"))
    tens = (float(point.get_attribute("cy")) - tick("40", "y")) / (tick("60", "y") - tick("40", "y")) * 2
    assert (10**decades, 40 + 10 * tens) == pytest.approx((102, 95), rel=0.01)
    assert plot.locator(".reference .label").text_content() == "tf-idf"


def test_names_stay_text_and_labels_stay_apart_on_a_phone(visit, crowded):
    page = visit(crowded, width=360)
    assert set(map(printable, AWKWARD_NAMES)) < set(page.locator("table.scores tbody th").all_text_contents())
    assert (page.locator("img, b, u").count(), page.locator("script").count()) == (0, 1)
    assert page.inner_text(".failures li") == "<script>alert(1)</script>"
    page.get_by_text("Every run").click()
    assert page.evaluate("document.documentElement.scrollWidth") <= 360

    plot = page.locator("svg.plot").first
    frame = plot.evaluate("plot => plot.getBoundingClientRect().toJSON()")
    boxes = plot.locator(".label").evaluate_all("labels => labels.map(each => each.getBoundingClientRect().toJSON())")
    assert len(boxes) == len(crowded.summary)
    assert all(one["bottom"] <= two["top"] or two["bottom"] <= one["top"] for one, two in combinations(boxes, 2))
    assert all(box["right"] <= frame["right"] and frame["top"] <= box["top"] < frame["bottom"] for box in boxes)


def test_the_page_follows_a_dark_theme(visit, report):
    page = visit(report)
    page.emulate_media(color_scheme="dark")
    colours = "() => ['backgroundColor', 'color'].map(name => +getComputedStyle(document.body)[name].match(/\\d+/)[0])"
    paper, ink = page.evaluate(colours)
    assert paper < 50 and ink > 200
    page.emulate_media(color_scheme="light")
    paper, ink = page.evaluate(colours)
    assert paper > 200 and ink < 50
