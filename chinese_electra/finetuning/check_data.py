"""`check-data`: what `finetune` would make of a labelled file with a model's tokenizer, and what is wrong with it."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from itertools import islice
from pathlib import Path
from statistics import median_low
from typing import Any, get_args

from tokenizers import Regex, Tokenizer, models, pre_tokenizers, processors

from chinese_electra.common.hub import ModelRepository
from chinese_electra.common.paths import user_path
from chinese_electra.common.resolver import find_model
from chinese_electra.finetuning.model_folder import load_defaults
from chinese_electra.readers.columns import Columns
from chinese_electra.readers.data_file import DataFile
from chinese_electra.readers.records import quote
from chinese_electra.tasks.checks import (
    check_dev_labels,
    check_labels,
    check_leaks,
    check_repeats,
    check_rows,
    read_all,
)
from chinese_electra.tasks.features import BareTokenizer, FeatureEncoder
from chinese_electra.tasks.findings import CheckedFile, Finding, Level, Place, finding, share
from chinese_electra.tasks.kinds import choose_kind
from chinese_electra.tasks.own_files import confirm_detected_kind, open_dev
from chinese_electra.tasks.settings import FinetuneSettings, ModelTraits, resolve_settings
from chinese_electra.text.vocabulary import SPECIAL_TOKENS, Vocabulary
from chinese_electra.text.vocabulary_sources import load_vocabulary

_STANDARD_MODEL = "google-bert/bert-base-chinese"
_STANDARD_TRAITS = ModelTraits("bert", hidden_size=768, positions=None, longest_sequence=None)
_TEXTS_AT_ONCE = 2000
_CHARACTERS_SHOWN = 10
_NOTABLE_SHARE = 0.01
"""Above this, cut texts and unknown tokens are a warning. A few of each are normal."""


@dataclass(frozen=True)
class TokenCounter:
    name: str
    feature_encoder: FeatureEncoder
    settings: FinetuneSettings
    has_vocabulary: bool = True


def choose_token_counter(checked: CheckedFile, model: str | Path | None, max_length: int | None) -> TokenCounter:
    """The model's tokenizer. Without a model nothing is downloaded, and torch is not imported."""
    kind = checked.kind
    changes = {} if max_length is None else {"max_length": max_length}
    if model is not None:
        source = find_model(model)
        from chinese_electra.finetuning import loading

        config = loading.load_config(source)
        tables = [kind.defaults, load_defaults(source).table(kind, checked.examples)]
        settings = resolve_settings(loading.model_traits(config), tables, changes)
        return TokenCounter(str(model), FeatureEncoder(loading.load_tokenizer(source, config)), settings)

    settings = resolve_settings(_STANDARD_TRAITS, [kind.defaults], changes)
    if cached := ModelRepository(_STANDARD_MODEL).cached_file("vocab.txt"):
        vocabulary = load_vocabulary(cached)
        return TokenCounter(_STANDARD_MODEL, _as_bert(vocabulary.plain_tokenizer(), vocabulary), settings)
    vocabulary = Vocabulary(SPECIAL_TOKENS)
    by_character = Tokenizer(models.WordLevel(vocabulary.ids, unk_token="[UNK]"))
    by_character.pre_tokenizer = pre_tokenizers.Split(Regex(r"\S"), "removed", invert=True)
    return TokenCounter("characters", _as_bert(by_character, vocabulary), settings, has_vocabulary=False)


def _as_bert(backend: Tokenizer, vocabulary: Vocabulary) -> FeatureEncoder:
    special = vocabulary.special
    backend.post_processor = processors.BertProcessing(("[SEP]", special.sep), ("[CLS]", special.cls))
    return FeatureEncoder(BareTokenizer(backend, special.cls, special.sep, special.unknown, special.pad))


