"""`Predictor` on PyTorch and ONNX, and the files that `predict --out` writes from the same models."""

import csv
import datetime
import json
import runpy
import shutil
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from http.client import HTTPConnection
from pathlib import Path

import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch
import transformers
import uvicorn
from python_calamine import CalamineWorkbook
from typer.testing import CliRunner

from chinese_electra import Predictor, UserError, export, finetune, predict, score
from chinese_electra.cli.main import app
from chinese_electra.common.storage import PARTIAL_SUFFIX
from chinese_electra.finetuning import table_files
from tests.processes import run_python
from tests.tasks import toy

EXAMPLES = {
    "classification": toy.reviews(60),
    "pairs": [row | {"text_pair": "好的"} for row in toy.reviews(60)],
    "ner": toy.sentences(60),
    "mrc": toy.questions(60),
    "choice": toy.choices(60),
    "multilabel": toy.topics(120),
    "regression": toy.ratings(60),
    "nested": toy.nested_sentences(120),
}
TEXT_KEYS = ("text", "context")


@pytest.fixture(scope="module")
def tuned(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tuned")
    start = toy.save_model(folder / "start", num_hidden_layers=1)

    @cache
    def tuned(kind):
        train = toy.write_lines(folder / f"{kind}.jsonl", EXAMPLES[kind])
        longer = {"epochs": 25} if kind in ("multilabel", "nested") else {}
        finetune(start, train=train, out=folder / kind, baselines=False, **toy.LEARN | longer)
        return folder / kind

    return tuned


@pytest.fixture(scope="module")
def exported(tuned):
    @cache
    def exported(kind):
        export(tuned(kind), out=(out := tuned(kind).with_name(f"{kind}-onnx")), onnx=True)
        return out

    return exported


def awkward_inputs(kind):
    """Ordinary records, one of many windows, one of capitals, emoji and a literal [MASK], and empty ones."""
    first, *rest = EXAMPLES[kind][:12]
    key = next(key for key in TEXT_KEYS if key in first)
    long_text = "".join(row[key] for row in EXAMPLES[kind])
    changed = [first | {key: text} for text in (long_text, "ABC 😀[MASK]张三好", "\u200b")]
    return [*rest, dict.fromkeys(first, ""), *changed]


def assert_same(found, expected):
    """Runtimes and batch shapes change the last digits of a probability, and nothing else."""
    if isinstance(expected, dict):
        assert found.keys() == expected.keys()
        assert_same([found[key] for key in expected], list(expected.values()))
    elif isinstance(expected, list):
        for pair in zip(found, expected, strict=True):
            assert_same(*pair)
    else:
        assert found == (pytest.approx(expected, abs=2e-4, rel=1e-6) if isinstance(expected, float) else expected)


# --- Predictor


@pytest.mark.slow
@pytest.mark.parametrize("runtime", ["torch", pytest.param("onnx", marks=pytest.mark.slow)])
@pytest.mark.parametrize("kind", EXAMPLES)
def test_records_get_the_answers_of_predict_from_any_thread(tuned, exported, tmp_path, kind, runtime):
    records = awkward_inputs(kind)
    expected = list(predict(tuned(kind), toy.write_lines(tmp_path / "a.jsonl", records), precision="fp32"))
    predictor = Predictor((exported if runtime == "onnx" else tuned)(kind), precision="fp32")
    assert predictor.runtime == runtime
    assert_same(predictor(records), expected)

    batches = [records[start:] for start in range(len(records))] * 2
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(predictor, batches)) == list(map(predictor, batches))


def test_a_long_text_is_tagged_in_every_window(tuned):
    rows = EXAMPLES["ner"]
    text = "".join(row["text"] for row in rows)
    entities = Predictor(tuned("ner"))(text)["entities"]
    assert len(text) > 8 * 64 and entities[-1]["start"] > len(text) - 64
    assert all(text[each["start"] : each["end"]] == each["text"] for each in entities)


