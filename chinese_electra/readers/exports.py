"""Convert the exports of data sets, annotation tools and pandas to flat records of `text`, `entities` and `label`."""

import ast
import json
import re
import warnings
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import chain, islice
from typing import Any

from chinese_electra.readers.columns import ENTITY_NAMES, PASSAGE_NAMES, QUESTION_NAMES, TEXT_NAMES, is_named
from chinese_electra.readers.formats.json_records import wrapped_records
from chinese_electra.readers.formats.tagged import join_tokens, split_tags
from chinese_electra.readers.records import SAMPLE_SIZE, Record, quote
from chinese_electra.readers.spans import TAG, find_mention, tags_to_spans

_TAG_LISTS = ("tags", "ner_tags", "labels", "label")
_WRAPPERS = ("data", "paragraphs", "rows", "records", "items", "examples")
_CMRC_NAMES = {"context_text": "context", "query_text": "question", "query_id": "id"}
_IDIOM_BLANK = re.compile(r"#idiom\d+#")
_CONTEXT_OF_A_BLANK = 9
_LONGEST_LIST = 1 << 20
_LIST_OR_OBJECT = re.compile(r"""\[\s*([\[({"'].*)?\]|\{\s*["'].*\}""", re.DOTALL)


def flatten(value: Any, depth: int = 0) -> Iterator[Any]:
    """The records in one JSON value. SQuAD nests three deep: `data`, `paragraphs`, `qas`."""
    match value:
        case [list(lines), list(questions), name] if _are_texts(lines) and is_list_of_objects(questions):  # C3
            for number, question in enumerate(questions):
                yield {"id": f"{name}-{number}", "context": "\n".join(lines), **question}
        case {"content": list(passages), "candidates": list()} if _are_texts(passages):  # ChID
            yield from _idiom_questions(value)
        case [str(text), {"entities": entities}]:  # spaCy's training examples
            yield {"text": text, "entities": entities}
        case {"qas": list(questions)} if depth <= 3:
            for question in questions:
                fields = {**value, "id": None, "qas": None, **question} if isinstance(question, dict) else None
                yield {_CMRC_NAMES.get(name, name): item for name, item in fields.items()} if fields else question
        case _:
            members = _members(value, depth)
            if members is None:
                yield value
            for member in members or ():
                yield from flatten(member, depth + 1)


def _idiom_questions(value: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """A multiple-choice question for each blank, which is also its id. Only the hub's copy holds the answers."""
    answers = iter(value["answers"].get("text") or ()) if isinstance(value.get("answers"), dict) else iter(())
    for passage in value["content"]:
        for blank in _IDIOM_BLANK.finditer(passage):
            before, after = (
                _IDIOM_BLANK.sub("□□□□", side) for side in (passage[: blank.start()], passage[blank.end() :])
            )
            yield {
                "id": blank[0],
                "context": f"{before}____{after}",
                "question": f"{before[-_CONTEXT_OF_A_BLANK:]}____{after[:_CONTEXT_OF_A_BLANK]}",
                "choices": value["candidates"],
                "answer": next(answers, None),
            }


def _members(value: Any, depth: int) -> list[Any] | None:
    if isinstance(value, list):
        return value if depth == 0 and not _are_texts(value) else None
    if not isinstance(value, dict) or depth > 3:
        return None
    if wrapper := next((name for name in _WRAPPERS if is_list_of_objects(value.get(name))), None):
        return value[wrapper]
    if depth or not any(isinstance(item, dict | list) for item in value.values()) or any(map(_is_field, value)):
        return None
    if _is_list_of_lists(value.get("data")) and _are_texts(value.get("columns")):  # pandas' orient="split"
        return [dict(zip(value["columns"], row, strict=False)) for row in value["data"]]
    inner = wrapped_records(value)
    if not inner or not is_list_of_objects(inner) or _is_span(inner[0]) or not any(map(_is_field, inner[0])):
        return None
    if any(inner[0] is item for item in value.values()):  # records by their ids
        return [{"id": key, **item} for key, item in value.items() if isinstance(item, dict)]
    # As for a corpus, lists of the same kind of record are all read.
    alike = [item for item in value.values() if is_list_of_objects(item) and item and item[0].keys() == inner[0].keys()]
    return [record for records in alike for record in records] or inner


def _is_field(name: str) -> bool:
    return is_named(name, TEXT_NAMES, PASSAGE_NAMES, QUESTION_NAMES, ("tokens annotations completions",))


def _are_texts(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(item, str) for item in value)


def _is_list_of_lists(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(item, list) for item in value)


def is_list_of_objects(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(item, dict) for item in value)


def with_lists_parsed(rows: Iterator[Record]) -> Iterator[Record]:
    """pandas and annotation tools write lists into a table's cells: of spans, answers, choices or tags."""
    head = list(islice(rows, SAMPLE_SIZE))
    names = []
    for name in dict.fromkeys(name for row in head for name in row.fields):
        cells = [cell for row in head if (cell := row.fields.get(name))]
        if not is_named(name, TEXT_NAMES) and 2 * sum(parse_cell(cell) is not cell for cell in cells) > len(cells):
            names.append(name)
    for row in chain(head, rows):
        row.fields.update({name: parse_cell(row.fields[name]) for name in names if name in row.fields})
        yield row


def parse_cell(cell: Any) -> Any:
    """The list or object that a cell spells in JSON or in Python, else the cell itself."""
    if isinstance(cell, str) and len(cell) <= _LONGEST_LIST and _LIST_OR_OBJECT.fullmatch(cell.strip()):
        with suppress(ValueError, RecursionError):
            return json.loads(cell)
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError), warnings.catch_warnings():
            warnings.simplefilter("ignore")  # of unknown escapes
            return json.loads(json.dumps(ast.literal_eval(cell.strip())))
    return cell


