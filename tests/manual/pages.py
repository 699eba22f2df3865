"""The manual's pages, and the examples in them."""

import csv
import re
import shlex
from pathlib import Path

from tests.tasks import toy

ROOT = Path(__file__).parents[2]
PAGES = [*sorted(ROOT.glob("README*.md")), *sorted(ROOT.glob("docs/*.md"))]
CHINESE_PAGES = [page for page in PAGES if page.stem.endswith("_zh")]
_SCRIPTS = {
    "scripts/quickstart.sh": "quickstart",
    "scripts/pretrain_180g.sh": "pipeline",
    "scripts/pretrain_180g.slurm": "pipeline",
}


def blocks(page, language):
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"))


def prose(page):
    return re.sub(r"(?ms)^```.*?^```", "", page.read_text(encoding="utf-8"))


def shell_lines(page):
    """The words of each line of the page's bash blocks, without its comment or leading environment variables."""
    for block in blocks(page, "bash"):
        for line in block.replace("\\\n", " ").splitlines():
            yield shlex.split(re.sub(r"^([A-Z_]+=\S+ )+", "", line), comments=True)


def commands(page):
    """The arguments of each call of the program, or of a script that stands for one."""
    for words in shell_lines(page):
        if words[:1] == ["chinese-electra"]:
            yield words[1:]
        elif words[:1] in (["bash"], ["sbatch"]) and words[1] in _SCRIPTS:
            yield [_SCRIPTS[words[1]], *words[2:]]


def tables(page, heading=None):
    """The cells of each table on the page, or directly under one heading. The first row is the header."""
    text = prose(page)
    if heading:
        (text,) = re.findall(rf"(?ms)^#+ {re.escape(heading)}\n(.*?)(?=^#|\Z)", text)
    return [
        [
            [cell.strip() for cell in re.split(r"(?<!\\)\|", line)[1:-1]]
            for line in table.splitlines()
            if "--" not in line[:4]
        ]
        for table in re.findall(r"(?m)(?:^\|.*\n)+", text)
    ]


def write_comments(path):
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, ["text", "label"])
        writer.writeheader()
        writer.writerows(toy.reviews(40))
