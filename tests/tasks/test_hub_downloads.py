"""The real `datasets`, in a process of its own, against a stand-in hub that has the schemas of the real data sets."""

import io
import json
import multiprocessing
import socket
import threading
from concurrent.futures import ProcessPoolExecutor
from importlib import import_module
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import yaml

from chinese_electra import UserError
from chinese_electra.common.paths import shipped_files
from chinese_electra.tasks.catalog import load_task, missing_data

FIRST, SECOND = "小猫饿了，它在叫", "小猫想吃东西"
TARGET = {"span1_text": "小猫", "span1_index": 0, "span2_text": "它", "span2_index": 5}
PAIR = {"sentence1": FIRST, "sentence2": SECOND}
PAPER = {"abst": FIRST, "keyword": ["猫", "饥饿"]}
QUESTION = {"id": "q1", "question": "谁饿了？"}
SQUAD = {
    "data": [
        {"paragraphs": [{"context": FIRST, "qas": [QUESTION | {"answers": [{"text": "小猫", "answer_start": 0}]}]}]}
    ]
}
FLAT_SQUAD = QUESTION | {"context": FIRST, "answers": {"text": ["小猫"], "answer_start": [0]}}
IDIOMS = {"candidates": ["兴高采烈", "饥肠辘辘"], "content": ["小猫#idiom000001#，它在叫"]}
# One example as its makers' file has it, and as the hub has it.
FORMS = {
    "afqmc": (PAIR | {"label": "1"}, PAIR | {"label": 1, "idx": 0}),
    "bq": (f"{FIRST}\t{SECOND}\t1", PAIR | {"score": 1}),
    "chnsenticorp": (f"label\ttext_a\n1\t{FIRST}", {"text": FIRST, "label": 1}),
    "chid": (IDIOMS, IDIOMS | {"idx": 0, "answers": {"text": ["饥肠辘辘"], "candidate_id": [1]}}),
    "cmnli": (PAIR | {"label": "neutral"}, PAIR | {"label": 0, "idx": 0}),
    "cluewsc2020": ({"text": FIRST, "target": TARGET, "label": "true"}, {"text": FIRST, "label": 0, "target": TARGET}),
    "cmrc2018": (SQUAD, FLAT_SQUAD),
    "csl": (PAPER | {"label": "0"}, PAPER | {"label": 0, "corpus_id": 1}),
    "drcd": (SQUAD, FLAT_SQUAD),
    "iflytek": ({"sentence": FIRST, "label": "118"}, {"sentence": FIRST, "label": 118}),
    "lcqmc": (f"{FIRST}\t{SECOND}\t0", PAIR | {"score": 0}),
    "ocnli_50k": (PAIR | {"label": "entailment"}, PAIR | {"label": 1}),
    "tnews": ({"sentence": FIRST, "label": "106"}, {"sentence": FIRST, "label": 5}),
    "xnli": (f"{FIRST}\t{SECOND}\tentailment", {"premise": FIRST, "hypothesis": SECOND, "label": 0}),
}
SHIPPED = {name: yaml.safe_load(path.read_bytes()) for name, path in shipped_files("benchmarks/tasks").items()}


def repository(config, splits, features=None):
    data_files = [{"split": split, "path": f"{split}.parquet"} for split in splits]
    card = {"configs": [{"config_name": config or "default", "data_files": data_files}]}
    files = {"README.md": f"---\n{yaml.safe_dump(card)}---\n".encode()}
    for split, rows in splits.items():
        table = pa.Table.from_pylist(rows)
        if features:
            table = table.replace_schema_metadata({"huggingface": json.dumps({"info": {"features": features}})})
        pq.write_table(table, stream := io.BytesIO())
        files[f"{split}.parquet"] = stream.getvalue()
    return files


@pytest.fixture(scope="module")
def hub(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(Path(__file__).parents[1] / "readers")
        patch.delenv("CHINESE_ELECTRA_DATA", raising=False)
        patch.setenv("CHINESE_ELECTRA_CACHE", str(tmp_path_factory.mktemp("cache")))
        stand_in = import_module("stand_in_hub")
        with stand_in.StandInHub({}) as server:
            server.asked, server.busy = [], {}

            class Recording(server.RequestHandlerClass):
                def log_request(self, *arguments):
                    server.asked.append(self.path)

                def send(self, *answer):
                    part = next((part for part in server.busy if part in self.path), None)
                    super().send(*((server.busy.pop(part), b"{}") if part else answer))

            server.RequestHandlerClass = Recording
            threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
            arguments = server.server_port, str(tmp_path_factory.mktemp("hub"))
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), stand_in.use_only, arguments) as process:
                with pytest.MonkeyPatch.context() as online:  # for that process alone
                    online.delenv("CHINESE_ELECTRA_OFFLINE")
                    process.submit(int).result()
                server.load = lambda path: process.submit(load_task, path).result()
                yield server
            server.shutdown()


