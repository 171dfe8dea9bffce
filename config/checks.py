"""Errors for a table that does not fit its `Section`, with the place and the nearest choice."""

import difflib
import functools
from collections.abc import Iterable, Mapping
from typing import Any, TypeVar

import msgspec
from msgspec import inspect

from torquewatch.config.section import Section
from torquewatch.errors import InputError

AnySection = TypeVar("AnySection", bound=Section)

# Of a table or a list, such as the profiles. A robot's program seldom has 20 of those.
MAX_ENTRIES = 1000

_fields = functools.cache(msgspec.structs.fields)
_type_info = functools.cache(inspect.type_info)


def suggest(name: str, choices: Iterable[str]) -> str:
    """Return a remedy that names the nearest valid choice, or all of them."""
    valid = list(choices)
    nearest = difflib.get_close_matches(name, valid, n=1, cutoff=0.5)
    listed = f"one of: {', '.join(valid[:40])}"
    return f"Use {nearest[0]!r}, or another {listed}" if nearest else f"Use {listed}"


def checked(table: Mapping[str, Any], section: type[AnySection], place: object) -> AnySection:
    """A number in quotes, such as "1.5", counts as that number."""
    _check(table, section, place, "")
    return msgspec.convert(table, section, strict=False)


def _check(value: object, kind: Any, place: object, key: str) -> None:
    """Walk down to the value at fault: msgspec's own errors do not name the keys of a dict."""
    if isinstance(value, Mapping | list) and len(value) > MAX_ENTRIES:
        cause = f"it has over {MAX_ENTRIES:,} entries"
        raise InputError(f"{place}, {key}" if key else place, cause, "Keep those that are used")
    info = _type_info(kind)
    if isinstance(info, inspect.UnionType):
        info = info.types[0]
    inner = [one for one in getattr(kind, "__args__", ()) if one not in (type(None), ...)]
    if isinstance(info, inspect.StructType) and isinstance(value, Mapping):
        kinds = {field.name: field.type for field in _fields(info.cls)}
        for name, item in value.items():
            if name not in kinds:
                where = f"{place}, {key}.{name}" if key else f"{place}, {name}"
                raise InputError(where, "there is no such setting", suggest(name, kinds))
            _check(item, kinds[name], place, f"{key}.{name}".lstrip("."))
    elif isinstance(info, inspect.DictType) and isinstance(value, Mapping):
        for name, item in value.items():
            _check(item, inner[-1], place, f"{key}.{name}")
    elif isinstance(info, inspect.VarTupleType) and isinstance(value, list) and not info.max_length:
        for index, item in enumerate(value):
            _check(item, inner[0], place, f"{key}[{index}]")
    try:
        msgspec.convert(value, kind, strict=False)
    except msgspec.ValidationError as error:
        if isinstance(info, inspect.LiteralType | inspect.EnumType):
            choices = info.values if isinstance(info, inspect.LiteralType) else info.cls
            remedy = suggest(str(value), map(str, choices))
            raise InputError(f"{place}, {key}", f"it cannot be {value!r}", remedy) from error
        raise InputError(
            f"{place}, {key}",
            str(error).replace("Expected", "expected"),
            "Correct the value; docs/reference.md lists each setting with its range",
        ) from error
