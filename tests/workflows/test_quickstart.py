import pandas as pd
import pytest

from chinese_electra import UserError, quickstart
from chinese_electra.corpus.starter import _parse_tagged, starter_text
from chinese_electra.pretraining.run_folder import read_metrics
from chinese_electra.workflows.quickstart import equal_flops_steps


def test_the_quickstart_shortened_from_its_command_line(tmp_path, script):
    out = tmp_path / "my quickstart"
    first = script("quickstart.sh", "--steps", 6, "--out", out)
    results = pd.read_csv(out / "results.csv")
    assert list(results.columns)[:5] == ["model", "task", "seed", "metric", "value"]
    seeds = results.groupby(["model", "task"])["seed"].nunique().unstack()
    assert list(seeds.columns) == ["ner", "sentiment"]
    assert seeds.min(axis=1).to_dict() == {"bert": 2, "electra": 2, "init-only": 2, "no-pretraining": 2, "tf-idf": 1}
    assert results["value"].between(0, 100).all()
    assert (out / "quickstart.png").read_bytes().startswith(b"\x89PNG")
    assert all(word in first.stdout for word in ("no-pretraining", "constant guess", "finetune --model"))
    electra, bert = (read_metrics(out / "runs" / name)[-1] for name in ("electra", "bert"))
    assert abs(electra["flops"] - bert["flops"]) <= bert["flops"] / bert["step"] / 2

    finished = [path for path in out.rglob("*") if path.suffix in (".safetensors", ".ids")]
    times = [path.stat().st_mtime_ns for path in finished]
    assert script("quickstart.sh", "--steps", 6, "--out", out).stdout == first.stdout
    assert [path.stat().st_mtime_ns for path in finished] == times
    with pytest.raises(UserError, match="steps: 6 → 7"):
        quickstart(out=out, steps=7)


def test_bert_gets_more_steps_because_it_has_no_generator():
    assert 2000 < equal_flops_steps(2000, 5300) < 2400


def test_no_evaluation_text_is_pretrained_or_fine_tuned_on():
    starter = starter_text()
    seen = [*starter.pretraining["news"], *starter.pretraining["reviews"]]
    seen += [row[0] for task in (starter.ner, starter.sentiment) for row in task["train"]]
    sentences = {sentence for text in seen for sentence in text.split("。") if len(sentence) >= 30}
    evaluation = [
        row[0] for task in (starter.ner, starter.sentiment) for split in ("dev", "test") for row in task[split]
    ]
    assert len(evaluation) == len(set(evaluation)) == 4000
    assert not set(evaluation) & set(seen)
    assert not {sentence for text in evaluation for sentence in text.split("。") if sentence.isalpha()} & sentences


def test_surname_and_given_name_are_one_entity_and_a_list_of_names_is_not():
    text, entities = _parse_tagged("张/nr  三/nr  李/nr  小四/nr  克林顿/nr  王/nr  五/nr  到/v  北京/ns")
    assert [(text[start:end], kind) for start, end, kind in entities] == [
        ("张三", "PER"),
        ("李小四", "PER"),
        ("克林顿", "PER"),
        ("王五", "PER"),
        ("北京", "LOC"),
    ]
