import json
import random
import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from nltk import word_tokenize
from seqeval.metrics import f1_score
from seqeval.scheme import IOB2, IOBES
from sklearn import metrics

from chinese_electra import UserError, score
from chinese_electra.tasks import cmrc_metric as cmrc
from chinese_electra.tasks.catalog import load_task
from chinese_electra.tasks.kinds.classification import Classification, TextExample
from chinese_electra.tasks.kinds.ner import Ner, TaggedText, entity_prediction
from chinese_electra.tasks.metrics import MetricStats
from tests.tasks.toy import write_lines

# The output of the official script.
CMRC_VECTORS = [
    ("《红楼梦》。", ["红楼梦"], 100, 100),
    ("北京大学", ["北京师范大学"], 0, 40),
    ("长江和黄河", ["黄河", "长江与黄河"], 0, 57.143),
    ("IPHONE手机", ["iPhone手机"], 100, 100),
    ("1964年", ["1963年"], 0, 50),
    ("New York市", ["NewYork市"], 0, 40),
    ("COVID-19疫情", ["covid19疫情"], 100, 100),
    ("约3.5%(估计)", ["3.5%"], 0, 44.444),
    ("‘你好’……", ["你好"], 0, 66.667),
    ("２００８年", ["2008年"], 0, 50),
    ("。", ["！"], 100, 0),
]


def squad(path, references):
    qas = [{"id": name, "question": "？", "answers": [{"text": text} for text in texts]} for name, texts in references]
    path.write_text(json.dumps({"data": [{"paragraphs": [{"context": "", "qas": qas}]}]}, indent=1))
    return path


@pytest.mark.parametrize(("prediction", "references", "em", "f1"), CMRC_VECTORS)
def test_cmrc_vectors(tmp_path, prediction, references, em, f1):
    gold, answers = (
        squad(tmp_path / "g.json", [("a", references)]),
        write_lines(tmp_path / "p.json", [{"a": prediction}]),
    )
    assert score(kind="mrc", gold=gold, predictions=answers) == pytest.approx({"em": em, "f1": f1}, abs=5e-4)


def test_an_unanswered_question_scores_zero_and_unknown_ids_are_ignored(tmp_path):
    gold = squad(tmp_path / "g.json", [("a", ["上海"]), ("b", ["。"]), ("c", [147.0]), ("d", ["京"])])
    answers = write_lines(tmp_path / "p.json", [{"a": "上海", "c": "147.0", "z": "京"}])
    assert score(gold=gold, predictions=answers) == {"em": 50, "f1": 50}


def official_tokens(cleaned):
    runs = re.findall("[\u4e00-\u9fa5]|[^\u4e00-\u9fa5]+", cleaned)
    return [token for run in runs for token in word_tokenize(run, preserve_line=True)]


@settings(max_examples=600)
@given(st.lists(st.sampled_from([*"中a1s.,'\"‘«»…—;%?!()[> \n", "cannot", "n't", "'ll", "wanna", "'tis"]), max_size=9))
def test_cmrc_segments_as_nltk_does(pieces):
    cleaned = cmrc.clean("".join(pieces))
    assert cmrc.segment(cleaned) == official_tokens(cleaned)


def test_cmrc_dev_references_agree_as_under_the_official_script(shared_data, monkeypatch):
    monkeypatch.setenv("CHINESE_ELECTRA_DATA", str(shared_data / "tasks"))
    task = load_task("cmrc2018")
    dev = task.splits["dev"]
    assert (len(dev), sum(example.repaired for example in task.splits["train"])) == (3219, 21)
    agreement = 100 * sum(cmrc.f1(example.answers[0], example.answers[2:]) for example in dev) / len(dev)
    assert agreement == pytest.approx(93.44, abs=0.005)


def tag_pairs(roles):
    tag = st.sampled_from(["O", *(f"{role}-{kind}" for role in roles for kind in "XY")])
    return st.lists(st.lists(st.tuples(tag, tag), min_size=1, max_size=8), min_size=1, max_size=3)


@pytest.mark.parametrize(("roles", "scheme"), [("BI", None), ("BIES", None), ("BI", IOB2), ("BIES", IOBES)])
@given(data=st.data())
def test_entity_f1_is_seqevals(tmp_path_factory, roles, scheme, data):
    sentences = [[("S-X", "S-X") if "S" in roles else ("B-X", "B-X")], *data.draw(tag_pairs(roles))]
    sides = [[[pair[side] for pair in sentence] for sentence in sentences] for side in (0, 1)]
    paths = [tmp_path_factory.getbasetemp() / name for name in ("gold.conll", "guess.conll")]
    for path, side in zip(paths, sides, strict=True):
        text = "\n".join("".join(f"字 {tag}\n" for tag in sentence) for sentence in side)
        path.write_text(text.replace("I-", "M-") if "S" in roles else text, encoding="utf-8")
    expected = f1_score(*sides, mode="strict" if scheme else None, scheme=scheme)
    assert score(gold=paths[0], predictions=paths[1], strict=bool(scheme))["f1"] == pytest.approx(100 * expected)


