"""Each page's commands in its own order, with toy models in place of real ones, and a few steps in place of many."""

import gzip
import json
import shutil
from pathlib import Path

import pandas as pd
import pytest
from typer.testing import CliRunner

from chinese_electra import export, finetune, prepare, pretrain, run_bench
from chinese_electra.cli.main import app
from chinese_electra.common.paths import SHIPPED_MINI
from chinese_electra.corpus.starter import starter_text
from tests.manual.pages import ROOT, blocks, commands, write_comments
from tests.tasks import toy
from tests.toy import TOY

SMALL_SHAPE = [word for key, value in TOY.items() if "." in key for word in ("--set", f"{key}={value}")]
SHORTER = {
    "prepare": ["--workers", "1"],
    "pretrain": ["--steps", "2", "--batch-size", "2", "--seq-len", "32"],
    "finetune": ["--epochs", "1", "--no-baselines"],
    "bench": ["--seeds", "1", "--workers", "1", "--no-costs"],
    "study": ["--suite", "suite.yaml", "--seeds", "1", "--workers", "1", "--budget", "1e-4"],
}
RUN_WHOLE_ELSEWHERE = ("quickstart", "pipeline")
# What each page takes for granted, and is given.
NEEDS = {
    "README.md": {SHIPPED_MINI: "shipped"},
    "docs/which-encoder.md": {},
    "docs/releasing.md": {"runs/tiny": "run", "runs/comments": "tuned"},
    "docs/pretraining.md": {"runs/corpus": "prepared"},
    "docs/from-chinese-electra.md": {"runs/corpus": "prepared"},
    "docs/studies.md": {"runs/corpus": "prepared"},
    "docs/finetuning.md": {},
    "docs/benchmarks.md": {"runs/export": "pair", "runs/tiny": "run", "results-2": "scores"},
    "docs/api.md": {"results": "scores", "results-2": "scores"},
    "docs/corpus.md": {"crawl": "my_text", "books/old": "my_text"},
}


@pytest.fixture(scope="module")
def users_files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("user")
    shutil.copytree(ROOT / SHIPPED_MINI, folder / "shipped")
    (folder / "my_text").mkdir()
    (folder / "my_text" / "news.txt").write_text("\n".join(starter_text().pretraining["news"][:200]), "utf-8")
    for name in ("comments.csv", "labelled.csv"):
        write_comments(folder / name)
    for name in ("new_comments.txt", "new.txt"):
        (folder / name).write_text("\n".join(row["text"] for row in toy.reviews(40)), "utf-8")
    (folder / "news.jsonl.gz").write_bytes(gzip.compress(json.dumps({"text": "今天的天气很好。"}).encode()))
    comments = pd.read_csv(folder / "comments.csv")
    comments.to_excel(folder / "comments.xlsx", index=False)
    with pd.ExcelWriter(folder / "book.xlsx") as book:
        comments[:30].to_excel(book, sheet_name="训练集", index=False)
        comments[30:].to_excel(book, sheet_name="验证集", index=False)
    task = {"kind": "classification", "files": dict.fromkeys(("train", "dev", "test"), "comments.csv")}
    (folder / "mood.yaml").write_text(json.dumps(task | {"settings": {"all": {"epochs": 1}}}))
    (folder / "suite.yaml").write_text("tasks: [{task: mood.yaml, submission: {files: {mood.json: comments.csv}}}]")
    prepare([folder / "my_text"], out=folder / "prepared", vocab="build", workers=1, clean=False)
    for objective, run in (("mlm", "bert-run"), ("rtd", "run")):
        pretrain(
            preset="tiny", objective=objective, corpus=folder / "prepared", out=folder / run, steps=1, settings=TOY
        )
    export(folder / "run", out=folder / "pair")
    shutil.copytree(export(folder / "bert-run", out=folder / "bert-export")["model"], folder / "bert")
    finetune(folder / "bert", train=folder / "comments.csv", out=folder / "tuned", epochs=1, baselines=False)
    models = {"bert": folder / "bert", "electra": folder / "pair"}
    run_bench(folder / "suite.yaml", models, out=folder / "scores", seeds=1, workers=1, costs=False)
    return folder


def shortened(name, arguments):
    if "--extend" in arguments:
        return [name, *arguments, "--steps", "4"]
    arguments = ["bert" if word == "google-bert/bert-base-chinese" else word for word in arguments]
    shape = SMALL_SHAPE if name == "pretrain" and "--init-from" not in arguments and "--set" not in arguments else []
    shape = [*shape, "--set", "score_suite=suite.yaml"] if "--score-every" in arguments else shape
    cleaning = ["--no-clean"] if name == "prepare" and "--set" not in arguments else []
    vocabulary = ["--vocab", "bert"] if name == "prepare" and "--vocab" not in arguments else []
    tasks = ["--set", "epochs=1"] if "--train" in arguments else ["--suite", "suite.yaml"]
    return [
        name,
        *arguments,
        *SHORTER.get(name, []),
        *shape,
        *cleaning,
        *vocabulary,
        *(tasks if name == "bench" else []),
    ]


@pytest.mark.parametrize("page", NEEDS)
def test_its_examples_run(page, users_files, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(users_files, tmp_path / "here"))
    monkeypatch.setattr("chinese_electra.pretraining.pretrain.draw_curves", lambda _: None)
    for path, made in NEEDS[page].items():
        shutil.copytree(made, path)
    for name, *arguments in commands(ROOT / page):
        if name not in RUN_WHOLE_ELSEWHERE:
            output = Path(arguments.pop() if arguments[-2:-1] == [">"] else "output.txt")
            result = CliRunner().invoke(app, shortened(name, [word for word in arguments if word != ">"]))
            assert result.exit_code == 0, f"{name} {arguments}: {result.exception!r}\n{result.output}"
            output.write_text(result.stdout, encoding="utf-8")
    if page in ("README.md", "docs/api.md"):
        for code in blocks(ROOT / page, "python"):
            exec(code, {"__name__": "__main__"})
