"""Files of continuous scores, and their metrics against SciPy's."""

import numpy as np
import pytest
from scipy.stats import pearsonr, spearmanr
from sklearn.metrics import mean_absolute_error

from chinese_electra import UserError, check_data, score
from chinese_electra.readers.columns import Columns
from chinese_electra.tasks.baselines import run_baseline
from chinese_electra.tasks.evaluation import analyse
from chinese_electra.tasks.kinds.regression import Regression
from chinese_electra.tasks.kinds.texts import TextExample
from chinese_electra.tasks.metrics import MetricStats
from chinese_electra.tasks.own_files import task_from_files
from tests.tasks import toy

SCORES = [round(0.37 * number % 5, 2) for number in range(40)]


def write(path, header, pattern, scores=SCORES):
    rows = [pattern.format(n=number, score=each) for number, each in enumerate(scores)]
    path.write_text("\n".join([header, *rows] if header else rows), encoding="utf-8")
    return path


@pytest.mark.parametrize(
    ("header", "pattern", "paired"),
    [
        ("text,label", "这是第{n}条评论,{score}", False),
        ("text,score,status", "这是第{n}条评论,{score},已核对", False),
        ("序号,评论,满意度", "{n},这是第{n}条评论,{score}分", False),
        ("sentence1,sentence2,year,score", "这是第{n}句话,那是第{n}句话,{n}012,{score}", True),
        ("", "这是第{n}句话\t那是第{n}句话\t{score}", True),
        ("", '{{"text": "这是第{n}条评论", "similarity": {score}}}', False),
        ("", "__label__{score} 这是第{n}条评论", False),
    ],
)
def test_continuous_scores_are_detected(tmp_path, header, pattern, paired):
    path = write(tmp_path / "a.txt", header, pattern)
    task = task_from_files(path, path, None, Columns(), None)
    assert (task.kind.name, [each.label for each in task.splits["dev"]]) == ("regression", SCORES)
    assert (task.splits["dev"][0].pair is not None) == paired


def test_scores_beside_a_column_of_classes_are_pointed_out(tmp_path):
    rows = [{"text": f"第{at}条评论", "score": each, "genre": "甲乙"[at % 2]} for at, each in enumerate(SCORES)]
    path = toy.write_lines(tmp_path / "a.jsonl", rows)
    assert "For the scores in 'score', use --label-column" in check_data(path)["notes"][0]
    assert check_data(path, label_column="score")["kind"] == "regression"


def test_check_data_finds_what_is_no_number_and_what_is_far_out(tmp_path):
    report = check_data(write(tmp_path / "a.csv", "text,score", "第{n}条评论,{score}", [*SCORES, "很高", "", 999]))
    places = {found["check"]: found["places"][0]["place"] for found in report["findings"]}
    assert places == {"bad_rows": "line 42", "left_out": "line 43", "outlying_scores": "line 44"}
    assert "--kind classification" in report["notes"][0]


def test_a_row_of_totals_is_pointed_out_before_training(tmp_path):
    path = write(tmp_path / "a.csv", "text,score", "第{n}条评论,{score}")
    assert len(task_from_files(path, None, None, Columns(), None).notes) == 1
    path.write_text(path.read_text(encoding="utf-8") + "\n合计,93.6", encoding="utf-8")
    assert "'合计' has the score 93.6" in task_from_files(path, None, None, Columns(), None).notes[1]


def test_scoring_predicted_scores_against_whole_ratings_names_the_flag(tmp_path):
    gold = write(tmp_path / "a.csv", "text,label", "第{n}条评论,{score}", [1, 2, 3, 4, 5] * 8)
    predicted = write(tmp_path / "b.csv", "text,score", "第{n}条评论,{score}")
    with pytest.raises(UserError, match="pass --kind if the task is not classification"):
        score(gold=gold, predictions=predicted)
    assert "spearman" in score(gold=gold, predictions=predicted, kind="regression")


def with_ties():
    generator = np.random.default_rng(0)
    gold = generator.integers(0, 6, 120).astype(float)
    predicted = (gold + generator.normal(size=120)).round(1)
    examples = [TextExample(str(at // 2), each) for at, each in enumerate(gold)]
    return gold, predicted, examples, [{"score": each} for each in predicted]


def test_the_metrics_are_scipys():
    gold, predicted, examples, predictions = with_ties()
    expected = [100 * spearmanr(gold, predicted)[0], 100 * pearsonr(gold, predicted)[0]]
    assert list(Regression().score(examples, predictions).values()) == pytest.approx(
        [*expected, mean_absolute_error(gold, predicted)]
    )
    constant = Regression().score(examples, [{"score": 0.1}] * 120)
    assert (constant["spearman"], constant["pearson"]) == (0, 0)


@pytest.mark.parametrize(("metric", "theirs"), [("spearman", spearmanr), ("pearson", pearsonr)])
def test_a_stored_score_is_resampled_as_if_the_examples_were_drawn_again(tmp_path, metric, theirs):
    gold, predicted, examples, predictions = with_ties()
    Regression().metric_stats(metric, examples, predictions).save(tmp_path / "stats.npz")
    draws = np.random.default_rng(1).multinomial(60, np.full(60, 1 / 60), size=5)
    repeats = [np.repeat(draw, 2) for draw in draws]  # each text has two examples
    expected = [100 * theirs(np.repeat(gold, each), np.repeat(predicted, each))[0] for each in repeats]
    assert MetricStats.load(tmp_path / "stats.npz").resampled_scores(draws) == pytest.approx(expected)


def test_the_analysis_puts_the_largest_error_first_and_shows_a_pull_to_the_mean():
    examples = [TextExample(str(each), float(each)) for each in (0, 1, 5, 10)]
    found = analyse(Regression(), examples, [{"score": each} for each in (3.0, 3.0, 5.0, 6.0)])
    assert [mistake["text"] for mistake in found["mistakes"]] == ["10", "0", "1"]
    assert [(band["to"], band["mean_prediction"], band["mae"]) for band in found["by_score"]] == [
        (1, 3, 2.5),
        (5, 5, 0),
        (10, 6, 4),
    ]


@pytest.mark.parametrize(
    ("header", "pattern"), [("", "{score}"), ("", '{{"score": {score}}}'), ("label,pred_score", "1,{score}")]
)
def test_predictions_may_be_bare_numbers_or_a_column(tmp_path, header, pattern):
    gold = write(tmp_path / "gold.csv", "text,score", "第{n}条评论,{score}")
    predictions = write(tmp_path / "p.txt", header, pattern, [each + 0.5 for each in SCORES])
    assert score(gold=gold, predictions=predictions) == pytest.approx({"spearman": 100, "pearson": 100, "mae": 0.5})
    with pytest.raises(UserError, match="should be a number"):
        score(gold=gold, predictions=write(tmp_path / "p.txt", "", '{{"score": "高{score}"}}'))


def test_tf_idf_learns_the_scores(tmp_path):
    task = task_from_files(toy.write_lines(tmp_path / "a.jsonl", toy.ratings(200)), None, None, Columns(), None)
    scores = [
        task.kind.score(task.splits["dev"], run_baseline(name, task, "dev")[0]) for name in ("majority", "tf-idf")
    ]
    assert scores[1]["pearson"] > 95 and scores[1]["mae"] < scores[0]["mae"] / 4