@given(st.lists(st.tuples(st.sampled_from("abc"), st.sampled_from("bcd")), min_size=1, max_size=20))
def test_classification_metrics_are_scikit_learns(pairs):
    gold, guesses = zip(*pairs, strict=True)
    found = Classification().score([TextExample("", label) for label in gold], [{"label": label} for label in guesses])
    assert found["accuracy"] == pytest.approx(100 * metrics.accuracy_score(gold, guesses))
    assert found["macro_f1"] == pytest.approx(100 * metrics.f1_score(gold, guesses, average="macro"))


@pytest.mark.parametrize(
    ("predictions", "message"),
    [
        ([{"label": "a"}], "1 predictions and the gold file 2"),
        ([{"text": "乙", "label": "b"}, {"text": "甲", "label": "a"}], "line 1: the gold file has another text"),
        ([{"label": 0}, {"label": 1}], "no prediction is one of the gold labels"),
    ],
)
def test_predictions_for_another_file_are_refused(tmp_path, predictions, message):
    gold = write_lines(tmp_path / "g.jsonl", [{"text": "甲", "label": "a"}, {"text": "乙", "label": "b"}])
    with pytest.raises(UserError, match=message):
        score(gold=gold, predictions=write_lines(tmp_path / "p.jsonl", predictions))


def test_unlabelled_rows_are_left_out_and_an_unlabelled_file_is_refused(tmp_path):
    rows = [{"sentence1": "甲", "sentence2": "乙", "label": label} for label in ("entailment", "-", "neutral")]
    guesses = write_lines(tmp_path / "p.jsonl", [{"label": "neutral"}] * 3)
    assert score(gold=write_lines(tmp_path / "g.jsonl", rows), predictions=guesses)["accuracy"] == 50
    with pytest.raises(UserError, match="has no labels"):
        score(gold=write_lines(tmp_path / "g.jsonl", [{"text": "甲", "label": None}] * 3), predictions=guesses)


@pytest.mark.parametrize("name", ["pred_label", "y_pred", "预测结果"])
@pytest.mark.parametrize(
    ("gold", "guesses", "metric"),
    [
        ([{"text": "好", "label": "1"}, {"text": "差", "label": "0"}], ["1", "1"], "accuracy"),
        ([{"text": "张三", "entities": [[0, 2, "PER"]]}] * 2, [[[0, 2, "PER"]], [[0, 1, "PER"]]], "f1"),
        ([{"id": key, "context": "张三", "question": key, "answer": "张三"} for key in "谁何"], ["张三", "三"], "em"),
    ],
)
def test_gold_kept_beside_the_predictions_is_not_scored_as_them(tmp_path, name, gold, guesses, metric):
    rows = [row | {name: guess, "pred_score": 0.9} for row, guess in zip(gold, guesses, strict=True)]
    gold_file = write_lines(tmp_path / "g.jsonl", gold)
    assert score(gold=gold_file, predictions=write_lines(tmp_path / "p.jsonl", rows))[metric] == 50
    twice = write_lines(tmp_path / "twice.jsonl", [row | {"prediction": row[name]} for row in rows])
    with pytest.raises(UserError, match="Keep only one"):
        score(gold=gold_file, predictions=twice)


def test_pairs_that_share_a_premise_must_keep_their_order(tmp_path):
    rows = [{"text": "他来了", "text_pair": pair, "label": label} for pair, label in (("他在", "对"), ("他没来", "错"))]
    gold = write_lines(tmp_path / "g.jsonl", rows)
    assert score(gold=gold, predictions=gold)["accuracy"] == 100
    with pytest.raises(UserError, match="Keep the same order"):
        score(gold=gold, predictions=write_lines(tmp_path / "p.jsonl", rows[::-1]))


def test_cluener_scores_sets_of_mentions_by_type_and_takes_their_mean():
    generator, text, types = random.Random(0), "甲乙甲乙丙", ["book", "game", "name"]
    spans = [(start, start + size, kind) for start in range(4) for size in (1, 2) for kind in types]
    gold, guesses = ([generator.sample(spans, generator.randint(0, 6)) for _ in range(40)] for _ in range(2))
    mentions = sorted({text[start:end] for start, end, _ in spans})

    def present(side, kind):
        found = [{text[start:end] for start, end, each in row if each == kind} for row in side]
        return [mention in row for row in found for mention in mentions]

    expected = 100 * np.mean([metrics.f1_score(present(gold, kind), present(guesses, kind)) for kind in types])
    found = Ner().score(
        [TaggedText(text, tuple(row)) for row in gold], [entity_prediction(text, row) for row in guesses]
    )
    assert found["mention_macro_f1"] == pytest.approx(expected) != found["f1"]


@pytest.mark.parametrize("metric", ["accuracy", "macro_f1"])
def test_stored_marks_give_the_score_of_any_resampling(tmp_path, metric):
    generator = np.random.default_rng(0)
    examples = [TextExample(str(at % 20), label) for at, label in enumerate(generator.choice(list("aaabc"), 30))]
    predictions = [{"label": label} for label in generator.choice(list("abbd"), 30)]
    Classification().metric_stats(metric, examples, predictions).save(tmp_path / "marks")
    weights = generator.integers(3, size=(5, 20))
    drawn = [[at for at in range(30) for _ in range(counts[at % 20])] for counts in weights]
    expected = [
        Classification().score([examples[at] for at in each], [predictions[at] for at in each]) for each in drawn
    ]
    assert MetricStats.load(tmp_path / "marks").resampled_scores(weights) == pytest.approx(
        [row[metric] for row in expected]
    )
