"""The manual names only what exists, and its two languages agree."""

import re

import pytest
import typer

import chinese_electra
from chinese_electra.cli.main import app
from tests.manual.pages import CHINESE_PAGES, PAGES, ROOT, blocks, commands, prose, shell_lines, tables

COMMANDS = typer.main.get_command(app).commands
OTHER_PROGRAMS_FLAGS = {"--help", "--hparams", "--nodes", "--quick"}

every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
every_chinese_page = pytest.mark.parametrize("page", CHINESE_PAGES, ids=lambda page: page.name)


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", prose(page))
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    return re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page))


def inline_code(page):
    return re.findall(r"`([^`\n]+)`", prose(page))


def english(page):
    return page.with_stem(page.stem.removesuffix("_zh"))


def benchmark_flags(module):
    """The flags that a program of `benchmarks/` declares. Its source is read, since importing it would load torch."""
    path = ROOT.joinpath(*module.split("."))
    source = path / "__main__.py" if path.is_dir() else path.with_suffix(".py")
    text = source.read_text(encoding="utf-8")
    switches = re.findall(r'"--([a-z-]+)",\s+action=argparse.BooleanOptionalAction', text)
    return {*re.findall(r'"(--[a-z-]+)"', text), *(f"--no-{name}" for name in switches)}


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_its_links_lead_somewhere(page):
    for target, anchor in links(page):
        path = page.parent / target if target else page
        assert path.exists(), target
        assert not anchor or anchor in anchors(path), f"{target}#{anchor}"


@every_page
def test_its_commands_parse_and_name_shipped_studies_and_suites(page):
    for name, *arguments in commands(page):
        before_redirect = arguments[: arguments.index(">") if ">" in arguments else None]
        COMMANDS[name].make_context(name, list(before_redirect))
        if name == "study":
            assert (ROOT / "benchmarks" / "studies" / f"{arguments[0]}.yaml").exists()
        if "--suite" in arguments:
            assert (ROOT / "benchmarks" / "suites" / f"{arguments[arguments.index('--suite') + 1]}.yaml").exists()


@every_page
def test_its_scripts_exist_and_take_the_flags_shown(page):
    for line in [*map(" ".join, shell_lines(page)), *inline_code(page)]:
        for script in re.findall(r"\bbash (\S+)", line):
            assert (ROOT / script).exists(), line
        for module, arguments in re.findall(r"python -m (benchmarks\.[\w.]+\w)(.*)", line):
            assert set(re.findall(r"--[a-z-]+", arguments)) <= benchmark_flags(module), line


@every_page
def test_the_flags_in_its_prose_exist(page):
    known = OTHER_PROGRAMS_FLAGS | {
        flag
        for command in COMMANDS.values()
        for parameter in command.params
        for flag in (*parameter.opts, *parameter.secondary_opts)
    }
    for module in re.findall(r"python -m (benchmarks\.[\w.]+\w)", page.read_text(encoding="utf-8")):
        known |= benchmark_flags(module)
    assert not {flag for code in inline_code(page) for flag in re.findall(r"--[a-z][a-z\d-]+", code)} - known


@every_chinese_page
def test_a_chinese_page_has_the_same_commands_and_code(page):
    def code(page):
        return [re.sub(r"(?m) +# .*", "", block) for block in blocks(page, r"\w*")]

    assert code(page) == code(english(page))
    assert set(inline_code(page)) == set(inline_code(english(page)))


@every_chinese_page
def test_a_chinese_page_has_the_same_outline_and_links(page):
    def outline(page):
        return re.findall(r"(?m)^#+ ", prose(page)), [list(map(len, table)) for table in tables(page)]

    def targets(page):
        return {target.replace("_zh", "") for target, _ in links(page)}

    assert outline(page) == outline(english(page))
    assert targets(page) == targets(english(page))


def test_each_readme_lists_every_page_of_its_language():
    manual = {f"docs/{page.name}" for page in PAGES if page.parent != ROOT}
    chinese = {f"docs/{page.name}" for page in CHINESE_PAGES} & manual
    translated = {name.replace("_zh", "") for name in chinese}
    assert manual - chinese <= {target for target, _ in links(ROOT / "README.md")}
    assert manual - translated <= {target for target, _ in links(ROOT / "README_zh.md")}


def test_the_web_service_shown_is_the_one_that_is_tested():
    _, service = blocks(ROOT / "docs" / "releasing.md", "python")
    assert (ROOT / "scripts" / "serve.py").read_text(encoding="utf-8").endswith(f'"""\n\n{service}')


def test_every_public_name_is_listed():
    assert set(chinese_electra.__all__) <= set(inline_code(ROOT / "docs" / "api.md"))
