from functools import partial

import pandas as pd
import pytest

from chinese_electra import UserError, prepare, quickstart
from chinese_electra.pretraining.run_folder import read_metrics
from chinese_electra.workflows.quickstart import equal_flops_steps


@pytest.mark.slow
def test_the_quickstart_shortened_from_its_script(tmp_path, script, monkeypatch):
    # tests/corpus/test_recipes.py prepares the whole of this corpus.
    prepare_a_little = partial(prepare, workers=1, overrides={"budget_gb": 0.0002})
    monkeypatch.setattr("chinese_electra.workflows.quickstart.prepare", prepare_a_little)
    out = tmp_path / "my quickstart"
    first = script("quickstart.sh", "--steps", 6, "--out", out)
    results = pd.read_csv(out / "results.csv")
    assert list(results.columns)[:5] == ["model", "task", "seed", "metric", "value"]
    seeds = results.groupby(["model", "task"])["seed"].nunique().unstack()
    assert list(seeds.columns) == ["ner", "sentiment"]
    own = dict.fromkeys(("bert", "electra", "init-only", "no-pretraining"), 2)
    assert seeds.min(axis=1).to_dict() == own | {"chinese-electra-mini": 1, "tf-idf": 1}
    assert results["value"].notna().all()
    assert (out / "quickstart.png").read_bytes().startswith(b"\x89PNG")
    assert all(word in first.out for word in ("no-pretraining", "constant guess", "finetune --model"))
    electra, bert = (read_metrics(out / "runs" / name)[-1] for name in ("electra", "bert"))
    assert abs(electra["flops"] - bert["flops"]) <= bert["flops"] / bert["step"] / 2

    finished = [path for path in out.rglob("*") if path.suffix in (".safetensors", ".ids")]
    times = [path.stat().st_mtime_ns for path in finished]
    # BERT keeps its stored length, even if a later release's steps cost something else.
    monkeypatch.setattr("chinese_electra.workflows.quickstart.equal_flops_steps", lambda *_: 99)
    assert script("quickstart.sh", "--steps", 6, "--out", out).out == first.out
    assert [path.stat().st_mtime_ns for path in finished] == times
    with pytest.raises(UserError, match="steps: 6 → 7"):
        quickstart(out=out, steps=7)


def test_bert_gets_more_steps_because_it_has_no_generator():
    assert 2000 < equal_flops_steps(2000, 5300) < 2400