def in_plain_form(records: Iterator[Record]) -> Iterator[Record]:
    """Convert the records of Label Studio and doccano, and lists of tokens with tags. Others pass unchanged."""
    renamed = map(_standardised, records)
    head = list(islice(renamed, SAMPLE_SIZE))
    tagged = _tag_sequence_columns(head)
    counts_annotations = any(record.fields.get("annotation_id") for record in head)  # as Label Studio's flat forms do
    for record in chain(head, renamed):
        if record.is_blank and tagged:
            yield replace(record, fields={"text": "", "entities": []})
        elif counts_annotations and record.fields.get("annotation_id") in (None, ""):
            yield replace(record, annotated=False)
        else:
            yield _from_tag_sequence(record, *tagged) if tagged else record


def _standardised(record: Record) -> Record:
    fields = record.fields
    annotations = fields.get("annotations", fields.get("completions"))
    if isinstance(fields.get("data"), dict) and is_list_of_objects(annotations):
        return _label_studio_full(record, annotations)
    if "annotation_id" in fields or any(map(_is_label_studio_spans, fields.values())):
        return replace(record, fields=_label_studio_min(fields))
    if isinstance(fields.get("tokens"), list) and "text" not in fields:
        tags = next((fields[name] for name in _TAG_LISTS if name in fields), ["O"] * len(fields["tokens"]))
        return _tagged(record, fields["tokens"], tags)
    if not fields.keys().isdisjoint(("data", "cats", "annotations")):
        return replace(record, fields=_doccano(fields))
    return record


def _tag_sequence_columns(sample: list[Record]) -> tuple[str, str] | None:
    """The text's column and the tags', where each row holds a whole sentence and a tag for each of its tokens."""
    for name in sample[0].fields if sample else ():
        found = [split_tags(record.fields.get(name)) for record in sample]
        if 2 * sum(len(tags or ()) > 1 for tags in found) > len(found):
            others = [other for other in sample[0].fields if other != name]
            others = [other for other in others if is_named(other, TEXT_NAMES, ("words",))] or others
            return (others[-1], name) if others else None
    return None


def _from_tag_sequence(record: Record, text_name: str, tags_name: str) -> Record:
    tags, tokens = split_tags(record.fields.get(tags_name)), record.fields.get(text_name)
    if not isinstance(tokens, list):
        text = record.text(text_name)
        words = text.split()
        tokens = (
            words if len(words) == len(tags or ()) or (len(words) > 1 and len(text) != len(tags or ())) else [*text]
        )
    return _tagged(record, tokens, tags or record.fields.get(tags_name))


