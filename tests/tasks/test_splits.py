import random

from chinese_electra.readers.columns import Columns
from chinese_electra.tasks.kinds.classification import Classification, TextExample
from chinese_electra.tasks.own_files import task_from_files
from chinese_electra.tasks.subsets import with_split
from chinese_electra.tasks.task_data import hold_out


def examples(count):
    draw = random.Random(0)
    return [
        TextExample("".join(draw.choices("山水风云花鸟鱼虫", k=10)) + "ok", draw.choice("甲乙")) for _ in range(count)
    ]


def test_near_copies_stay_on_one_side_and_dev_is_still_a_tenth():
    originals = examples(200)
    spellings = (str, "{}。".format, " {}！".format, lambda text: text.replace("ok", "ＯＫ"))
    copies = [TextExample(spell(each.text), each.label) for each in originals for spell in spellings]
    train, dev = hold_out(Classification(), copies, "toy")
    assert {each.text.strip()[:10] for each in train}.isdisjoint(each.text.strip()[:10] for each in dev)
    assert (len(train), len(dev)) == (720, 80)


def test_a_file_without_near_copies_is_split_as_before():
    assert hold_out(Classification(), examples(200), "toy") == hold_out(
        Classification(), examples(200), "toy", near_copies=False
    )


def test_a_pair_and_its_reverse_stay_on_one_side():
    texts = examples(200)
    pairs = [
        TextExample(first.text, first.label, second.text) for first, second in zip(texts[::2], texts[1::2], strict=True)
    ]
    train, dev = hold_out(
        Classification(), pairs + [TextExample(each.pair, each.label, each.text) for each in pairs], "toy"
    )
    assert {each.text for each in train}.isdisjoint(each.pair for each in dev)
    assert (len(train), len(dev)) == (180, 20)


def test_a_files_split_to_tune_on_holds_no_near_copy_of_train(tmp_path):
    rows = [f"{each.text}{end},{each.label}" for each in examples(100) for end in ("", "。", "！")]
    (tmp_path / "a.csv").write_text("\n".join(["text,label", *rows]), encoding="utf-8")
    splits = with_split(task_from_files(tmp_path / "a.csv", None, None, Columns(), None), "tune")[0].splits
    assert {each.text[:10] for each in splits["train"]}.isdisjoint(each.text[:10] for each in splits["tune"])
