"""What each job counted, in a form that is stored as JSON and adds up over the whole corpus."""

from collections import Counter
from dataclasses import asdict, dataclass, field
from typing import Any

from chinese_electra.readers.documents import SAMPLES_PER_REASON, Document, DropLog

Result = dict[str, Any]


def log_to_json(log: DropLog) -> Result:
    return {
        reason: {
            "count": count,
            "characters": log.characters[reason],
            "samples": [asdict(sample) for sample in log.samples[reason]],
        }
        for reason, count in log.documents.most_common()
    }


def _add_to_log(log: DropLog, stored: Result) -> None:
    for reason, entry in stored.items():
        log.documents[reason] += entry["count"]
        log.characters[reason] += entry["characters"]
        samples = log.samples.setdefault(reason, [])
        samples += [Document(**sample) for sample in entry["samples"][: SAMPLES_PER_REASON - len(samples)]]


@dataclass
class Tally:
    drops: DropLog = field(default_factory=DropLog)
    trims: DropLog = field(default_factory=DropLog)
    """Lines cut out of documents."""
    dropped_by_source: Counter[str] = field(default_factory=Counter)
    counts: Counter[str] = field(default_factory=Counter)
    lengths: Counter[str] = field(default_factory=Counter)
    """Documents by their tokens, rounded up to a power of two."""
    unknown: Counter[str] = field(default_factory=Counter)
    short_sources: dict[str, dict[str, int]] = field(default_factory=dict)
    """Those that ended before their share of the budget was read."""

    def add(self, source: str, result: Result) -> None:
        _add_to_log(self.drops, result.get("drops", {}))
        _add_to_log(self.trims, result.get("trims", {}))
        self.dropped_by_source[source] += sum(entry["count"] for entry in result.get("drops", {}).values())
        for name in ("counts", "lengths", "unknown"):
            getattr(self, name).update(result.get(name, {}))

    def report(self) -> Result:
        commonest = sorted(self.unknown.items(), key=lambda item: (-item[1], item[0]))
        return {
            **{name: self.counts[name] for name in ("characters", "words", "segmenter_fallbacks")},
            "unknown_tokens": self.unknown.total(),
            "unknown_characters": dict(commonest[:100]),
            "lengths": {bound: self.lengths[bound] for bound in sorted(self.lengths, key=int)},
            "drops": log_to_json(self.drops),
            "trims": log_to_json(self.trims),
            "dropped_by_source": dict(self.dropped_by_source),
            "short_sources": self.short_sources,
        }