def test_the_forms_of_input(tuned):
    predictor, texts = Predictor(tuned("classification"), precision="fp32"), ["好的", "是差的"]
    expected = predictor([{"text": text} for text in texts])
    for inputs in (texts, iter(texts), pd.Series(texts), pd.DataFrame({"评论": texts, "来源": ["甲", "乙"]})):
        assert predictor(inputs) == expected
    assert_same(predictor(texts[0]), expected[0])
    assert_same(predictor.predict({"编号": 7, "内容": texts[1]}), {"编号": "7", "id": "7"} | expected[1])
    assert predictor([]) == []
    assert [each["label"] for each in predictor([None, float("nan"), " "])] == [None] * 3
    named = Predictor(tuned("classification"), precision="fp32", text_column="b")
    assert named([{"text": "无关", "b": texts[0]}, texts[1]]) == expected


@pytest.mark.parametrize(
    ("kind", "inputs", "message"),
    [
        ("classification", ["好", b"bytes"], "item 2: expected a string or a record"),
        ("classification", ["好\ud83d"], "item 1: .* half a character"),
        ("classification", {"a": "这是甲", "b": "这是乙"}, "Choose with Predictor's text_column"),
        ("pairs", ("好", "差"), "needs a record with keys such as .*text_pair"),
        ("mrc", {"context": "是张三"}, "item 1: found no"),
    ],
)
def test_a_faulty_input_is_named(tuned, kind, inputs, message):
    with pytest.raises(UserError, match=message):
        Predictor(tuned(kind))(inputs)


def test_probabilities_are_those_of_stock_transformers(tuned):
    folder, texts = tuned("classification"), ["好的", "是差的不", "在"]
    model = transformers.AutoModelForSequenceClassification.from_pretrained(folder)
    with torch.no_grad():
        inputs = transformers.AutoTokenizer.from_pretrained(folder)(texts, padding=True, return_tensors="pt")
        stock = model(**inputs).logits.softmax(-1).tolist()
    *found, empty = Predictor(folder, precision="fp32")([*texts, ""], probabilities=True)
    expected = [{model.config.id2label[index]: prob for index, prob in enumerate(probs)} for probs in stock]
    assert_same([each["probabilities"] for each in found], expected)
    assert empty["probabilities"] is None
    topics = Predictor(tuned("multilabel"))(EXAMPLES["multilabel"], probabilities=True)
    assert all(each["probabilities"].keys() == set(toy.TOPICS.values()) for each in topics)
    assert_same([[each["probabilities"][x] for x in each["labels"]] for each in topics], [e["scores"] for e in topics])
    for kind in ("ner", "regression"):
        with pytest.raises(UserError, match=f"{kind} has no probability"):
            Predictor(tuned(kind))("张三", probabilities=True)


@pytest.mark.slow
def test_onnx_needs_neither_torch_nor_transformers_and_sends_no_telemetry(exported, tmp_path):
    (tmp_path / "a.txt").write_text("张三在北京\n", encoding="utf-8")
    code = """
import json, os, sys
os.environ.pop("ORT_DISABLE_TELEMETRY", None)
class Guard:
    def find_spec(self, name, *_):
        if name == "onnxruntime" and os.environ.get("ORT_DISABLE_TELEMETRY") != "1":
            sys.exit("onnxruntime would start with its telemetry on")
sys.meta_path.insert(0, Guard())
from chinese_electra import Predictor, predict
assert [Predictor(sys.argv[1])("张三在北京")] == list(predict(sys.argv[1], sys.argv[2], runtime="onnx"))
print(json.dumps(list(sys.modules)))
"""
    result = run_python("-c", code, exported("ner"), tmp_path / "a.txt", cold=True)
    assert result.returncode == 0, result.stderr
    imported = set(json.loads(result.stdout))
    assert "onnxruntime" in imported
    assert not imported & {"torch", "transformers", "sklearn", "scipy", "pandas", "pyarrow", "huggingface_hub"}


