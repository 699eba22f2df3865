"""Compare our token ids with the stock fast tokenizer's on every document of a corpus, and time both.

python benchmarks/speed/token_parity.py CORPUS_FOLDER [--out RESULT.json]
"""

import argparse
import json
import lzma
import os
import time
from collections import Counter
from itertools import islice
from pathlib import Path

from transformers import AutoTokenizer

from chinese_electra.common.machine import code_version, cpu_name
from chinese_electra.common.storage import write_json
from chinese_electra.corpus.stages.tokenizing import DocumentEncoder
from chinese_electra.text.segmenters import SegmenterSettings, load_segmenter
from chinese_electra.text.vocabulary_sources import load_vocabulary

VOCABULARY = "google-bert/bert-base-chinese"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="JSON Lines files, plain or .xz, with a `text` key")
    parser.add_argument("--out", type=Path)
    options = parser.parse_args()
    os.environ["TOKENIZERS_PARALLELISM"] = "false"
    stock = AutoTokenizer.from_pretrained(VOCABULARY, do_lower_case=True, split_special_tokens=True)
    ours = DocumentEncoder(load_vocabulary(VOCABULARY), load_segmenter(SegmenterSettings("none")))
    bare = {"return_attention_mask": False, "return_token_type_ids": False, "verbose": False}

    counts, our_seconds, stock_seconds = Counter[str](), 0.0, 0.0
    for path in sorted(options.folder.glob("*.jsonl*")):
        with lzma.open(path) if path.suffix == ".xz" else path.open("rb") as lines:
            while texts := [json.loads(line)["text"] for line in islice(lines, 256)]:
                started = time.process_time()
                encoded = ours.encode(texts)
                between = time.process_time()
                expected = stock(texts, add_special_tokens=False, **bare)["input_ids"]
                our_seconds += between - started
                stock_seconds += time.process_time() - between
                start = 0
                for text, length, ids in zip(texts, encoded.lengths.tolist(), expected, strict=True):
                    differs = encoded.ids[start : start + length].tolist() != ids
                    counts.update(documents=1, differing=int(differs), tokens=length, bytes=len(text.encode()))
                    start += length + bool(length)
    if not counts:
        parser.error(f"{options.folder} holds no JSON Lines file")
    results = {
        "cpu": cpu_name(),
        "code": code_version(),
        **counts,
        "our_mb_per_cpu_second": round(counts["bytes"] / 1e6 / our_seconds, 1),
        "stock_mb_per_cpu_second": round(counts["bytes"] / 1e6 / stock_seconds, 2),
    }
    if options.out:
        write_json(options.out, results)
    print(json.dumps(results, indent=2))
    raise SystemExit(bool(counts["differing"]))


if __name__ == "__main__":
    main()
