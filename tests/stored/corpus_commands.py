"""The `prepare` commands that wrote the archives in corpora/, each under a released commit, from invented text.

PYTHONPATH=RELEASED_CHECKOUT python tests/stored/corpus_commands.py tests/stored/corpora/COMMIT.tar.xz
"""

import contextlib
import json
import random
import sys
import tarfile
import tempfile
from pathlib import Path
from unittest.mock import patch

import pyarrow as pa
import pyarrow.parquet as pq

import chinese_electra as product
from chinese_electra.corpus.stages import chunking
from chinese_electra.corpus.stages.stage import Stage

PIECE_BYTES = 8000
STAGES = ("Read", "Clean", "Encode", "Pack")
WORDS = ["渡口", "灯笼", "邮差", "山谷", "果园", "木匠", "清晨", "落叶", "经过", "看见", "修好", "等待", "安静", "遥远"]
WIKIPEDIA = "mirror/wikimedia/wikipedia/20231101.zh/train-0.parquet"


def write_inputs():
    draw = random.Random(0)
    texts = ["".join(draw.choices(WORDS, k=20)) + "。" for _ in range(120)]
    # Each of these would come out otherwise under the defaults and recipes that came later.
    texts += ["好", *(f"{text[::-1]}电话13912345678" for text in texts[:12])]
    lines = [json.dumps({"text": text}, ensure_ascii=False) + "\n" for text in texts]
    Path("text.jsonl").write_text("".join(lines), encoding="utf-8")
    Path("dev.jsonl").write_text("".join(lines[5:120:20]), encoding="utf-8")
    Path(WIKIPEDIA).parent.mkdir(parents=True)
    pq.write_table(pa.table({"text": texts}), WIKIPEDIA)


def prepare(name, out):
    inputs, overrides = {
        "own": ("text.jsonl", {"benchmarks": "dev.jsonl"}),
        "recipe": ("wikipedia", {"mirror": "mirror"}),
    }[name]
    with patch.object(chunking, "PIECE_BYTES", PIECE_BYTES):
        return product.prepare(inputs, out=out, vocab="build", workers=1, overrides=overrides)


def prepare_until(name, stage_name):
    """Stop as a kill after the first job of a stage would."""
    complete = Stage.complete

    def complete_once(stage, key, job):
        complete(stage, key, job)
        if type(stage).__name__ == stage_name:
            raise KeyboardInterrupt

    with patch.object(Stage, "complete", complete_once), contextlib.suppress(KeyboardInterrupt):
        prepare(name, f"{name}-{stage_name}")


def _without_owner(member):
    member.uid = member.gid = 0
    member.uname = member.gname = ""
    return member


if __name__ == "__main__":
    with (
        tarfile.open(sys.argv[1], "w:xz") as archive,
        tempfile.TemporaryDirectory() as folder,
        contextlib.chdir(folder),
    ):
        write_inputs()
        for name in ("own", "recipe"):
            prepare(name, name)
            for stage_name in STAGES:
                prepare_until(name, stage_name)
        archive.add(".", filter=_without_owner)
