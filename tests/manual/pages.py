"""The manual's pages, and the examples in them."""

import csv
import re
import shlex
from pathlib import Path

from tests.tasks import toy

ROOT = Path(__file__).parents[2]
PAGES = [*sorted(ROOT.glob("README*.md")), *sorted(ROOT.glob("docs/*.md"))]
_SCRIPTS = {"scripts/quickstart.sh": "quickstart", "scripts/pretrain_180g.sh": "pipeline"}


def blocks(page, language):
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"))


def commands(page):
    """The arguments of each call of the program, or of a script that stands for one. A synopsis is left out."""
    for block in blocks(page, "bash"):
        for line in block.replace("\\\n", " ").splitlines():
            words = shlex.split(line, comments=True)
            if words[:1] == ["chinese-electra"] and "[--" not in line:
                yield words[1:]
            elif words[:1] == ["bash"] and words[1] in _SCRIPTS:
                yield [_SCRIPTS[words[1]], *words[2:]]


def write_comments(path):
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, ["text", "label"])
        writer.writeheader()
        writer.writerows(toy.reviews(40))
