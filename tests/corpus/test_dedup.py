import json
import lzma
import random
import re
from itertools import pairwise

import numpy as np
import pytest

from chinese_electra.common.errors import UserError
from chinese_electra.corpus import dedup
from chinese_electra.corpus.cleaning import CleaningSettings
from chinese_electra.corpus.cleaning.batch import TextBatch


def han_text(length, seed):
    rng = random.Random(seed)
    return "".join(chr(rng.randrange(0x4E00, 0x5E00)) for _ in range(length))


def duplicates(folder, texts, cuts=(), partitions=1, **settings):
    settings = CleaningSettings(**settings)
    spans = list(pairwise([0, *cuts, len(texts)]))
    for chunk, (start, stop) in enumerate(spans):
        dedup.write_signatures(folder, chunk, iter(texts[start:stop]), settings)
    for partition in range(partitions):
        dedup.find_candidates(folder, partition, partitions=partitions, chunks=len(spans))
    dedup.decide_duplicates(folder, settings, partitions=partitions, chunks=len(spans))
    return {
        start + position: reason
        for chunk, (start, _) in enumerate(spans)
        for position, reason in dedup.read_duplicates(folder, chunk).items()
    }


ARTICLE = han_text(600, 0) + "ABC123"
TEXTS = [
    ARTICLE,
    "好吃",
    ARTICLE[:300] + han_text(300, 1),
    ARTICLE,
    "好吃",
    "好吃！",
    ARTICLE[:280] + han_text(20, 2) + ARTICLE[300:],
    "，\n".join(ARTICLE[:600]) + "ａｂｃ１２３",
    "",
]
EXACT = {3: "exact_duplicate", 4: "exact_duplicate"}


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, EXACT | {6: "near_duplicate", 7: "near_duplicate"}),
        ({"near_duplicate_similarity": 1}, EXACT | {7: "near_duplicate"}),
        ({"deduplicate": "exact"}, EXACT),
        ({"deduplicate": "none"}, {}),
    ],
)
def test_the_first_copy_is_kept(tmp_path, settings, expected):
    assert duplicates(tmp_path, TEXTS, [2, 2, 5], partitions=3, **settings) == expected


def test_nothing_to_compare(tmp_path):
    assert duplicates(tmp_path, []) == {}


def test_the_result_depends_on_neither_cuts_nor_partitions_nor_rounds(tmp_path, monkeypatch):
    rng = random.Random(0)
    texts = [han_text(rng.randrange(1, 400), seed) for seed in range(100)]
    for seed in range(100, 700):
        text = rng.choice(texts)
        start, length = rng.randrange(len(text)), rng.choice([0, 5, 20, 40, 80])
        texts.append(text[:start] + han_text(length, seed) + text[start + length :])
    whole = duplicates(tmp_path / "whole", texts)
    assert {at for at, reason in whole.items() if reason == "exact_duplicate"} == {
        at for at, text in enumerate(texts) if text in texts[:at]
    }
    assert list(whole.values()).count("near_duplicate") > 100

    monkeypatch.setattr(dedup, "KEYS_PER_ROUND", 200)
    monkeypatch.setattr(dedup, "PAIRS_PER_ROUND", 300)
    for partitions in (1, 7):
        cuts = sorted(rng.choices(range(len(texts)), k=20))
        assert duplicates(tmp_path / str(partitions), texts, cuts, partitions) == whole


def test_pages_that_share_only_a_template_are_kept(tmp_path):
    """Among this many, hundreds share a band by chance."""
    texts = [han_text(200, 0) + han_text(150, seed) for seed in range(1, 1500)]
    assert duplicates(tmp_path, texts) == {}


@pytest.mark.parametrize("length", [60, 300, 3000])
@pytest.mark.parametrize("shared", [0.3, 0.9])
def test_estimates_agree_with_the_true_jaccard_similarity(length, shared):
    errors = []
    for seed in range(40):
        first = han_text(length, seed)
        second = first[: int(shared * length)] + han_text(length - int(shared * length), -seed - 100)
        ours, theirs = ({text[at : at + 5] for at in range(len(text) - 4)} for text in (first, second))
        sketches = dedup.make_sketches(dedup.minhashes(TextBatch([first, "短", second]))[1])
        errors.append(dedup.estimate_similarity(sketches[:1], sketches[1:]) - len(ours & theirs) / len(ours | theirs))
    assert abs(np.mean(errors)) < 0.02
    assert np.std(errors) < 0.06


def test_a_missing_or_cut_file_is_never_read_as_empty(tmp_path):
    duplicates(tmp_path, TEXTS)
    with pytest.raises(UserError, match="is missing"):
        dedup.find_candidates(tmp_path, 0, partitions=1, chunks=2)
    (path,) = (tmp_path / "signatures").iterdir()
    for content in (path.read_bytes()[:-1], path.read_bytes()[100:], b""):
        path.write_bytes(content)
        with pytest.raises(UserError, match="is damaged"):
            dedup.find_candidates(tmp_path, 0, partitions=1, chunks=1)
    assert not list(tmp_path.rglob("*.partial"))


def test_planted_copies_of_real_text_are_found(tmp_path, shared_data):
    originals = []
    for source in ["wikipedia_zh", "news_xinwenlianbo", "laws_taiwan", "tech_articles_lctt"]:
        with lzma.open(shared_data / "corpus" / f"{source}.jsonl.xz") as file:
            originals += [json.loads(line)["text"] for line in file.readlines(1_500_000)]
    split = [re.findall(r"[^。！？\n]+[。！？\n]*", text) for text in originals]
    pool = [sentence for sentences in split for sentence in sentences]
    rng, copies = random.Random(1), []
    for sentences in split:
        if len(sentences) >= 20:
            changed = rng.sample(range(len(sentences)), round(0.05 * len(sentences)))
            copies.append("".join(rng.choice(pool) if at in changed else one for at, one in enumerate(sentences)))
    found = duplicates(tmp_path, originals + copies, [len(originals)], partitions=2)
    assert len(copies) > 300
    assert sum(at >= len(originals) for at in found) >= 0.95 * len(copies)
    assert sum(at < len(originals) for at in found) <= 0.02 * len(originals)