@pytest.mark.slow
def test_a_damaged_export_is_named(exported, tmp_path):
    folder = shutil.copytree(exported("ner"), tmp_path / "export")
    for name, message in (("tokenizer.json", "tokenizer is missing or damaged"), ("onnx/model.onnx", "cannot be run")):
        (folder / "model" / name).write_text("{")
        with pytest.raises(UserError, match=message):
            Predictor(folder)


@pytest.mark.slow
def test_the_web_service_answers_on_loopback(exported, tmp_path, monkeypatch):
    shutil.copytree(exported("classification"), tmp_path / "runs" / "comments-onnx")
    monkeypatch.chdir(tmp_path)
    service = runpy.run_path(str(Path(__file__).parents[2] / "scripts" / "serve.py"))["app"]
    server = uvicorn.Server(uvicorn.Config(service, log_config=None, ws="none"))

    with socket.create_server(("127.0.0.1", 0)) as listener:

        def post(inputs):
            connection = HTTPConnection(*listener.getsockname(), timeout=60)
            connection.request("POST", "/predict", json.dumps(inputs), {"Content-Type": "application/json"})
            with connection.getresponse() as response:
                answer = response.status, json.load(response)
            connection.close()
            return answer

        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            requests = [[row["text"], {"id": "a", "text": "是差的"}] for row in EXAMPLES["classification"][:8]]
            with ThreadPoolExecutor(4) as pool:
                answers = list(pool.map(post, requests))
            status, refusal = post([{"text": {"a": 1}}])
        finally:
            server.should_exit = True
            thread.join()
    predictor = Predictor(exported("classification"))
    assert answers == [(200, predictor(inputs)) for inputs in requests]
    assert status == 422 and "should be one value" in refusal["detail"]


# --- predict --out

HEADER = ["订单号", "text", "score", "=备注"]
ROWS = [
    ["007", "=1+1好", "-5", "[1,  2]"],
    ["", "", "", ""],
    ["110101199003077777", '有"差"的,\r\n第二行', "4.5", "[3]"],
    ["8", "", "1", "[]"],
    ["9", " @好\x1b_x0041_", "#N/A", "['a']"],
]
ADDED = ["prediction", "model_score", "truncated"]


@pytest.fixture
def table(tmp_path):
    with (tmp_path / "in.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, quoting=csv.QUOTE_ALL).writerows([HEADER, *ROWS])
    return tmp_path / "in.csv"


def read_csv(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file))


def read_jsonl(path):
    return [json.loads(line) for line in path.read_bytes().splitlines()]


@pytest.mark.parametrize("suffix", [".jsonl", ".parquet"])
def test_every_cell_comes_back_beside_its_prediction(tuned, table, suffix):
    model, out = tuned("classification"), table.parent / "new" / f"out{suffix}"
    predict(model, table, out=out, probabilities=True)
    expected = [
        dict(zip(HEADER, row, strict=True))
        | dict(zip(ADDED, (found["label"], found["score"], found["truncated"]), strict=True))
        | {f"prob_{label}": (found["probabilities"] or {}).get(label) for label in ("不满", "满意")}
        for row, found in zip(ROWS, predict(model, table, probabilities=True), strict=True)
    ]
    assert (read_jsonl(out) if suffix == ".jsonl" else pq.read_table(out).to_pylist()) == expected
    assert [row["prediction"] is not None for row in expected] == [True, False, True, False, True]


