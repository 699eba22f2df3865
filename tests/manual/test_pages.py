import re

import pytest
import typer

import chinese_electra
from chinese_electra.bench.published import published_scores
from chinese_electra.cli.main import app
from tests.manual.pages import PAGES, ROOT, commands


def prose(page):
    return re.sub(r"(?ms)^```.*?^```", "", page.read_text(encoding="utf-8"))


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", prose(page))
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_its_links_lead_somewhere_and_its_commands_parse(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page)):
        path = page.parent / target if target else page
        assert path.exists(), target
        assert not anchor or anchor in anchors(path), f"{target}#{anchor}"
    program = typer.main.get_command(app)
    for name, *arguments in commands(page):
        program.commands[name].make_context(name, arguments[: arguments.index(">") if ">" in arguments else None])


def test_the_two_readmes_give_the_same_commands_and_list_every_page():
    english, chinese = PAGES[:2]
    assert list(commands(english)) == list(commands(chinese))
    for readme in (english, chinese):
        assert not [page.name for page in PAGES[2:] if f"docs/{page.name}" not in prose(readme)]


def test_every_public_name_is_listed():
    assert not [name for name in chinese_electra.__all__ if f"`{name}`" not in prose(ROOT / "docs" / "api.md")]


@pytest.mark.parametrize("name", ["which-encoder.md", "which-encoder_zh.md"])
def test_the_guides_table_is_the_published_one(name):
    scores = published_scores().query("split == 'test' and metric != 'em' and source in ['chinese_electra', 'macbert']")
    header, *rows = re.findall(r"(?m)^\| (\S+) \| \S+ \| ((?:[a-z\d.]+ \| ?){6})$", prose(ROOT / "docs" / name))
    assert len(rows) == 7
    for model, values in rows:
        found = scores[(scores["model"] == model) & (scores["statistic"] != "best of 10")].set_index("task")["value"]
        assert [found[task] for task in header[1].split()[::2]] == list(map(float, values.split()[::2]))
