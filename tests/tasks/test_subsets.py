import pytest
from hypothesis import given
from hypothesis import strategies as st

from chinese_electra import UserError
from chinese_electra.tasks.catalog import Task
from chinese_electra.tasks.evaluation import assess, has_collapsed
from chinese_electra.tasks.kinds.classification import TextExample
from chinese_electra.tasks.kinds.mrc import Question
from chinese_electra.tasks.subsets import with_short_passages, with_split, without_leaks
from chinese_electra.tasks.task_file import TaskSpec


def task(kind, report="dev", **splits):
    return Task("toy", TaskSpec(kind=kind, files=dict.fromkeys(splits, "unread"), report=report), splits)


def texts(name, count):
    return [TextExample(f"{name}{index}", "ab"[index % 2]) for index in range(count)]


def test_the_tuning_split_is_never_the_reported_one():
    train, dev, test = texts("甲", 40), texts("乙", 4), texts("丙", 4)
    carved, split = with_split(task("classification", train=train, dev=dev), "tune")
    assert (split, len(carved.splits["tune"]), list(carved.splits)) == ("tune", 4, ["train", "tune"])
    assert sorted([*carved.splits["train"], *carved.splits["tune"]], key=train.index) == train
    whole, _ = with_split(task("classification", "test", train=train, dev=dev, test=test), "tune")
    assert whole.splits == {"train": train, "tune": dev}


def test_leaks_are_dropped_whatever_their_punctuation_case_or_width():
    dev = [TextExample("很好，ＯＫ！", "a"), TextExample("很好ok啊", "a")]
    assert without_leaks(task("classification", train=[TextExample("很好 ok", "b")], dev=dev)).splits["dev"] == dev[1:]
    with pytest.raises(UserError, match="every example of dev is also in train"):
        without_leaks(task("classification", train=dev, dev=dev))


def test_the_score_without_leaked_rows_is_given_only_where_there_are_some():
    train, dev = texts("甲", 2), [*texts("甲", 2), *texts("乙", 2)]
    guesses = [{"label": label} for label in "abaa"]
    found = assess(task("classification", train=train, dev=dev), "dev", guesses)
    assert (found["metrics"]["accuracy"], found["rows_in_train"]) == (75, 2)
    assert (found["unseen"]["rows"], found["unseen"]["metrics"]["accuracy"]) == (2, 50)
    assert assess(task("classification", train=texts("丙", 2), dev=dev), "dev", guesses)["unseen"] is None


def test_a_few_lucky_rows_or_a_lucky_constant_do_not_hide_a_collapse():
    varied, constant = [{"label": "a"}, {"label": "b"}], [{"label": "b"}] * 2
    assert [has_collapsed(score, 50, varied) for score in (40, 50.5, 55)] == [True, True, False]
    assert has_collapsed(57, 43, constant)
    assert [has_collapsed(score, 0, [{"entities": []}]) for score in (1, 20)] == [True, False]


prose = st.text("天地人。，！", max_size=60)


@given(prose, st.text("答案。", min_size=1, max_size=8), prose, st.integers(16, 40))
def test_a_cut_passage_keeps_its_answer(before, answer, after, limit):
    whole = Question("q", "问", before + answer + after, (answer,), (len(before), len(before) + len(answer)))
    (cut,) = with_short_passages(task("mrc", train=[whole], dev=[whole]), limit).splits["dev"]
    assert cut.passage[slice(*cut.span)] == answer
    assert cut.passage in whole.passage and len(cut.passage) == min(limit, len(whole.passage))


def test_an_answer_may_lie_anywhere_in_a_cut_passage():
    questions = [Question(str(at), f"问{at}", "天" * 99 + "答" + "地" * 99, ("答",), (99, 100)) for at in range(300)]
    cut = with_short_passages(task("mrc", train=questions, dev=questions), 20).splits["dev"]
    assert {question.span[0] for question in cut} == set(range(20))
