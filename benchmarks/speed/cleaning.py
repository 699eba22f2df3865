"""What cleaning drops from good text, what it finds of planted faults, and how fast it runs on one core.

    python benchmarks/speed/cleaning.py CORPUS_FOLDER TASKS_FOLDER --out benchmarks/results/cleaning.json

CORPUS_FOLDER holds one `NAME.jsonl[.xz]` for each source, with a `text` field. TASKS_FOLDER is laid out as
$CHINESE_ELECTRA_DATA is.
"""

import argparse
import json
import random
import re
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from chinese_electra.common.machine import code_version, cpu_name
from chinese_electra.common.storage import write_json
from chinese_electra.corpus import dedup
from chinese_electra.corpus.cleaning import Cleaner, CleaningSettings, build_overlap_index, evaluation_sets
from chinese_electra.readers.opening import iter_lines
from chinese_electra.readers.records import Document, DropLog

DEFAULTS = CleaningSettings()
PLANTED = 2000
CHANGED_SHARE = 0.05
CHUNK_DOCUMENTS = 5000
WRONG_DECODINGS = [("utf-8", "cp1252"), ("gbk", "latin-1"), ("utf-8", "gbk"), ("gbk", "utf-8"), ("gbk", "big5")]
# Plain searches, which share nothing with the cleaner's rules. Prose that speaks of markup matches them too.
LEFTOVERS = {
    "HTML tags": r"</?(?:p|br|div|span|font|ref|img|td|tr)\b[^<>]*>",
    "HTML entities": r"&(?:nbsp|[lr]dquo|hellip|mdash|quot|#\d+);",
    "wikitext": r"-\{[^{}]*\}-|\[\[[^\[\]]*[\u4e00-\u9fff][^\[\]]*\]\]|（[，；、]+）",
    "editors' credits": r"(?m)^\W*责任编辑[:：]",
    "page links": r"(?m)^\W*(?:上一页|下一页|返回首页|相关链接|相关新闻)\W*$",
}
_SENTENCE = re.compile(r"[^。！？\n]+[。！？\n]*")


def read_source(path: Path) -> list[Document]:
    return [Document(json.loads(line)["text"], path.name, number) for number, line in iter_lines(path)]


def characters(documents: Sequence[Document]) -> int:
    return sum(len(document.text) for document in documents)


def find_duplicates(texts: Sequence[str]) -> dict[int, str]:
    starts = range(0, len(texts), CHUNK_DOCUMENTS)
    partitions = dedup.count_partitions(len(texts))
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for chunk, start in enumerate(starts):
            dedup.write_signatures(folder, chunk, texts[start : start + CHUNK_DOCUMENTS], DEFAULTS)
        for partition in range(partitions):
            dedup.find_candidates(folder, partition, partitions=partitions, chunks=len(starts))
        dedup.decide_duplicates(folder, DEFAULTS, partitions=partitions, chunks=len(starts))
        return {
            start + position: reason
            for chunk, start in enumerate(starts)
            for position, reason in dedup.read_duplicates(folder, chunk).items()
        }


def planted_recall(texts: Sequence[str], changed_share: float, sentences: range, count: int) -> dict[str, float]:
    """Copy texts, swapping a share of their sentences (at least one) for other texts', and count the copies found."""
    rng = random.Random(0)
    split = [_SENTENCE.findall(text) for text in texts]
    pool = [sentence for parts in split for sentence in parts]
    eligible = [parts for parts in split if len(parts) in sentences]
    copies = []
    for parts in rng.sample(eligible, min(count, len(eligible))):
        changed = set(rng.sample(range(len(parts)), max(round(changed_share * len(parts)), 1)))
        copies.append("".join(rng.choice(pool) if at in changed else part for at, part in enumerate(parts)))
    found = sum(position >= len(texts) for position in find_duplicates([*texts, *copies]))
    return {"planted": len(copies), "found_percent": round(100 * found / len(copies), 2)}


def losses(sources: dict[str, list[Document]], index: Path) -> dict[str, dict[str, float]]:
    """The percentage of each source's characters that each part of cleaning takes."""
    plain, with_benchmarks = Cleaner(DEFAULTS), Cleaner(DEFAULTS, index)
    kept = {name: plain.clean(documents, DropLog()) for name, documents in sources.items()}
    everything = [(name, document.text) for name, documents in kept.items() for document in documents]
    duplicated: Counter[str] = Counter()
    for position in find_duplicates([text for _, text in everything]):
        duplicated[everything[position][0]] += len(everything[position][1])
    table = {}
    for name, documents in sources.items():
        whole, left = characters(documents), characters(kept[name])
        overlap = left - characters(with_benchmarks.clean(documents, DropLog()))
        lost = {"repairs_and_filters": whole - left, "duplicates": duplicated[name], "benchmark_overlap": overlap}
        table[name] = {part: round(100 * count / whole, 3) for part, count in lost.items()}
    return table