@pytest.fixture
def make_task(hub, tmp_path):
    """A task whose train and dev are both the one split of a new data set."""

    def make(rows, features=None, *, copy=None, **keys):
        name = f"owner/set{len(hub.repositories)}"
        hub.repositories[name] = repository(None, {"train": rows}, features)
        copy = {"repository": name, "splits": {"train": "train", "dev": "train"}, **(copy or {})}
        (tmp_path / "task.yaml").write_text(
            yaml.safe_dump({"kind": "classification", "report": "dev", "hub": copy, **keys})
        )
        return tmp_path / "task.yaml"

    return make


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name, keys in SHIPPED.items() if "hub" in keys])
def test_a_shipped_task_is_the_same_from_the_hub_as_from_its_files(hub, tmp_path, name):
    in_file, on_hub = FORMS[name]
    keys = {key: value for key, value in SHIPPED[name].items() if key not in ("downloads", "rows")}
    # The stand-in keeps one config under each name.
    copy = keys["hub"] = keys["hub"] | {"repository": f"owner/{name}"}
    hub.repositories[copy["repository"]] = repository(
        copy.get("config"), {split: [on_hub] for split in ("train", "validation", "test")}
    )
    (tmp_path / "task.yaml").write_text(yaml.safe_dump(keys))

    def save(splits):
        for split in splits:
            (path := tmp_path / keys["files"][split]).parent.mkdir(parents=True, exist_ok=True)
            path.write_text(in_file if isinstance(in_file, str) else json.dumps(in_file), encoding="utf-8")
            if "answer_files" in keys:
                (tmp_path / keys["answer_files"][split]).write_text('{"#idiom000001#": 1}')

    save(keys["files"].keys() - copy["splits"].keys())
    downloaded = hub.load(tmp_path / "task.yaml")
    assert any(copy["revision"] in path for path in hub.asked if copy["repository"] in path)
    assert load_task(tmp_path / "task.yaml").splits == downloaded.splits  # in this process, downloads are off
    save(copy["splits"])
    assert load_task(tmp_path / "task.yaml").splits == downloaded.splits


def class_features(*names):
    return {"text": {"dtype": "string", "_type": "Value"}, "label": {"names": names, "_type": "ClassLabel"}}


def test_the_data_sets_own_class_names_are_used(hub, make_task):
    rows = [{"text": FIRST, "label": 1}, {"text": SECOND, "label": -1}]
    (example,) = hub.load(make_task(rows, class_features("差", "好"))).splits["dev"]
    assert (example.text, example.label) == (FIRST, "好")


def test_tokens_and_tag_numbers_become_entities(hub, make_task):
    rows = [{"tokens": list("张三来了"), "ner_tags": [1, 2, 0, 0]}]
    task = hub.load(make_task(rows, kind="ner", copy={"classes": {"ner_tags": ["O", "B-PER", "I-PER"]}}))
    assert [(example.text, example.entities) for example in task.splits["dev"]] == [("张三来了", ((0, 2, "PER"),))]


@pytest.mark.parametrize(
    ("label", "copy", "message"),
    [
        (-1, {}, "not kept: the train split of owner/set.*no row has both"),
        (1, {"classes": {"label": ["好", "差"]}}, r"numbers 'label' as \['差', '好'\]"),
        (1, {"classes": {"label": ["差"]}}, "class number 1 .* names only 1"),
        (1, {"classes": {"label": ["差", "中"]}}, "line 1: found the label '中'"),
        (1, {"columns": {"text": "sentence"}}, "has no column 'sentence'"),
        (1, {"splits": {"train": "extra", "dev": "extra"}}, "did not give the extra split"),
        (1, {"repository": "owner/gone"}, "did not give the train split of owner/gone"),
    ],
)
def test_an_unusable_copy_is_refused_and_not_kept(hub, make_task, label, copy, message):
    files = {"train": "train.csv", "dev": "dev.csv"}
    rows = [{"text": FIRST, "label": label}]
    task = make_task(rows, class_features("差", "好"), copy=copy, files=files, labels=["好", "差"])
    with pytest.raises(UserError, match=rf"(?s)needs train\.csv.*CHINESE_ELECTRA_DATA.*{message}"):
        hub.load(task)
    assert "needs train.csv, dev.csv" in missing_data(task)


def test_the_hub_stands_in_for_a_url_that_fails(hub, make_task):
    files = {"train": "train.csv", "dev": "dev.csv"}
    pins = {file: {"url": f"http://127.0.0.1:{hub.server_port}/{file}", "sha256": "a" * 64} for file in files.values()}
    task = hub.load(make_task([{"text": FIRST, "label": "好"}], files=files, downloads=pins))
    assert task.splits["dev"][0].text == FIRST
    assert "/train.csv" in hub.asked and "/dev.csv" not in hub.asked


def test_a_hub_out_of_reach_is_reported_at_once(make_task, run_cli):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        env = {"HF_ENDPOINT": f"http://127.0.0.1:{closed.getsockname()[1]}", "no_proxy": "127.0.0.1"}
        env |= {"CHINESE_ELECTRA_OFFLINE": "", "HF_HUB_OFFLINE": "0"}
        result = run_cli("tasks", make_task([{"text": FIRST, "label": "好"}]), "--download", expect=2, env=env)
    assert result.stderr.count("cannot be reached") == 1 and "HF_ENDPOINT selects a mirror" in result.stderr


@pytest.mark.parametrize(("part", "status"), [("/api/", 429), ("README.md", 503), ("train.parquet", 500)])
def test_a_busy_hub_is_waited_out(hub, make_task, part, status):
    hub.busy[part] = status
    assert hub.load(make_task([{"text": FIRST, "label": "好"}])).splits["train"][0].text == FIRST
    assert not hub.busy


def test_xnlis_segmented_training_text_is_written_as_its_dev_text_is(tmp_path):
    written = "他在New York花了3,000元，对吗？\t（小猫）饿了。\tneutral"
    segmented = "他 在 New York 花 了 3 , 000 元 , 对 吗 ?\t( 小猫 ) 饿 了 .\tneutral"
    keys = {key: value for key, value in SHIPPED["xnli"].items() if key not in ("downloads", "rows", "hub")}
    (tmp_path / "task.yaml").write_text(yaml.safe_dump(keys))
    (tmp_path / "xnli_zh").mkdir()
    for split, path in keys["files"].items():
        (tmp_path / path).write_text(segmented if split == "train" else written, encoding="utf-8")
    splits = load_task(tmp_path / "task.yaml").splits
    assert splits["train"] == splits["dev"] and splits["dev"][0].pair == "（小猫）饿了。"
