"""What a task's YAML file may say."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from chinese_electra.common.errors import UserError, require_choice
from chinese_electra.common.paths import find_yaml
from chinese_electra.common.schema import build, read_yaml
from chinese_electra.corpus.starter import starter_text
from chinese_electra.readers.columns import Columns
from chinese_electra.readers.records import quote
from chinese_electra.tasks.kinds import KINDS, find_kind
from chinese_electra.tasks.kinds.ner import TaggedText
from chinese_electra.tasks.kinds.texts import TextExample
from chinese_electra.tasks.settings import check_settings_table

SHIPPED_FOLDER = "benchmarks/tasks"
SPLITS = ("train", "dev", "test")

# Examples that install with the package.
BUILT_IN: dict[str, Callable[[str], list[Any]]] = {
    "starter-ner": lambda split: [TaggedText(text, tuple(spans)) for text, spans in starter_text().ner[split]],
    "starter-sentiment": lambda split: [TextExample(text, label) for text, label in starter_text().sentiment[split]],
}


@dataclass(frozen=True, kw_only=True)
class Download:
    url: str
    sha256: str
    """Of the file itself, also where it comes in a zip."""
    in_zip: bool = False
    """Whether `url` is a zip. The member is known by its checksum, so its name does not matter."""

    def __post_init__(self) -> None:
        if not re.fullmatch(r"https?://[^\s/]+/\S*", self.url) or not self.url.isprintable():
            raise UserError(f"url should be an https:// or http:// address of a file; found {quote(self.url)}.")
        if not re.fullmatch("[0-9a-f]{64}", self.sha256):
            raise UserError(f"sha256 should be 64 of 0-9 and a-f, as `sha256sum` prints; found {quote(self.sha256)}.")


@dataclass(frozen=True, kw_only=True)
class HubCopy:
    repository: str
    revision: str | None = None
    config: str | None = None
    splits: dict[str, str]
    """For each of our splits that the hub has with its labels, the hub's name for it."""
    columns: Columns | None = None
    """Where they differ from the files'."""
    classes: dict[str, list[str]] = field(default_factory=dict)
    """For a column of class numbers, or of lists of them, the label of each number from 0."""

    def __post_init__(self) -> None:
        if not re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", self.repository, re.ASCII):
            raise UserError(f"hub.repository should be OWNER/NAME; found {quote(self.repository)}.")

    def __str__(self) -> str:
        return self.repository + (f" ({self.config})" if self.config else "")


@dataclass(frozen=True, kw_only=True)
class SpanMarker:
    """Put `before` and `after` around a span of the text. A dot in a field's name reaches into an object."""

    start: str
    mention: str
    before: str
    after: str


@dataclass(frozen=True, kw_only=True)
class Reshaping:
    """What is done to a record's fields before its kind reads them. `predict` has to do the same."""

    join: dict[str, str] = field(default_factory=dict)
    """For a field that holds a list of texts, what to put between them."""
    marks: list[SpanMarker] = field(default_factory=list)
    rename_labels: dict[str, str] = field(default_factory=dict)
    corrections: str | None = None
    """If set, the label column holds the text corrected, and each character that differs is an entity of this type."""


@dataclass(frozen=True, kw_only=True)
class Prompt:
    """For classifying by filling a masked word: a `pattern` with {text} and {word}, and each label's word."""

    pattern: str
    words: dict[str, str]

    def __post_init__(self) -> None:
        if self.pattern.count("{text}") != 1 or self.pattern.count("{word}") != 1:
            raise UserError(f"prompt.pattern should hold {{text}} and {{word}} once each; found {self.pattern!r}.")
        if len(set(map(len, self.words.values()))) != 1 or not all(self.words.values()):
            raise UserError("The words of a prompt should all be of one length, or the shortest would win.")