def accounts(documents: list[Document], index: Path) -> dict[str, Any]:
    """Where every character goes, and how much markup and boilerplate there is before and after."""
    drops, trims = DropLog(), DropLog()
    kept = Cleaner(DEFAULTS, index).clean(documents, drops, trims)
    counted = drops.characters.total() + trims.characters.total()
    before, after = ("\n".join(document.text for document in each) for each in (documents, kept))
    return {
        "characters_removed": {
            "in dropped documents": dict(drops.characters.most_common()),
            "cut from kept documents": dict(trims.characters.most_common()),
            "uncounted": characters(documents) - characters(kept) - counted,
        },
        "matches_before_and_after": {
            name: [len(re.findall(pattern, text)) for text in (before, after)] for name, pattern in LEFTOVERS.items()
        },
    }


def short_texts_left(tasks: Path, index: Path) -> dict[str, float]:
    """Plant each sentence of AFQMC's dev split, most of which are short, and see how many survive cleaning."""
    rows = [json.loads(line) for _, line in iter_lines(next((tasks / "afqmc").glob("dev.json*"))) if line]
    sentences = sorted({row[key] for row in rows for key in ("sentence1", "sentence2")})
    cleaner, table = Cleaner(DEFAULTS, index), dict[str, float](sentences=len(sentences))
    for place, pattern in {
        "as a document": "{}",
        "as a sentence of a paragraph": "今天早上客服接到一个电话。{}。这件事到了下午才解决。",
        "inside a longer sentence": "今天早上有一位顾客问{}这件事到了下午才解决。",
    }.items():
        planted = [Document(pattern.format(sentence), "", number) for number, sentence in enumerate(sentences)]
        left = sum(sentences[each.line] in each.text for each in cleaner.clean(planted, DropLog()))
        table[place] = round(100 * left / len(sentences), 2)
    return table


def mojibake_recall(texts: Sequence[str]) -> dict[str, float]:
    """The percentage of texts, decoded wrongly, that are dropped."""
    cleaner, table = Cleaner(DEFAULTS), {}
    sample = random.Random(0).sample([text for text in texts if len(text) >= 100], PLANTED)
    for written, read in WRONG_DECODINGS:
        garbled = [Document(text.encode(written, "ignore").decode(read, "replace"), "", 1) for text in sample]
        table[f"{written} read as {read}"] = round(100 - 100 * len(cleaner.clean(garbled, DropLog())) / len(sample), 2)
    return table


def cpu_seconds(work: Callable[[], object]) -> float:
    start = time.process_time()
    work()
    return time.process_time() - start


def speeds(documents: list[Document], index: Path) -> dict[str, float]:
    """MB of UTF-8 text per CPU-second, set-up included."""
    texts = [document.text for document in documents]
    megabytes = sum(len(text.encode()) for text in texts) / 1e6
    every_option = CleaningSettings(normalize_width=True, script="simplified", mask_personal_data=True)
    jobs: dict[str, Callable[[], object]] = {
        "cleaning": lambda: Cleaner(DEFAULTS).clean(documents, DropLog()),
        "cleaning with benchmark overlap": lambda: Cleaner(DEFAULTS, index).clean(documents, DropLog()),
        "cleaning with width, script and masking": lambda: Cleaner(every_option).clean(documents, DropLog()),
        "de-duplication": lambda: find_duplicates(texts),
    }
    return {name: round(megabytes / cpu_seconds(job), 1) for name, job in jobs.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("tasks", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    arguments = parser.parse_args()

    sources = {path.name.split(".")[0]: read_source(path) for path in sorted(arguments.corpus.glob("*.jsonl*"))}
    documents = [document for source in sources.values() for document in source]
    texts = [document.text for document in documents]
    result: dict[str, Any] = {"cpu": cpu_name(), "code": code_version(), "characters": characters(documents)}
    with tempfile.TemporaryDirectory() as name:
        index = Path(name, "index")
        sets = evaluation_sets(
            CleaningSettings(remove_benchmark_overlap="built-in", benchmarks=(str(arguments.tasks),))
        )
        seconds = cpu_seconds(lambda: build_overlap_index(sets, index))
        result["index"] = {"sets": len(sets), "cpu_seconds": round(seconds, 1), "mb": index.stat().st_size // 10**6}
        result["mb_per_cpu_second"] = speeds(documents, index)
        result["percent_of_characters_lost"] = losses(sources, index)
        result |= accounts(documents, index)
        result["percent_of_afqmc_dev_left"] = short_texts_left(arguments.tasks, index)
    long = range(20, 10**6)
    result["planted_copies"] = {
        "5% of 20 or more sentences changed": planted_recall(texts, CHANGED_SHARE, long, PLANTED),
        "1 of 10 to 19 sentences changed": planted_recall(texts, 0, range(10, 20), PLANTED),
        "1 of 5 to 9 sentences changed": planted_recall(texts, 0, range(5, 10), PLANTED),
        "50% of 20 or more sentences changed": planted_recall(texts, 0.5, long, PLANTED),
    }
    result["percent_of_mojibake_dropped"] = mojibake_recall(texts)
    write_json(arguments.out, result)
    print(json.dumps(result, indent=2))


if __name__ == "__main__":
    main()
