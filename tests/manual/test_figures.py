"""The manual's tables show the committed results."""

import json
import re
from functools import cache

import pandas as pd
import pytest

from chinese_electra import leaderboard
from chinese_electra.bench.published import published_scores
from chinese_electra.studies.folder import StudyStore
from chinese_electra.studies.reporting import summarise
from tests.manual.pages import ROOT, tables

RESULTS = ROOT / "benchmarks" / "results"
PAGE = ROOT / "docs" / "results.md"


def numbers(*cells):
    return re.findall(r"-?\d+(?:\.\d+)?", " ".join(cells).replace("−", "-").replace(",", ""))


def assert_shows(cells, values):
    """The cells hold these values, in order, each rounded to the digits that it is shown with."""
    for shown, value in zip(numbers(*cells), values, strict=True):
        assert abs(float(shown) - value) <= 0.5001 * 10 ** -len(shown.partition(".")[2]), (cells, values)


def stored(name):
    return pd.read_csv(RESULTS / f"{name}.csv")


@cache
def summary(suite):
    return leaderboard(RESULTS / suite).set_index(["model", "task"]).sort_index()


@pytest.mark.parametrize(("suite", "heading"), [("cpu", "The cpu suite"), ("cpu-full", "The shipped tiny model")])
def test_a_suites_scores(suite, heading):
    ((header, *rows),) = tables(PAGE, heading)
    for model, average, *scores in rows:
        found = summary(suite).loc[model]
        assert_shows([average], found[["average", "average_std"]].iloc[0].dropna())
        for task, score in zip(header[2:], scores, strict=True):
            assert_shows([score], found.loc[task, ["mean", "std"]].dropna())


@pytest.mark.parametrize("name", ["README.md", "README_zh.md"])
def test_the_readmes_headlines(name):
    scores, speeds, _ = tables(ROOT / name)
    models = "bert-base-chinese", "chinese-electra-mini", "chinese-electra-tiny", "best-baseline"
    for row, model in zip(scores[1:], models, strict=True):
        found = summary("cpu").loc[model]
        assert_shows(row[1:2], found["parameters"].dropna()[:1] / 1e6)
        assert_shows(row[2:], [found["average"].iloc[0], *found.loc[["chnsenticorp", "cluener", "cmrc2018"], "mean"]])
    expected = [
        json.loads((RESULTS / "prepare_speed.json").read_text("utf-8"))["speed"]["clean"]["times_baseline"],
        *stored("pretrain_step")
        .query("preset == 'small' and precision == 'bf16' and arm == 'ours'")
        .against_best_stock,
        *stored("finetune_tiny").query("arm == 'ours'").speed,
        *sorted(stored("serving").query("model == 'mini' and runtime == 'onnx-int8'").against_stock_bert),
    ]
    assert_shows([row[-1] for row in speeds[1:]], expected)


@pytest.mark.parametrize(
    ("study", "heading"),
    [
        ("mini-ingredients", "What each part of its recipe is worth"),
        ("fast-search", "Its optimiser settings and losses"),
    ],
)
def test_what_each_part_of_a_recipe_is_worth(study, heading):
    ((header, *rows),) = tables(PAGE, heading)
    arms = summarise(StudyStore(RESULTS / "studies").findings(study)).set_index("arm")
    assert [row[0].strip("`") for row in rows] == list(arms.index)
    for arm, _, *cells in rows:
        assert_shows(cells, arms.loc[arm.strip("`"), [*header[2:-2], "mean", "difference", "low", "high"]].dropna())


def test_the_scores_on_whole_tasks():
    ((header, ours, *theirs),) = tables(PAGE, "On whole tasks")
    tasks, measured = header[3:], summary("whole-dev").loc[ours[0]]
    assert_shows(ours[2:], [measured["average"].iloc[0], *measured.loc[tasks, "mean"]])
    published = published_scores().query("source == 'minirbt' and metric != 'em'").set_index("task")
    for model, *cells in theirs:
        found = published[published["model"] == model].loc[tasks]
        assert_shows(cells, [found["parameters"].iloc[0] / 1e6, found["value"].mean(), *found["value"]])


