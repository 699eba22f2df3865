"""The commands that wrote the archives in this folder, each under a released commit, from invented text.

    PYTHONPATH=RELEASED_CHECKOUT python tests/stored/commands.py tests/stored/COMMIT.tar.xz

Paths are relative, so that a test can unpack an archive and repeat the very same commands.
"""

import contextlib
import json
import random
import shutil
import sys
import tarfile
import tempfile
from pathlib import Path

import chinese_electra as product

PEOPLE = ["林小禾", "赵青岚", "沈一舟", "顾南星"]
PLACES = ["白鹭镇", "青石湾", "云杉岭", "芦花渡"]
THINGS = ["雨伞", "茶壶", "木椅", "台灯", "围巾", "竹篮", "风筝", "陶碗"]
OPINIONS = {"好评": ["做工很细", "十分结实", "颜色好看"], "差评": ["很快坏了", "气味难闻", "尺寸不对"]}
SHAPE = {
    **{f"model.{key}": value for key, value in {"layers": 2, "hidden": 16, "heads": 2, "feed_forward": 32}.items()},
    **{f"generator.{key}": value for key, value in {"layers": 1, "hidden": 8, "heads": 1, "feed_forward": 16}.items()},
    "embeddings.width": 16,
    "embeddings.positions": 64,
    "steps": 6,
    "batch_size": 4,
    "seq_len": 32,
    "precision": "fp32",
    "save_every": 3,
    "log_every": 1,
    "eval_tokens": 128,
}
RUNS = {"fast": {}, "paper": {"recipe": "paper"}, "mlm": {"objective": "mlm"}, "continued": {"init_from": "export"}}
TASKS = {"reviews": "reviews.csv", "entities": "entities.jsonl"}


def write_inputs():
    draw = random.Random(0)

    def sentence():
        person, place, thing, label = (draw.choice(list(each)) for each in (PEOPLE, PLACES, THINGS, OPINIONS))
        text = f"{person}在{place}买了{draw.choice('一两三四五六')}个{thing}，{draw.choice(OPINIONS[label])}。"
        return text, label, [[0, 3, "人名"], [4, 7, "地名"]]

    def write(name, lines):
        Path(name).write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")

    documents = ["".join(sentence()[0] for _ in range(4)) for _ in range(150)]
    write("text.jsonl", [json.dumps({"text": text}, ensure_ascii=False) for text in documents])
    rows = [sentence() for _ in range(90)]
    write("reviews.csv", ["text,label", *(f"{text},{label}" for text, label, _ in rows[:60])])
    write("reviews_dev.csv", ["text,label", *(f"{text},{label}" for text, label, _ in rows[60:])])
    write("entities.jsonl", [json.dumps({"text": text, "label": spans}, ensure_ascii=False) for text, _, spans in rows])
    write("new.txt", [sentence()[0] for _ in range(5)])
    write("reviews.yaml", ["kind: classification", "files: {train: reviews.csv, dev: reviews_dev.csv}", "report: dev"])
    write("suite.yaml", ["seeds: 2", "tasks:", "  - task: reviews.yaml"])


def prepare():
    return product.prepare("text.jsonl", out="corpus", vocab="build", workers=1)


def pretrain(name, out=None):
    is_shaped = "init_from" not in RUNS[name]
    settings = {key: value for key, value in SHAPE.items() if is_shaped or "." not in key}
    return product.pretrain(preset="tiny", corpus="corpus", out=out or f"runs/{name}", settings=settings, **RUNS[name])


def pipeline(out="pipeline"):
    return product.pipeline("text.jsonl", out=out, preset="small", vocab="build", settings=SHAPE, until="export")


def bench():
    return product.run_bench("suite.yaml", {"toy": "export", "tf-idf": "tf-idf"}, out="results", workers=1)


def stop_halfway(run):
    """Leave a finished run as a kill after its first checkpoint would have. Keep what it ended with, to compare."""
    run = Path(run)
    last = max((run / "checkpoints").iterdir())
    shutil.copy(last / "weights.safetensors", run.with_name(f"{run.name}-final.safetensors"))
    shutil.rmtree(last)
    record = json.loads((run / "run.json").read_text(encoding="utf-8"))
    del record["result"]
    (run / "run.json").write_text(json.dumps(record), encoding="utf-8")


def write_everything():
    write_inputs()
    prepare()
    pretrain("fast", "runs/finished")
    product.export("runs/finished", out="export")
    for name in RUNS:
        pretrain(name)
        stop_halfway(f"runs/{name}")
    pipeline()
    shutil.rmtree("pipeline/export")
    stop_halfway("pipeline/run")
    for name, file in TASKS.items():
        product.finetune("export", train=file, out=f"finetuned/{name}", precision="fp32")
        predictions = list(product.predict(f"finetuned/{name}", "new.txt"))
        Path(f"finetuned/{name}.json").write_text(json.dumps(predictions, ensure_ascii=False), encoding="utf-8")
    bench()


def _without_owner(member):
    member.uid = member.gid = 0
    member.uname = member.gname = ""
    # TensorBoard names its files after the machine.
    return None if member.name.endswith((".png", ".html", "tensorboard")) else member


if __name__ == "__main__":
    with (
        tarfile.open(sys.argv[1], "w:xz") as archive,
        tempfile.TemporaryDirectory() as folder,
        contextlib.chdir(folder),
    ):
        write_everything()
        archive.add(".", filter=_without_owner)
