"""Results as `read_results` gives them, from simulated answers instead of fine-tuning."""

import zlib

import numpy as np
from scipy.special import ndtri

from chinese_electra.bench.store import BENCH, Store
from chinese_electra.tasks.metrics import MetricStats

BASELINES = ("majority", "tf-idf", "word-overlap")
AWKWARD_NAMES = (
    "=1+<b>\x1b[2J",
    r"\input{x} 5% $a_b^c$ & #1~",
    "[1cm]*a*|b`--`",
    '<img src=x onerror="alert(1)"></title></svg>',
    ' @a,"b"\r\n-c',
)


def result(model, task, seed, correct, **changes):
    """One run that got right the rows where `correct` is true."""
    correct = np.asarray(correct, dtype=float)
    rows = len(correct)
    tallies = MetricStats(rows, np.arange(rows), np.zeros(rows, dtype=int), correct, np.ones(rows))
    return {
        "model": model,
        "task": task,
        "seed": seed,
        "kind": "classification",
        "headline": "accuracy",
        "split": "dev",
        "metrics": {"accuracy": float(100 * correct.mean())},
        "data": {"train": {"rows": 3000, "checksum": "0a1b2c3d4e5f6071"}, "dev": {"rows": rows, "checksum": task}},
        "scoring": "exact labels",
        "settings": {"epochs": 3},
        "collapsed": False,
        "seconds": 12.0,
        "hardware": "Test CPU",
        "code": "abc1234",
        "conditions": f"{task}-{rows}",
        "model_fingerprint": f"{zlib.crc32(model.encode()):x}",
        "recipe": model,
        "baseline": model in BASELINES,
        "subset": True,
        "unseen": None,
        "tallies": tallies,
        "costs": None,
        "suite": suite("toy"),
    } | changes


def runs(model, task, accuracy, seeds=(0, 1, 2), rows=400, **changes):
    """Runs near `accuracy`. As in life, a row that is hard for one model tends to be hard for the others."""
    difficulty = np.random.default_rng(zlib.crc32(task.encode())).normal(size=rows)
    results = []
    for seed in (0,) if model in BASELINES else seeds:
        luck = np.random.default_rng([zlib.crc32(f"{model} {task}".encode()), seed]).normal(size=rows)
        results.append(result(model, task, seed, 0.8 * difficulty + 0.6 * luck < ndtri(accuracy / 100), **changes))
    return results


def first_right(model, task, counts, rows=100, **changes):
    """A run for each count, which gets exactly that many rows right."""
    return [result(model, task, seed, np.arange(rows) < count, **changes) for seed, count in enumerate(counts)]


def suite(name, lacks=()):
    return {
        "name": name,
        "description": "Toys & no more.",
        "description_zh": "仅供测试。",
        "lacks": list(lacks),
        "tasks": [],
    }


def costs(parameters, **changes):
    return {
        "parameters": parameters,
        "pretraining_flops": parameters * 1e7,
        "pretraining_flops_source": "recorded",
        "inference_flops": parameters * 256,
        "row_tokens": 128,
        "latency_ms": parameters / 1e6,
        "rows_per_second": 2e9 / parameters,
        "memory_bytes": parameters * 5,
        "precision": "fp32",
        "hardware": "Test CPU",
    } | changes


def write_folder(folder, results, failures=()):
    store = Store(folder)
    for key, each in enumerate(results):
        store.save("cells", str(key), {name: value for name, value in each.items() if name not in ("suite", "costs")})
        if each["costs"]:
            store.save("costs", each["model_fingerprint"], {"costs": each["costs"]})
    cells = [
        {name: each[name] for name in ("model", "task", "conditions")} | {"key": str(key)}
        for key, each in enumerate(results)
    ]
    BENCH.write(folder, {"suite": results[0]["suite"], "cells": cells, "failures": list(failures)})
    return folder