def test_the_scores_with_several_labels_and_with_scores():
    ((_, *rows),) = tables(PAGE, "Several labels, and scores")
    both = pd.concat(map(stored, ("more_kinds_multilabel", "more_kinds_regression")))
    scores = both.groupby("model")[["micro_f1", "macro_f1", "spearman", "pearson", "mae"]].max()
    for model, *cells in rows:
        assert_shows(cells, scores.loc[model])


def test_the_gain_from_a_teacher():
    ((_, *rows),) = tables(PAGE, "Learning from a fine-tuned teacher")
    scores = stored("task_distillation").set_index(["run", "task"])[["mean", "gap_closed"]] * [1, 100]
    for run, *cells in rows:
        assert_shows(cells, [*scores.loc[(run, "tnews")], *scores.loc[(run, "cluener")]])


def test_the_gain_from_a_domains_text():
    (_, *search), (_, *final) = tables(PAGE, "Continuing mini on a domain")
    tune, dev = (stored("domain_gain").query(f"split == '{split}'") for split in ("tune", "dev"))
    tune = tune.sort_values(["steps", "objective", "learning_rate"], ascending=[True, False, True], na_position="first")
    for (objective, *cells), (_, found) in zip(search, tune.iterrows(), strict=True):
        assert objective.strip("*`") == found.fillna("not continued").objective
        assert_shows(cells, found[["learning_rate", "steps", "mean"]].dropna())
    for text, *cells in final:
        found = dev.set_index("model").rename({"before": "nothing"}).loc[text]
        assert_shows(cells, found[["mean", "std", "difference", "low", "high"]].dropna())


def test_the_scores_with_rare_classes():
    ((_, *rows),) = tables(PAGE, "Rare classes")
    scores = stored("rare_classes").set_index(["learner", "class_weights", "tune_thresholds", "problem"])["macro_f1"]
    problems = "education 2%", "bad reviews 4%", "15 topics, 500 to 9"
    for model, weights, threshold, *cells in rows:
        assert_shows(cells, [scores[model, weights.strip("*"), "tuned" in threshold, problem] for problem in problems])


def test_the_search_of_fine_tuning_settings():
    ((header, *rows),) = tables(PAGE, "Fine-tuning defaults for small models")
    scores = stored("finetune_search").query("model == 'mini-step-450'").set_index(["candidate", "task"])["score"]
    for candidate, _, *cells in rows:
        assert_shows(cells, scores[candidate.strip("`*")].reindex(header[2:]).dropna())


def searched_scores():
    search = stored("finetune_search").replace("paraphrase-multilingual-MiniLM-L12-v2", "multilingual-minilm")
    return search.pivot_table(index=["model", "candidate"], columns="task", values="score")


def test_the_search_for_small_and_tiny():
    ((header, *rows),) = tables(PAGE, "The same search for small and tiny")
    scores = searched_scores()[header[2:]]
    for model, candidate, *cells in rows:
        assert_shows(cells, scores.loc[model, candidate.strip("`")].dropna())


def test_the_longer_run_with_the_best_two_arms():
    (shown,) = re.findall(r"\[([^]]*against[^]]*)\]\([^)]*finetune_search\.csv\)", PAGE.read_text("utf-8"))
    means = searched_scores().xs("defaults", level="candidate").mean(axis=1)
    assert_shows([shown], means[["tiny-64m-faster", "tiny-64m-seed0"]])


@pytest.mark.parametrize("name", ["searched_tiny_low", "searched_tiny_high"])
def test_tinys_score_with_a_searched_learning_rate(name):
    (shown,) = re.findall(rf"\[([^]]*)\]\([^)]*{name}\.csv\)", PAGE.read_text("utf-8"))
    assert_shows([shown], [stored(name).query("metric == 'accuracy'")["value"].mean()])


def test_the_search_for_the_rivals():
    ((header, *rows),) = tables(PAGE, "The same search for the rivals")
    scores = searched_scores()[header[2:-1]]
    for model, candidate, *cells in rows:
        found = scores.loc[model, candidate.strip("`*")]
        assert_shows(cells, [*found, found.mean()])
        assert ("*" in candidate) == (found.name[1] == scores.loc[model].mean(axis=1).idxmax())


@pytest.mark.parametrize("name", ["searched_bert_3_layers", "searched_minilm"])
def test_a_rivals_score_with_its_searched_settings(name):
    (shown,) = re.findall(rf"\[([^]]*)\]\([^)]*{name}\.csv\)", PAGE.read_text("utf-8"))
    assert_shows([shown], stored(name).query("metric == 'accuracy'")["value"].agg(["mean", "std"]))


