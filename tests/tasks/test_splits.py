import random

from chinese_electra.tasks.kinds.classification import Classification, Text
from chinese_electra.tasks.splits import hold_out


def examples(count):
    draw = random.Random(0)
    return [Text("".join(draw.choices("山水风云花鸟鱼虫", k=10)) + "ok", draw.choice("甲乙")) for _ in range(count)]


def test_near_copies_stay_on_one_side_and_dev_is_still_a_tenth():
    originals = examples(200)
    spellings = (str, "{}。".format, " {}！".format, lambda text: text.replace("ok", "ＯＫ"))
    copies = [Text(spell(each.text), each.label) for each in originals for spell in spellings]
    train, dev = hold_out(Classification(), copies, "toy")
    assert {each.text.strip()[:10] for each in train}.isdisjoint(each.text.strip()[:10] for each in dev)
    assert (len(train), len(dev)) == (720, 80)


def test_a_file_without_near_copies_is_split_as_before():
    assert hold_out(Classification(), examples(200), "toy") == hold_out(
        Classification(), examples(200), "toy", near_copies=False
    )