@dataclass(frozen=True, kw_only=True)
class TaskSpec(Reshaping):
    kind: str
    description: str = ""
    description_zh: str = ""
    version: int = 1
    """Raised by any change that makes scores incomparable with earlier ones."""
    reduced: bool = False
    """Whether this is a cut or a transfer whose scores cannot be set beside any published ones."""
    built_in: str | None = None
    files: dict[str, str | list[str]] = field(default_factory=dict)
    """For each split, one path or several, beside the YAML file or under $CHINESE_ELECTRA_DATA; plain or gzipped."""
    answer_files: dict[str, str] = field(default_factory=dict)
    """For a split whose labels are kept apart from its examples, a file with one JSON object from id to label."""
    splits_from: dict[str, str] = field(default_factory=dict)
    """For a split that is another task's, that task: a shipped name, or a YAML file relative to this one."""
    downloads: dict[str, Download] = field(default_factory=dict)
    """By the paths in `files`."""
    hub: HubCopy | None = None
    rows: dict[str, int] = field(default_factory=dict)
    """The labelled examples that each split should have. Different subsets often go by the same name."""
    columns: Columns = field(default_factory=Columns)
    labels: list[str] = field(default_factory=list)
    """The classes or types of entity that may occur. Empty allows any."""
    label_separator: str | None = None
    """What separates several labels in a cell. By default, detected in each file."""
    segmented: list[str] = field(default_factory=list)
    """Splits that come with spaces between their words, which are removed so that all splits are written alike."""
    report: str = "test"
    """The split whose score is reported. `dev` is for tasks whose test labels are withheld."""
    choose_on_dev: bool = True
    """False where dev overlaps test, so that choosing settings on it would be choosing them on test."""
    metric: str | None = None
    settings: dict[str, dict[str, Any]] = field(default_factory=dict)
    adapt_to_data: bool = True
    """Whether overlapping entities, and very unequal classes under `macro_f1`, change the settings and baseline."""
    prompt: Prompt | None = None
    alternatives: list[str] = field(default_factory=list)
    """Tasks to suggest, if their data is there, when this one's is not."""
    source: str = ""
    licence: str = ""
    credit: str = ""

    def __post_init__(self) -> None:
        kind = find_kind(self.kind)
        require_choice("metric", self.headline, [metric for metric in kind.metrics if metric not in kind.errors])
        self._check_splits()
        for relative in self.downloads:
            require_choice("file in downloads", relative, [path for split in self.files for path in self.paths(split)])
        for key in {key for other in KINDS.values() for key in other.task_keys} - set(kind.task_keys):
            if getattr(self, key):
                takers = " and ".join(sorted(name for name, other in KINDS.items() if key in other.task_keys))
                raise UserError(f"{key} is for {takers}, and the kind is {self.kind}. Remove it.")
        for label in self.rename_labels.values() if self.labels else ():
            require_choice("label in rename_labels", label, self.labels)
        if self.prompt and set(self.prompt.words) != set(self.labels):
            raise UserError("A prompt needs a word for each of `labels`. Add or remove some.")
        check_settings_table(self.settings, "settings")

    def _check_splits(self) -> None:
        if self.built_in:
            require_choice("built_in", self.built_in, BUILT_IN)
        for split in (
            *self.files,
            *self.answer_files,
            *self.splits_from,
            *self.hub_splits,
            *self.rows,
            *self.segmented,
        ):
            require_choice("split", split, SPLITS)
        require_choice("report", self.report, SPLITS[1:])
        if missing := [split for split in ("train", self.report) if split not in self.split_names]:
            raise UserError(f"files.{missing[0]} is missing. Add it.")
        if empty := [split for split in self.files if not self.files[split] or not all(self.paths(split))]:
            raise UserError(f"files.{empty[0]} names no file. Name one.")
        if alone := [split for split in self.answer_files if split not in self.files]:
            raise UserError(f"answer_files.{alone[0]} needs files.{alone[0]}. Add it.")
        if twice := [split for split in self.splits_from if split in self.files or split in self.hub_splits]:
            raise UserError(f"{twice[0]} is in splits_from and also has data of its own. Keep one.")

    @property
    def headline(self) -> str:
        return self.metric or find_kind(self.kind).metrics[0]

    @property
    def hub_splits(self) -> dict[str, str]:
        return self.hub.splits if self.hub else {}

    @property
    def split_names(self) -> list[str]:
        given = {*self.files, *self.splits_from, *self.hub_splits}
        return [split for split in SPLITS if self.built_in or split in given]

    def paths(self, split: str) -> list[str]:
        """Every file that a split needs. Its answer file, if it has one, comes last."""
        named, answers = self.files.get(split, []), self.answer_files.get(split)
        return [*([named] if isinstance(named, str) else named), *([answers] if answers else [])]


@dataclass(frozen=True)
class TaskFile:
    """A spec, and the YAML file that its relative paths start from."""

    path: Path
    spec: TaskSpec

    @classmethod
    def open(cls, name: str | Path) -> "TaskFile":
        path = find_yaml("task", SHIPPED_FOLDER, name)
        return cls(path, build(TaskSpec, read_yaml(path), path))

    @property
    def name(self) -> str:
        return self.path.stem

    def neighbour(self, name: str) -> "TaskFile":
        try:
            return TaskFile.open(self.path.parent / name if Path(name).suffix else name)
        except UserError as error:
            raise UserError(f"{self.path}: {error}") from None

    def owners(self) -> dict[str, "TaskFile"]:
        """For each split, the task that says where it lies and how to read it."""
        lenders = {name: self.neighbour(name) for name in dict.fromkeys(self.spec.splits_from.values())}
        for split, name in self.spec.splits_from.items():
            lent = lenders[name].spec
            if lent.kind != self.spec.kind or split not in lent.split_names or split in lent.splits_from:
                raise UserError(
                    f"{self.path}: splits_from.{split} should name a {self.spec.kind} task with a {split} split of its "
                    f"own; found {quote(name)}."
                )
        return {split: lenders.get(self.spec.splits_from.get(split, ""), self) for split in self.spec.split_names}
