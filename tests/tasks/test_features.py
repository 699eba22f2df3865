from itertools import islice, product

import numpy as np
import pytest
import transformers
from hypothesis import given
from hypothesis import strategies as st

from chinese_electra.finetuning.batches import training_batches
from chinese_electra.readers.spans import likeliest_well_formed
from chinese_electra.tasks.catalog import load_task
from chinese_electra.tasks.features import FeatureEncoder, split_into_windows
from chinese_electra.tasks.kinds.classification import Classification, TextExample
from chinese_electra.tasks.kinds.mrc import Mrc, Question
from chinese_electra.tasks.kinds.ner import Ner, TaggedText
from chinese_electra.tasks.settings import FinetuneSettings
from tests.tasks.toy import TOKENS

TOKENIZER = transformers.BertTokenizer(vocab={token: index for index, token in enumerate(TOKENS)})
MAKER = FeatureEncoder(TOKENIZER)
SETTINGS = FinetuneSettings(max_length=16, window_overlap=0.5)
# Unknown, astral, invisible and many-token pieces all shift tokens against characters.
GAPS = st.lists(st.sampled_from(["的", " ", "😀，", "\u200b", "İx。", "[MASK]", "\n", "𠮷"]), max_size=12).map("".join)
MENTIONS = st.sampled_from(["张三", "北 京", "李Ab1四", "𠮷"])


@given(st.integers(0, 300), st.integers(1, 40), st.floats(0, 0.95))
def test_windows_fit_and_own_each_token_once(length, room, overlap):
    found = split_into_windows(length, room, overlap)
    tokens = [range(length)[window.tokens] for window in found]
    assert max(map(len, tokens)) <= room
    assert [seen[at] for seen, window in zip(tokens, found, strict=True) for at in window.owned] == list(range(length))


@given(st.lists(st.tuples(GAPS, MENTIONS, st.sampled_from("XY")), min_size=1, max_size=5))
def test_entities_survive_tokens_and_windows(parts):
    text, entities = "", []
    for gap, mention, kind in parts:
        entities.append((len(text + gap), len(text + gap + mention), kind))
        text += gap + mention
    example = TaggedText(text, tuple(entities))
    labels = Ner().labels([example])
    rows, _ = Ner().training_features([example], MAKER, labels, SETTINGS)
    perfect = [(row, np.eye(len(labels))[np.maximum(row.targets, 0)]) for row in rows]
    found = Ner().decode(example, perfect, labels, SETTINGS)["entities"]
    assert [(entity["start"], entity["end"], entity["type"]) for entity in found] == entities
    assert max(len(row.ids) for row in rows) <= SETTINGS.max_length


@given(GAPS, MENTIONS, GAPS)
def test_an_answer_survives_tokens_and_windows(before, answer, after):
    example = Question("q", "谁", before + answer + after, (answer,), (len(before), len(before + answer)))
    rows, _ = Mrc().training_features([example], MAKER, [], SETTINGS)
    found = Mrc().decode(example, [(row, np.eye(len(row.ids))[row.targets]) for row in rows], [], SETTINGS)
    assert (found["answer"], found["start"]) == (answer, len(before))


@pytest.mark.parametrize(("first", "second"), [(3, None), (30, None), (3, 4), (30, 4), (4, 30), (31, 30)])
def test_rows_are_the_stock_tokenizers(first, second):
    example = TextExample("好" * first, pair=second and "差" * second)
    ((row,),) = Classification().encode([example], MAKER, SETTINGS)
    stock = TOKENIZER(example.text, example.pair, truncation=True, max_length=16)
    assert (row.ids, row.type_ids) == (stock["input_ids"], stock["token_type_ids"])


def test_a_literal_mask_is_text():
    (tokens,) = MAKER.tokenize(["[MASK]"])
    assert [TOKENS[token] for token in tokens.ids] == ["[", "m", "##a", "##s", "##k", "]"]


@pytest.mark.parametrize("seed", range(10))
def test_viterbi_finds_the_best_of_all_well_formed_sequences(seed):
    scores = np.random.default_rng(seed).normal(size=(4, 5))

    def is_well_formed(path):
        return all(tag in (0, 1, 3) or before in (tag - 1, tag) for before, tag in zip((0, *path), path, strict=False))

    best = max(filter(is_well_formed, product(range(5), repeat=4)), key=lambda path: scores[range(4), path].sum())
    assert likeliest_well_formed(scores) == list(best)


def test_batches_hold_each_row_once_an_epoch_with_little_padding():
    lengths = np.random.default_rng(0).integers(5, 200, 1000).tolist()
    batches = list(islice(training_batches(lengths, 16, seed=0), 126))
    first, second = batches[:63], batches[63:]
    for epoch in (first, second):
        assert sorted(index for batch in epoch for index in batch) == list(range(1000))
    assert sorted(first) != sorted(second)
    assert sum(len(batch) * max(lengths[index] for index in batch) for batch in first) < 1.05 * sum(lengths)


@pytest.fixture
def cmrc(shared_data, monkeypatch):
    monkeypatch.setenv("CHINESE_ELECTRA_DATA", str(shared_data / "tasks"))
    return load_task("cmrc2018").sliced({"train": 300, "dev": 300}).splits


@pytest.mark.parametrize("max_length", [128, 512])
def test_perfect_probabilities_give_back_cmrcs_answers(cmrc, max_length):
    characters = sorted({character for example in cmrc["dev"] for character in example.passage.lower()})
    tokens = dict.fromkeys([*TOKENS, *characters])
    feature_encoder = FeatureEncoder(
        transformers.BertTokenizer(vocab={token: index for index, token in enumerate(tokens)})
    )
    settings = FinetuneSettings(max_length=max_length, window_overlap=0.5)
    found = []
    for example in cmrc["dev"]:
        rows, _ = Mrc().training_features([example], feature_encoder, [], settings)
        found.append(Mrc().decode(example, [(row, np.eye(len(row.ids))[row.targets]) for row in rows], [], settings))
    assert Mrc().score(cmrc["dev"], found)["em"] >= 98  # a few answers are longer than a span or a window allows


def test_a_span_drawn_at_random_does_not_beat_the_majority_guess(cmrc):
    generator = np.random.default_rng(0)
    starts = [generator.integers(len(example.passage) - 32) for example in cmrc["dev"]]
    blind = [
        {"answer": example.passage[start : start + 32]} for example, start in zip(cmrc["dev"], starts, strict=True)
    ]
    guess = Mrc().majority(cmrc["train"], cmrc["dev"])
    assert Mrc().score(cmrc["dev"], blind)["f1"] < Mrc().score(cmrc["dev"], guess)["f1"]


@pytest.mark.parametrize("pieces", [["的", "abc", "12", " ", "😀"], ["好", "abc1", "，"], ["好", "a1b2c3"]])
def test_a_text_that_is_tokenized_in_pieces_gets_the_stock_tokenizers_tokens(pieces):
    text = "".join(np.random.default_rng(0).choice(pieces, 30_000))
    (ours,) = MAKER.tokenize([text])
    stock = TOKENIZER(text, add_special_tokens=False, return_offsets_mapping=True)
    assert (ours.ids, list(ours.offsets)) == (stock["input_ids"], stock["offset_mapping"])
    assert (ours.offsets[-1], list(ours.offsets[5:-7])) == (stock["offset_mapping"][-1], stock["offset_mapping"][5:-7])
