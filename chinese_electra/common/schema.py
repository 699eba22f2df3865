"""Typed settings from YAML, JSON and `--set key=value`. Unknown keys and wrong types are refused by name."""

import dataclasses
import math
from collections.abc import Iterable, Mapping
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, Literal, TypeVar, Union, get_args, get_origin, get_type_hints

import yaml

from chinese_electra.common.errors import UserError, require_choice

Settings = TypeVar("Settings")

MAX_YAML_BYTES = 1 << 20
_BOOLEANS = {"true": True, "yes": True, "false": False, "no": False}
_EXPECTED = {bool: "true or false", int: "a whole number", float: "a number", str: "text"}


class _StrictLoader(yaml.SafeLoader):
    def compose_node(self, parent: Any, index: Any) -> Any:
        """Aliases let a file of a few lines expand to gigabytes."""
        if self.check_event(yaml.AliasEvent):
            raise yaml.MarkedYAMLError(
                problem="aliases (*name) are not supported", problem_mark=self.peek_event().start_mark
            )
        return super().compose_node(parent, index)

    def compose_mapping_node(self, anchor: Any) -> Any:
        """Of a key that is given twice, PyYAML would drop the first value silently."""
        node, values = super().compose_mapping_node(anchor), dict[tuple[str, str], Any]()
        for key, value in node.value:
            if isinstance(key, yaml.ScalarNode):
                first = values.setdefault((key.tag, key.value), value)
                if first is not value and _contents(first) != _contents(value):
                    problem = f"'{key.value}' is given twice, with different values"
                    raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
        return node


def _contents(part: Any) -> Any:
    if isinstance(part, yaml.Node):
        return part.tag, _contents(part.value)
    return part if isinstance(part, str) else list(map(_contents, part))


def read_yaml(path: Path) -> dict[str, Any]:
    if not path.is_file():
        raise UserError(f"{path}: no such file. Check the path.")
    if path.stat().st_size > MAX_YAML_BYTES:
        raise UserError(f"{path} is over {MAX_YAML_BYTES >> 20} MB, too large for a settings file. Check the path.")
    try:
        values = yaml.load(_decode(path.read_bytes()), _StrictLoader)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise UserError(f"{path}, line {line}: {error.problem}. Correct the YAML there.") from error
    except (yaml.YAMLError, UnicodeDecodeError) as error:
        raise UserError(f"{path} is not readable text. Save it as UTF-8.") from error
    except ValueError as error:  # YAML takes 2024-02-30 for a date
        raise UserError(f"{path} holds an impossible date or number ({error}). Put it in quotes.") from error
    except RecursionError as error:
        raise UserError(f"{path} is nested too deeply for a settings file. Check the path.") from error
    if not isinstance(values, dict):
        raise UserError(f"{path} should hold `key: value` lines.")
    return values


def _decode(data: bytes) -> str:
    if data.startswith((b"\xff\xfe", b"\xfe\xff")):
        return data.decode("utf-16")
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError:
        return data.decode("gb18030")  # what Notepad calls ANSI on a Chinese Windows


def build(cls: type[Settings], values: Mapping[str, Any], origin: str | Path) -> Settings:
    """Make the dataclass `cls` from nested plain values. `origin` names their source in errors."""
    try:
        return _convert(cls, values, "")
    except UserError as error:
        raise UserError(f"{origin}: {error}") from None


def parse_assignments(assignments: Iterable[str], flag: str = "--set") -> dict[str, str]:
    """Turn the values of `--set` into a mapping."""
    parsed = {}
    for assignment in assignments:
        key, equals, value = assignment.partition("=")
        if not equals:
            raise UserError(f"{flag} {assignment}: expected key=value.")
        parsed[key.strip()] = value.strip()
    return parsed


def override(settings: Settings, changes: Mapping[str, Any], origin: str = "--set") -> Settings:
    """Return a copy of a dataclass with dotted keys, such as `optimizer.learning_rate`, replaced."""
    values = dataclasses.asdict(settings)  # type: ignore[call-overload]
    keys = dict(_dotted_keys(values))
    for key, value in changes.items():
        require_choice("setting", key, keys)
        section, name = keys[key]
        section[name] = value
    return build(type(settings), values, origin)


def _dotted_keys(values: dict[str, Any], prefix: str = "") -> Iterable[tuple[str, tuple[dict[str, Any], str]]]:
    """Each dotted key, with its section and its name there. A name that the user chose may hold a dot itself."""
    for key, value in values.items():
        if isinstance(value, dict) and value:
            yield from _dotted_keys(value, f"{prefix}{key}.")
        else:
            yield prefix + key, (values, key)


def _convert(kind: Any, value: Any, key: str) -> Any:
    container, arguments = get_origin(kind), get_args(kind)
    if kind is Any:
        return value
    if container in (Union, UnionType):
        return _convert_union(arguments, value, key)
    if container is Literal:
        require_choice(key, value, arguments)
        return value
    if container in (list, tuple):
        items = value if isinstance(value, list | tuple) else [value]
        return container(_convert(arguments[0], item, f"{key}[{index}]") for index, item in enumerate(items))
    if container is dict or dataclasses.is_dataclass(kind):
        if not isinstance(value, Mapping):
            raise UserError(f"{key} should hold `key: value` pairs; found {value!r}.")
        if container is dict:
            return {
                _convert(arguments[0], name, key): _convert(arguments[1], item, f"{key}.{name}")
                for name, item in value.items()
            }
        return _convert_dataclass(kind, value, f"{key}." if key else "")
    return _convert_scalar(kind, value, key)


def _convert_union(kinds: tuple[Any, ...], value: Any, key: str) -> Any:
    if NoneType in kinds and (value is None or value == "null"):
        return None
    if type(value) in kinds:
        return _convert(type(value), value, key)
    *others, last = [kind for kind in kinds if kind is not NoneType]
    for kind in others:
        try:
            return _convert(kind, value, key)
        except UserError:
            continue
    return _convert(last, value, key)


def _convert_dataclass(cls: Any, values: Mapping[str, Any], prefix: str) -> Any:
    fields = {field.name: field for field in dataclasses.fields(cls)}
    for name in values:
        require_choice("key", f"{prefix}{name}", [prefix + known for known in fields])
    for name, field in fields.items():
        if name not in values and field.default is field.default_factory:  # both are MISSING
            raise UserError(f"The key '{prefix}{name}' is missing. Add it.")
    kinds = get_type_hints(cls)
    return cls(**{name: _convert(kinds[name], value, prefix + name) for name, value in values.items()})


def _convert_scalar(kind: type, value: Any, key: str) -> Any:
    if kind is bool:
        if str(value).lower() in _BOOLEANS:
            return _BOOLEANS[str(value).lower()]
    elif isinstance(value, str | int | float) and not isinstance(value, bool):
        if kind is str or (kind is int and isinstance(value, int)):
            return kind(value)
        try:
            number = float(value)  # YAML reads 1e-3 as text, and people write 1e6 steps
        except ValueError:
            number = math.nan
        if math.isfinite(number) and (kind is float or number.is_integer()):
            return kind(number)
    raise UserError(f"{key} should be {_EXPECTED[kind]}; found {value!r}.")