def test_a_csv_has_a_byte_order_mark_and_no_formula(tuned, table):
    out = table.with_name("out.CSV")
    result = CliRunner().invoke(app, ["predict", str(tuned("classification")), str(table), "--out", str(out)])
    assert (result.exit_code, result.stdout) == (0, "")
    header, *rows = read_csv(out)
    assert out.read_bytes().startswith(b"\xef\xbb\xbf") and header == [*HEADER[:3], "'=备注", *ADDED]
    guarded = {ROWS[0][1], ROWS[4][1]}
    assert [row[:4] for row in rows] == [[f"'{cell}" if cell in guarded else cell for cell in row] for row in ROWS]
    assert [row[4] for row in rows] == [each["label"] or "" for each in predict(tuned("classification"), table)]


def test_a_workbook_keeps_texts_and_ids_as_text_and_numbers_as_numbers(tuned, table):
    predict(tuned("classification"), table, out=(out := table.with_name("out.xlsx")))
    header, *rows = CalamineWorkbook.from_path(out).get_sheet_by_index(0).to_python()
    numbers = {"-5": -5, "4.5": 4.5, "8": 8, "1": 1, "9": 9}
    assert header == HEADER + ADDED
    assert [row[:4] for row in rows] == [[numbers.get(cell, cell) for cell in row] for row in ROWS]
    assert {cell.data_type for row in openpyxl.load_workbook(out).active for cell in row} == {"s", "n", "b"}


def test_parquet_keeps_types_and_columns_that_appear_late(tuned, tmp_path, monkeypatch):
    monkeypatch.setattr(table_files, "_ROW_GROUP_ROWS", 2)
    model = tuned("ner")
    typed = pa.table({"text": ["", "", "是张三的"], "n": [1, None, 3], "day": [datetime.date(2024, 5, 1)] * 3})
    pq.write_table(typed, tmp_path / "a.parquet")
    predict(model, tmp_path / "a.parquet", out=tmp_path / "b.parquet")
    found = pq.read_table(tmp_path / "b.parquet")
    assert found.select(typed.column_names) == typed
    assert found["prediction"].to_pylist() == [[], [], Predictor(model)("是张三的")["entities"]] != [[]] * 3

    rows = [{"text": "好", "mixed": 1, "empty": {}}] * 1200 + [{"text": "好", "mixed": "甲", "late": 0.5}]
    monkeypatch.setattr(table_files, "_ROW_GROUP_ROWS", 500)
    predict(model, toy.write_lines(tmp_path / "c.jsonl", rows), out=tmp_path / "d.parquet")
    assert pq.read_table(tmp_path / "d.parquet").drop_columns("prediction").to_pylist()[-2:] == [
        {"text": "好", "mixed": "1", "empty": "{}", "late": None},
        {"text": "好", "mixed": "甲", "empty": None, "late": 0.5},
    ]


def test_several_labels_and_nested_entities_fit_in_a_cell(tuned, tmp_path):
    def cells_and_answers(kind, key):
        source = toy.write_lines(tmp_path / f"{kind}.jsonl", EXAMPLES[kind])
        predict(tuned(kind), source, out=tmp_path / f"{kind}.csv")
        header, *rows = read_csv(tmp_path / f"{kind}.csv")
        return [row[header.index("prediction")] for row in rows], [each[key] for each in predict(tuned(kind), source)]

    cells, labels = cells_and_answers("multilabel", "labels")
    assert cells == list(map("|".join, labels)) and {0, 1, 2} <= set(map(len, labels))
    cells, entities = cells_and_answers("nested", "entities")
    assert [json.loads(cell or "[]") for cell in cells] == entities
    assert any(len({each["start"] for each in found}) < len(found) for found in entities)


def test_each_choice_has_a_column_of_probabilities(tuned, tmp_path):
    rows = [{"question": "谁？", "choices": list(choices)} for choices in ("好差", "的一是在不好")]
    predict(tuned("choice"), toy.write_lines(tmp_path / "a.jsonl", rows), out=tmp_path / "b.jsonl", probabilities=True)
    for row in read_jsonl(tmp_path / "b.jsonl"):
        probs = [prob for letter in "ABCDEF" if (prob := row[f"prob_{letter}"]) is not None]
        assert len(probs) == len(row["choices"]) and sum(probs) == pytest.approx(1, abs=1e-4)
        assert probs.index(max(probs)) == row["choice"]