class TokenCounts:
    """Which of a file's texts are too long for a sequence, and which characters the vocabulary lacks."""

    def __init__(self, checked: CheckedFile, token_counter: TokenCounter) -> None:
        self._checked, self._counter = checked, token_counter
        feature_encoder = token_counter.feature_encoder
        uses = Counter(text for example in checked.examples for text in checked.kind.texts(example))
        sizes = {} if token_counter.has_vocabulary else {text: len("".join(text.split())) for text in uses}
        self._unknown: Counter[str] = Counter()
        self._first_text: dict[str, str] = {}
        remaining = (text for text in uses if text not in sizes)
        while texts := list(islice(remaining, _TEXTS_AT_ONCE)):
            for text, tokens in zip(texts, feature_encoder.tokenize(texts), strict=True):
                sizes[text] = len(tokens.ids)
                if feature_encoder.unknown_id in tokens.ids:
                    for token, (start, end) in zip(tokens.ids, tokens.offsets, strict=True):
                        if token == feature_encoder.unknown_id:
                            character = self._unknown_character(text[start:end])
                            self._unknown[character] += uses[text]
                            self._first_text.setdefault(character, text)
        self._lengths = [sum(sizes[text] for text in checked.kind.texts(example)) for example in checked.examples]
        self._total = sum(self._lengths)
        self._cut, self._windowed = self._find_long()

    def summary(self) -> dict[str, Any]:
        unknown_rate = self._unknown.total() / max(self._total, 1)
        commonest = self._unknown.most_common(_CHARACTERS_SHOWN)
        return {
            "tokenizer": self._counter.name,
            "max_length": self._counter.settings.max_length,
            "median": median_low(self._lengths),
            "longest": max(self._lengths),
            "truncated": len(self._cut),
            "windowed": len(self._windowed),
            "unknown_rate": unknown_rate if self._counter.has_vocabulary else None,
            "unknown": [{"text": text, "count": count, "rate": count / self._total} for text, count in commonest],
        }

    def findings(self) -> Iterator[Finding]:
        rows, limit = len(self._lengths), f"a sequence of {self._counter.settings.max_length} tokens"
        yield from finding(
            "truncated",
            "warning" if len(self._cut) > _NOTABLE_SHARE * rows else "note",
            self._cut,
            f"Examples that are cut to fit {limit} ({share(len(self._cut), rows)})",
            "Raise --max-length if the model allows, or shorten them so that what matters is kept.",
        )
        yield from finding(
            "windowed",
            "note",
            self._windowed,
            f"Examples that do not fit {limit} ({share(len(self._windowed), rows)})",
            "They are read in overlapping windows, which takes longer and loses no text.",
        )
        total = self._unknown.total()
        yield from finding(
            "unknown_characters",
            "warning" if total > _NOTABLE_SHARE * self._total else "note",
            [self._unknown_place(*each) for each in self._unknown.most_common(_CHARACTERS_SHOWN)],
            f"Tokens that are not in the vocabulary ({share(total, self._total)})",
            "The model sees each as [UNK]. Replace those that carry meaning, or use a model that has them.",
            total,
        )

    def _find_long(self) -> tuple[list[Place], list[Place]]:
        """The kind's own encoding decides, for those examples that come near a limit."""
        checked, settings = self._checked, self._counter.settings
        safe = checked.kind.tokens_that_always_fit(settings)
        near = ((item, length) for item, length in zip(checked.items, self._lengths, strict=True) if length > safe)
        cut, windowed = list[Place](), list[Place]()
        while chunk := list(islice(near, _TEXTS_AT_ONCE)):
            groups = checked.kind.encode([item.example for item, _ in chunk], self._counter.feature_encoder, settings)
            for (item, length), windows in zip(chunk, groups, strict=True):
                if windows[0].truncated or len(windows) > 1:
                    (cut if windows[0].truncated else windowed).append(checked.place(item.record, f"{length:,} tokens"))
        return cut, windowed

    def _unknown_character(self, word: str) -> str:
        """WordPiece turns a whole word into [UNK] if it lacks one of its characters."""
        feature_encoder = self._counter.feature_encoder
        if len(word) == 1:
            return word
        found = zip(word, feature_encoder.tokenize(list(word)), strict=True)
        return next((character for character, tokens in found if feature_encoder.unknown_id in tokens.ids), word)

    def _unknown_place(self, character: str, count: int) -> Place:
        text = self._first_text[character]
        record = next(item.record for item in self._checked.items if text in self._checked.kind.texts(item.example))
        return self._checked.place(record, f"{quote(character)} {count:,} times ({share(count, self._total)})")


