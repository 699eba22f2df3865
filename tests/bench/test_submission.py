"""`bench --submit`, on invented rows in the forms of CLUE's files."""

import json

import pytest

from chinese_electra import UserError, finetune, predict, run_bench
from chinese_electra.bench.eval_jobs import EvalJob
from chinese_electra.bench.store import read_results
from tests.tasks import toy

QUICK = {"workers": 1, "costs": False}
PAIR, NLI = {"sentence1": "好的", "sentence2": "差不了"}, ["entailment", "neutral"]
TARGET = {"span1_index": 0, "span1_text": "张三", "span2_index": 3, "span2_text": "他"}
CLASSIFICATION = {
    "afqmc": (PAIR, ["0", "1"], {"test.json": "afqmc"}),
    "tnews": (
        {"sentence": "北京好", "keywords": ""},
        ["100", "101"],
        {"test.json": "tnews11", "test1.0.json": "tnews10"},
    ),
    "iflytek": ({"sentence": "北京好"}, ["0", "118"], {"test.json": "iflytek"}),
    "cmnli": (PAIR, NLI, {"test.json": "cmnli"}),
    "ocnli": (PAIR, NLI, {"test.json": "ocnli_50k"}),
    "cluewsc2020": ({"target": TARGET, "text": "张三和他来了"}, ["true", "false"], {"test.json": "cluewsc11"}),
    "csl": ({"abst": "北京是个大市", "keyword": ["北京", "市"]}, ["0", "1"], {"test.json": "csl"}),
}
IDS = [7, 3, 5]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return toy.save_model(tmp_path_factory.mktemp("model"))


def write_clue(data):
    def place(relative):
        (data / relative).parent.mkdir(parents=True, exist_ok=True)
        return data / relative

    def write(relative, value):
        place(relative).write_text(json.dumps(value, ensure_ascii=False), encoding="utf-8")

    for folder, (inputs, labels, tests) in CLASSIFICATION.items():
        for name in ("train.50k.json" if folder == "ocnli" else "train.json", "dev.json"):
            toy.write_lines(place(f"{folder}/{name}"), [inputs | {"label": label} for label in labels * 2])
        for name in tests:
            toy.write_lines(place(f"{folder}/{name}"), [{"id": key} | inputs for key in IDS])

    for name in ("squad-style-data/cmrc2018_train", "squad-style-data/cmrc2018_dev", "test"):
        answer = {"text": "FAKE_ANSWER", "answer_start": -1} if name == "test" else {"text": "张三", "answer_start": 2}
        questions = [{"id": f"TEST_0_QUERY_{key}", "question": "谁？", "answers": [answer]} for key in IDS]
        write(f"cmrc2018/{name}.json", {"data": [{"paragraphs": [{"context": "这是张三的", "qas": questions}]}]})

    question = {"question": "谁？", "choice": ["张三", "李四", "王五"]}
    for name in (f"c3-{part}-{split}" for part in "dm" for split in ("train", "dev", "test")):
        write(f"c3/{name}.json", [[["这是张三的"], [question | {"answer": each} for each in ("张三", "李四")], name]])
    write("c3/test1.1.json", [[["这是张三的"], [question | {"id": key} for key in IDS], "1"]])

    blanks = [f"#idiom{key:06d}#" for key in IDS]
    content = [f"他们{blanks[0]}来了，{blanks[1]}。", f"我要{blanks[2]}。"]
    for name in ("train", "dev", "test1.1"):
        toy.write_lines(
            place(f"chid/{name}.json"), [{"candidates": ["不三不四", "一五一十", "大中有好"], "content": content}]
        )
    for name in ("train", "dev"):
        write(f"chid/{name}_answer.json", dict(zip(blanks, range(3), strict=True)))
    return blanks


def read_lines(path):
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]


