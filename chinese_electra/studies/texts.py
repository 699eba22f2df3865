"""The corpora that a study's arms train on: the general one, and one made of its tasks' own training text."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock

from chinese_electra.bench.cells import Trial
from chinese_electra.common.digests import short_digest
from chinese_electra.common.storage import write_text
from chinese_electra.corpus.prepare import prepare
from chinese_electra.corpus.store import CORPUS_RECORD, Corpus
from chinese_electra.pretraining.request import describe_corpus
from chinese_electra.studies.store import Store
from chinese_electra.tasks.catalog import load_task


@dataclass(frozen=True)
class Texts:
    store: Store
    general: Path | None
    """None if no arm is pretrained."""
    task_passages: Sequence[str] = ()

    def identities(self) -> dict[str, Any]:
        general = describe_corpus(Corpus(self.general)) if self.general else None
        return {"corpus": general, "tasks": [general and general["vocabulary"], short_digest(self.task_passages)]}

    def tokens(self, text: str) -> int:
        """The tasks' text is not tokenised until an arm trains on it, so its characters stand in."""
        assert self.general
        if text == "corpus":
            return sum(source["tokens"] for source in describe_corpus(Corpus(self.general))["sources"].values())
        return sum(map(len, self.task_passages))

    def corpus(self, text: str) -> Path:
        assert self.general
        if text == "corpus":
            return self.general
        work = self.store.work(f"text-{short_digest(self.identities()['tasks'])}")
        work.mkdir(parents=True, exist_ok=True)
        with FileLock(work / ".lock"):
            if not CORPUS_RECORD.exists(work / "corpus"):
                lines = (json.dumps({"text": passage}, ensure_ascii=False) + "\n" for passage in self.task_passages)
                write_text(work / "text.jsonl", "".join(lines))
                vocabulary = str(self.general / "tokenizer")
                prepare([work / "text.jsonl"], out=work / "corpus", vocab=vocabulary, clean=False, workers=1)
        return work / "corpus"


def task_passages(tasks: Sequence[str | Path], trials: Sequence[Trial]) -> list[str]:
    """The whole training split of each task, without labels, less any text that is also in a split of `trials`'."""
    passages: dict[str, None] = {}
    for location, trial in zip(tasks, trials, strict=True):
        whole, kind = load_task(location), trial.task.kind
        others = [examples for split, examples in whole.splits.items() if split != "train"]
        scored = {kind.group(example) for examples in (*others, trial.task.splits[trial.split]) for example in examples}
        passages |= dict.fromkeys(text for text in map(kind.group, whole.splits["train"]) if text not in scored)
    return [text.strip() for text in passages]