def check_data(
    file: str | Path,
    *,
    dev: str | Path | None = None,
    kind: str | None = None,
    model: str | Path | None = None,
    max_length: int | None = None,
    text_column: str | None = None,
    pair_column: str | None = None,
    label_column: str | None = None,
    label_separator: str | None = None,
    encoding: str | None = None,
    offsets: str | None = None,
) -> dict[str, Any]:
    """Report what `finetune` would make of a labelled file, and what is wrong with it.

    Args:
        file: Any format that `finetune` reads. `book.xlsx:Sheet2` names a sheet.
        dev: A file to score on. It is checked too, and searched for rows of `file`.
        kind: As for `finetune`, where it should not be detected.
        model: Whose tokenizer and sequence length to measure by. Without it, bert-base-chinese's vocabulary is used
            if it is already cached, and else each character counts as a token.
        max_length: Tokens in a sequence. By default the model's own, or 512.
        text_column, pair_column, label_column, label_separator, encoding, offsets: As for `finetune`.

    Returns:
        `kind`, `rows` (the examples with a text and a label), `labels` (label or entity type → count), how the file
        was read, `tokens`, and `findings`, the gravest first. `dev` holds the same for that file.
        docs/api.md describes each key.

    Raises:
        UserError: A file cannot be read at all, or its columns or kind are ambiguous. Findings raise nothing.
    """
    opened = DataFile(
        file,
        Columns(text_column, pair_column, label_column),
        encoding=encoding,
        offsets=offsets,
        label_separator=label_separator,
        quiet=True,
    )
    task_kind = choose_kind(kind, opened)
    train = read_all(opened, task_kind, task_kind.find_columns(opened, labelled=True))
    if not kind:
        confirm_detected_kind(task_kind, opened, train.columns, train.examples)
    held_out = None
    if dev is not None:
        dev_file, columns = open_dev(user_path(dev), opened, task_kind, train.columns, encoding, quiet=True)
        held_out = read_all(dev_file, task_kind, columns)
        if not kind:
            task_kind.confirm_kind(
                dev_file, columns, train.examples + held_out.examples, f"pass --kind {task_kind.name}"
            )
    token_counter = choose_token_counter(train, model, max_length)
    report = _report(train, token_counter, list(check_labels(train)))
    if held_out:
        report["dev"] = _report(
            held_out, token_counter, [*check_leaks(train, held_out), *check_dev_labels(train, held_out)]
        )
    return report


def _report(checked: CheckedFile, token_counter: TokenCounter, findings: list[Finding]) -> dict[str, Any]:
    file, tokens = checked.file, TokenCounts(checked, token_counter)
    findings = [*check_rows(checked), *findings, *check_repeats(checked), *tokens.findings()]
    findings.sort(key=lambda found: get_args(Level).index(found.level))
    return {
        "file": str(file.path),
        "kind": checked.kind.name,
        "rows": len(checked.items),
        "rows_left_out": len(checked.unlabelled) + len(checked.bad_rows),
        "labels": dict(checked.kind.label_counts(checked.examples).most_common()),
        "format": file.format,
        "encoding": file.encoding,
        "sheet": file.sheet,
        "columns": asdict(checked.columns),
        "notes": file.notes,
        "tokens": tokens.summary(),
        "findings": [asdict(found) for found in findings],
    }