@pytest.mark.slow
def test_every_file_of_clue_has_its_official_name_and_form(model, tmp_path, monkeypatch):
    blanks, folder = write_clue(tmp_path / "data"), tmp_path / "submit"
    monkeypatch.setenv("CHINESE_ELECTRA_DATA", str(tmp_path / "data"))
    settings = {"epochs": 1, "max_length": 32, "precision": "fp32"}
    result = run_bench("clue", [model], out=tmp_path / "out", submit=folder, seeds=1, settings=settings, **QUICK)
    assert not result.failures and len(result.summary) == 10 and set(result.summary["lacks"]) == {""}

    labels = {name: labels for _, labels, tests in CLASSIFICATION.values() for name in tests.values()}
    labels["c311"] = [0, 1, 2]
    names = {f"{name}_predict.json" for name in (*labels, "cmrc2018", "chid11")}
    assert {path.name for path in folder.iterdir()} == {path.name for path in result.submitted} == names
    for name, allowed in labels.items():
        lines = read_lines(folder / f"{name}_predict.json")
        assert [line.pop("id") for line in lines] == IDS, name
        assert all(list(line) == ["label"] and line["label"] in allowed for line in lines), name
    answers, idioms = (json.loads((folder / f"{name}_predict.json").read_bytes()) for name in ("cmrc2018", "chid11"))
    assert list(answers) == [f"TEST_0_QUERY_{key}" for key in IDS]
    assert all(answer and answer in "这是张三的" for answer in answers.values())
    assert list(idioms) == blanks and set(idioms.values()) <= {0, 1, 2}


@pytest.fixture
def suite(tmp_path):
    for seed, split in enumerate(("train", "dev")):
        toy.write_lines(tmp_path / f"{split}.jsonl", toy.reviews(40, seed))
    toy.write_lines(
        tmp_path / "test.jsonl", [{"id": f"00{n}", "text": row["text"]} for n, row in enumerate(toy.reviews(40, 2))]
    )
    settings = {"all": {"epochs": 2, "precision": "fp32", "learning_rate": 1e-2, "batch_size": 4}}
    spec = {"kind": "classification", "files": {"train": "train.jsonl", "dev": "dev.jsonl"}, "report": "dev"}
    (tmp_path / "mood.yaml").write_text(json.dumps(spec | {"settings": settings}))
    (tmp_path / "toy.yaml").write_text("tasks: [{task: mood.yaml, submission: {files: {mood.json: test.jsonl}}}]")
    return tmp_path / "toy.yaml"


@pytest.mark.slow
@pytest.mark.parametrize(("scored_before", "runs"), [(False, 3), (True, 4)])
def test_the_best_seed_is_submitted_and_trained_again_only_if_it_has_not_predicted(
    scored_before, runs, suite, model, tmp_path, monkeypatch
):
    seeds, real = [], EvalJob.run
    monkeypatch.setattr(EvalJob, "run", lambda job, advance: seeds.append(job.seed) or real(job, advance))
    for submit in (None if scored_before else tmp_path / "submit", tmp_path / "submit", tmp_path / "submit"):
        result = run_bench(suite, [model], out=tmp_path / "out", submit=submit, **QUICK)
    assert len(seeds) == runs
    best = max(read_results(tmp_path / "out"), key=lambda each: each["metrics"]["accuracy"])
    finetune(model, task=tmp_path / "mood.yaml", seed=best["seed"], out=tmp_path / "alone")
    expected = [
        {key: each[key] for key in ("id", "label")} for each in predict(tmp_path / "alone", tmp_path / "test.jsonl")
    ]
    assert read_lines(*result.submitted) == expected and expected[0]["id"] == "000"


def test_mistakes_are_refused_before_any_work_and_no_file_is_lost(suite, model, tmp_path):
    def refused(message, models=(model,), submit=tmp_path / "submit"):
        with pytest.raises(UserError, match=message):
            run_bench(suite, models, out=tmp_path / "out", submit=submit, **QUICK)

    refused("takes one model", {"a": model, "b": model})
    refused("takes one model", ["majority"])
    refused("is a file", submit=suite)
    (tmp_path / "mood.json").write_text("mine")
    refused("did not come from the results", submit=tmp_path)
    (tmp_path / "test.jsonl").unlink()
    refused(r"needs the test files test\.jsonl")
    suite.write_text("tasks: [{task: mood.yaml, submission: {files: {../mood.json: dev.jsonl}}}]")
    refused("plain file names")
    assert (tmp_path / "mood.json").read_text() == "mine" and not (tmp_path / "out").exists()