def spoilt(row):
    """An example that the model will get wrong, so that the right score is not 100."""
    if "choices" in row:
        return row | {"answer": min(set(row["choices"]) - {"好"})}
    if "answers" in row:
        return row | {"answers": [{"text": row["context"][-2:], "answer_start": len(row["context"]) - 2}]}
    return row | {"text": "@" + "的" * len(row["text"])}


@pytest.mark.parametrize("suffix", table_files.WRITERS)
@pytest.mark.parametrize("kind", EXAMPLES)
def test_score_reads_the_predictions_and_not_the_gold_beside_them(tuned, tmp_path, kind, suffix):
    rows = EXAMPLES[kind]
    gold = toy.write_lines(tmp_path / "gold.jsonl", [*map(spoilt, rows[:6]), *rows[6:12]])
    scored = partial(score, gold=gold, kind="regression" if kind == "regression" else None)  # too few rows to detect it
    expected = scored(predictions=toy.write_lines(tmp_path / "p.jsonl", predict(tuned(kind), gold)))
    predict(tuned(kind), gold, out=tmp_path / f"out{suffix}")
    assert scored(predictions=tmp_path / f"out{suffix}") == expected
    assert next(iter(expected.values())) < 100


def test_the_input_is_never_replaced_and_another_file_only_if_asked(tuned, table):
    model, before = tuned("classification"), table.read_bytes()
    (link := table.with_name("link.csv")).symlink_to(table)
    (scratch := table.with_name(f"x.csv{PARTIAL_SUFFIX}")).write_bytes(before)
    predict(model, table, out=(book := table.with_name("book.xlsx")))
    for source, out in ((table, table), (table, link), (scratch, table.with_name("x.csv")), (f"{book}:1", book)):
        with pytest.raises(UserError, match="would replace the input"):
            predict(model, source, out=out, overwrite=True)
    assert table.read_bytes() == scratch.read_bytes() == before

    (out := table.with_name("out.csv")).write_text("mine")
    with pytest.raises(UserError, match=r"already exists.*--overwrite"):
        predict(model, table, out=out)
    with pytest.raises(UserError, match=r"\.csv, \.xlsx, \.parquet, \.jsonl"):
        predict(model, table, out=out.with_suffix(".xls"))
    assert out.read_text() == "mine"
    predict(model, table, out=out, overwrite=True)
    assert len(read_csv(out)) == len(ROWS) + 1


@pytest.mark.parametrize("suffix", table_files.WRITERS)
def test_a_fault_deep_in_the_input_leaves_the_earlier_output(tuned, tmp_path, suffix):
    source = toy.write_lines(tmp_path / "a.jsonl", [{"text": "好"}] * 1100 + [{"text": {"a": 1}}])
    (out := tmp_path / f"out{suffix}").write_text("earlier")
    with pytest.raises(UserError, match="line 1101"):
        predict(tuned("classification"), source, out=out, overwrite=True)
    assert out.read_text() == "earlier" and set(tmp_path.iterdir()) == {source, out}


def test_what_a_sheet_cannot_hold_is_refused(tuned, table, tmp_path, monkeypatch):
    long_text = toy.write_lines(tmp_path / "a.jsonl", [{"text": "好"}, {"text": "😀" * 16_384}])
    with pytest.raises(UserError, match="line 2: 'text' is longer than the 32,767"):
        predict(tuned("classification"), long_text, out=tmp_path / "out.xlsx")
    monkeypatch.setattr(table_files, "EXCEL_ROWS", len(ROWS))
    with pytest.raises(UserError, match="a sheet holds only 4 rows"):
        predict(tuned("classification"), table, out=tmp_path / "out.xlsx")
    assert not (tmp_path / "out.xlsx").exists()
