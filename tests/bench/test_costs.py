import time

import pytest
import torch
import transformers

from chinese_electra.bench import costs
from chinese_electra.bench.costs import measure_costs
from chinese_electra.model.devices import one_thread
from tests.tasks import toy


def test_counts_agree_with_the_formulas(tmp_path):
    found = measure_costs(str(toy.save_model(tmp_path, pretraining={"flops": 123, "longest_row": 24})))
    width, length, layers = 32, 64, 2
    embeddings = (len(toy.TOKENS) + length + 2 + 2) * width
    assert found["parameters"] == embeddings + layers * (6 * width**2 + 10 * width)
    assert found["inference_flops"] == 2 * layers * length * (6 * width**2 + 2 * length * width)
    assert (found["pretraining_flops"], found["pretraining_flops_source"]) == (123, "recorded")
    assert found["memory_bytes"] > 2 * (found["parameters"] + 2 * found["batch_rows"] * length * width)


def test_a_continued_model_does_not_pass_its_last_run_off_as_its_whole_cost(tmp_path):
    model = toy.save_model(tmp_path, pretraining={"flops": 123, "continued": True})
    assert measure_costs(str(model))["pretraining_flops"] is None


@pytest.mark.parametrize(
    "model", ["google-bert/bert-base-chinese", "/cache/models--google-bert--bert-base-chinese/snapshots/8f23c25"]
)
def test_the_estimate_for_bert_base_is_near_six_times_its_weights_times_its_tokens(model):
    config = transformers.BertConfig(vocab_size=21128)
    flops, source = costs._pretraining_flops(model, config)
    assert (flops, source) == (pytest.approx(1.13 * 6 * 85e6 * 256 * 512 * 1e6, rel=0.03), "estimated")


def test_memory_counts_what_is_alive_at_once_and_views_only_once():
    weights = torch.ones(1000)
    with costs.LiveBytes([weights]) as memory:
        for _ in range(5):
            (weights * 2).view(10, 100)
    assert memory.peak == 2 * 4000


def test_times_are_of_one_threads_own_work_whatever_the_wall_clock_says(tmp_path, monkeypatch):
    """On made-up clocks, a sequence takes 1/64 s of work, the first few longer, and then a second of waiting."""
    clocks, threads_used = {"thread_time": 0.0, "perf_counter": 0.0}, []

    def spend(_, inputs):
        threads_used.append(torch.get_num_threads())
        clocks["thread_time"] += len(inputs[0]) / (64 if len(threads_used) > 4 else 2)
        clocks["perf_counter"] += 1

    model = costs.loading.load_encoder(source := str(toy.save_model(tmp_path)), costs.loading.load_config(source))
    model.register_forward_pre_hook(spend)
    monkeypatch.setattr(costs.loading, "load_encoder", lambda *_: model)
    for name in clocks:
        monkeypatch.setattr(time, name, lambda name=name: clocks[name])
    with one_thread():  # which puts the number back afterwards
        torch.set_num_threads(2)
        found = measure_costs(source)
        assert torch.get_num_threads() == 2
    assert (found["latency_ms"], found["rows_per_second"], set(threads_used)) == (15.625, 64, {1})
    assert found["hardware"].endswith("1 thread")