def _tagged(record: Record, tokens: list[Any], tags: Any) -> Record:
    are_tags = isinstance(tags, list) and all(isinstance(tag, str) and TAG.fullmatch(tag) for tag in tags)
    if not are_tags or len(tags) != len(tokens):
        raise record.error(
            f"expected {len(tokens)} tags such as O or B-PER, one for each token; found {quote(tags)}. Correct them."
        )
    words = [record.as_text(token, "tokens") for token in tokens]
    key = {record.key_name: record.fields[record.key_name]} if record.key_name else {}
    return replace(record, fields=key | join_tokens(words, tags_to_spans(tags)))


def _doccano(fields: dict[str, Any]) -> dict[str, Any]:
    """Its versions call the text `text` or `data`, and the rest `label`, `labels`, `cats` or `annotations`."""
    renamed = {"data": "text"} if isinstance(fields.get("data"), str) and "label" in fields else {}
    if any(is_named(name, TEXT_NAMES) for name in fields):
        renamed = {}
    if isinstance(fields.get("cats"), list) and "label" not in fields:
        renamed["cats"] = "label"
    plain = {renamed.get(name, name): value for name, value in fields.items()}
    marks: Any = plain.get("annotations")
    if isinstance(marks, list) and not any(is_named(name, ENTITY_NAMES) for name in plain):
        are_classes = is_list_of_objects(marks) and all("label" in m and not _is_span(m) for m in marks)
        plain["label"] = [*dict.fromkeys(str(mark["label"]) for mark in marks)] if are_classes else marks
        del plain["annotations"]
    return plain


def _label_studio_full(record: Record, annotations: Any) -> Record:
    """Of several annotations of a task, the one marked as the ground truth is used, and else the first."""
    data = record.fields["data"]
    done = [each for each in annotations if not each.get("was_cancelled") and is_list_of_objects(each.get("result"))]
    results = max(done, key=lambda each: bool(each.get("ground_truth")))["result"] if done else []
    values = [(each.get("from_name"), each["value"]) for each in results if isinstance(each.get("value"), dict)]
    spans = [_in_characters(value, data) for _, value in values if _is_span(value)]
    choices = {str(name): chosen for name, value in values if (chosen := chosen_labels(value))}
    fields = {**data, **choices, "entities": spans, "label": [each for chosen in choices.values() for each in chosen]}
    if "question" in data and not choices:
        fields["answers"] = [{"text": span.get("text"), "answer_start": span["start"]} for span in spans]
    return replace(record, fields=fields, annotated=bool(done))


def _label_studio_min(fields: dict[str, Any]) -> dict[str, Any]:
    """Results lie beside the data, under whatever names the project gave its controls."""
    plain: dict[str, Any] = {}
    entities = []
    for name, value in fields.items():
        if _is_label_studio_spans(value):
            spans = [_in_characters(span, fields) for span in value]
            if "question" in fields:
                plain["answers"] = [{"text": span.get("text"), "answer_start": span["start"]} for span in spans]
            else:
                entities += spans
            value = spans
        plain[name] = (chosen_labels(value) or value) if isinstance(value, dict) else value
    return plain | {"entities": entities} if entities else plain


def _is_label_studio_spans(value: Any) -> bool:
    return bool(value) and is_list_of_objects(value) and all("start" in span and "labels" in span for span in value)


def _is_span(value: dict[str, Any]) -> bool:
    return "start" in value or "start_offset" in value


def chosen_labels(value: dict[str, Any]) -> list[Any]:
    found = value.get("choices") or ([value["rating"]] if "rating" in value else [])
    return found if isinstance(found, list) else []


def _in_characters(span: dict[str, Any], data: dict[str, Any]) -> dict[str, Any]:
    """Convert a span's offsets to characters, by finding its mention in the text."""
    start, end, mention = span.get("start"), span.get("end"), span.get("text")
    if not (isinstance(start, int) and isinstance(end, int) and isinstance(mention, str)):
        return {"start": start} | span
    for text in data.values():
        if isinstance(text, str) and (found := find_mention(text, start, end, mention)):
            return span | {"start": found[0], "end": found[1], "text": text[found[0] : found[1]]}
    return span