def test_the_quickstarts_scores():
    results = stored("quickstart")
    scores = results.query("metric in ['f1', 'accuracy']").groupby(["model", "task"])["value"]
    ((header, *rows),) = tables(PAGE, "The quickstart")
    for model, *cells in rows:
        for task, cell in zip(header[1:], cells, strict=True):
            assert_shows([cell], scores.get_group((model, task)).agg(["mean", "std"]).dropna())


def test_what_compute_buys():
    ((header, *rows),) = tables(PAGE, "What compute buys")
    runs = pd.concat([stored("scaling"), stored("scaling_control")])
    for row, run in zip(rows, runs.to_dict("records"), strict=True):
        assert_shows(row[1:], [run["tokens"] / 1e6, run["mean"], *(run[task] for task in header[3:])])


def test_the_effect_of_each_choice():
    (_, *rows), _ = tables(PAGE, "What each choice is worth")
    for row, effect in zip(rows, stored("recipe_effects").to_dict("records"), strict=True):
        assert_shows(row[1:], [effect["cluener"], effect["mean"]])


def test_the_pretraining_steps_speed():
    ((_, *rows),) = tables(PAGE, "The pretraining step")
    for row, (_, arms) in zip(rows, stored("pretrain_step").groupby(["preset", "precision"], sort=False), strict=True):
        stock = arms[arms.arm.str.startswith("stock")].nsmallest(1, "seconds").iloc[0]
        ours = arms.query("arm == 'ours'").iloc[0]
        without = arms.query("arm == 'ours, without oneDNN'").against_best_stock
        memory = ours.peak_megabytes / stock.peak_megabytes
        assert_shows(row[2:], [stock.seconds, ours.seconds, ours.against_best_stock, *without, memory])


def test_the_switches_speed():
    ((header, *rows),) = tables(PAGE, "The switches on a CPU")
    arms = stored("switches").groupby("arm", sort=False)
    for row, (_, presets) in zip(rows, arms, strict=True):
        assert_shows(row[1:], presets.set_index("preset")["speed_ratio"][[name.strip("`") for name in header[1:]]])


def test_the_speed_of_serving():
    ((_, *rows),) = tables(PAGE, "Serving")
    for row, (_, models) in zip(rows, stored("serving").groupby(["batch", "runtime"], sort=False), strict=True):
        ratios = models[["against_bert_in_this_runtime", "against_stock_bert"]].iloc[-1]
        assert_shows(row[2:], [*models.sentences_a_second, *ratios])


def test_the_typos_found():
    ((_, *rows),) = tables(PAGE, "Finding wrong characters")
    measured = [*stored("proofreading_mini").groupby("threshold"), *stored("proofreading").groupby("threshold")]
    for row, (_, kinds) in zip(rows, measured, strict=True):
        real = kinds[["right_among_suggestions", "alarms_in_1000_clean_characters"]].iloc[0]
        assert_shows(row[1:], [*kinds[["precision", "recall"]].to_numpy().flat, *real])


def test_every_claim_has_its_intervals_and_verdict():
    (_, *rows), *_ = tables(ROOT / "docs" / "claims.md")
    for (name, _, measured, verdict), claim in zip(rows, stored("claims").itertuples(), strict=True):
        assert f"`{claim.claim}`" in name and verdict.strip("*") == claim.verdict
        differences = [contrast.rpartition(": ")[2] for contrast in claim.measured.split("; ")]
        expected = [numbers(*pair) for pair in zip(differences, claim.interval.split("; "), strict=True)]
        assert [numbers(contrast.rpartition(": ")[2]) for contrast in measured.split("<br>")] == expected


@pytest.mark.parametrize("name", ["which-encoder.md", "which-encoder_zh.md"])
def test_the_published_scores(name):
    scores = published_scores().query(
        "split == 'test' and metric != 'em' and source in ['chinese_electra', 'macbert'] and statistic != 'best of 10'"
    )
    _, (header, *rows), _ = tables(ROOT / "docs" / name)
    for model, _, *cells in rows:
        found = scores[scores["model"] == model].set_index("task")["value"]
        assert_shows(cells, [found[task] for task in header[2:]])
