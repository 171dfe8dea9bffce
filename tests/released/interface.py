"""Lists what is offered, one line for each thing, with the names that a program uses for it."""

import argparse
import dataclasses
import enum
import inspect
import json
import re
import subprocess
import sys

import msgspec
from prometheus_client.parser import text_string_to_metric_families

import torquewatch
import torquewatch.simulation
from tests.live.rig import ROOT
from torquewatch.cli.arguments import parser


def commands():
    (action,) = (one for one in parser()._actions if isinstance(one, argparse._SubParsersAction))
    for name, command in action.choices.items():
        yield name, [name]
        for one in command._actions:
            for flag in one.option_strings:
                yield f"{name} {flag} required={one.required} default={one.default}", [name, flag]


def settings(kind=None, key=""):
    kind = kind or msgspec.inspect.type_info(torquewatch.Settings)
    for inner in getattr(kind, "types", [kind]):
        if isinstance(inner, msgspec.inspect.DictType):
            yield from settings(inner.value_type, f"{key}.NAME")
        for field in getattr(inner, "fields", ()):
            yield _dotted(f"{key}.{field.name}".lstrip("."))
            yield from settings(field.type, f"{key}.{field.name}")


def routes(http):
    schema = http.get("/openapi.json").json()
    models = schema["components"]["schemas"]
    for path, methods in schema["paths"].items():
        path = re.sub(r"{\w+}", "ID", path)
        for method, route in methods.items():
            title, body = f"{method} {path}", route.get("requestBody", {})
            yield f"{title} needs_body={body.get('required', False)}", path.split("/")[1:]
            for one in route.get("parameters", ()):
                name = one["name"].title() if one["in"] == "header" else one["name"]
                if one["in"] != "path":
                    yield f"{title} {one['in']} {name} required={one['required']}", [name]
            for keys, required in _fields(body, models):
                yield f"{title} takes {'.'.join(keys)} required={required}", keys
            for keys, _ in _fields(route["responses"].get("200", {}), models):
                yield f"{title} gives {'.'.join(keys)}", keys


def _fields(schema, models, keys=()):
    """The models' own names are no part of a request or an answer."""
    if isinstance(schema, dict) and "$ref" in schema:
        schema = models[schema["$ref"].rpartition("/")[2]]
    if isinstance(schema, dict) and "properties" in schema:
        for name, inner in schema["properties"].items():
            yield (*keys, name), name in schema.get("required", ())
            yield from _fields(inner, models, (*keys, name))
    elif isinstance(schema, dict | list):
        for inner in schema.values() if isinstance(schema, dict) else schema:
            yield from _fields(inner, models, keys)


def metrics(http):
    for family in text_string_to_metric_families(http.get("/metrics").text):
        for sample in family.samples:
            name = family.name if family.type == "histogram" else sample.name
            line = f"{sample.name} {family.type} {','.join(sorted(sample.labels))}"
            yield line, [name.removeprefix("torquewatch_")]


def json_fields(recording, calibration):
    """The keys of what each command prints with --json."""
    arm = ["--robot", "demo"]
    for words in (
        ["replay", recording, *arm],
        ["doctor", recording, *arm],
        ["weigh", recording, *arm, "--calibration", calibration],
        ["check", recording, *arm],
    ):
        command = [sys.executable, "-m", "torquewatch", *words, "--json"]
        printed = subprocess.run(command, capture_output=True, text=True).stdout
        yield from _keys(json.loads(printed), words[0])


def _keys(value, path):
    for item in value if isinstance(value, list) else ():
        yield from _keys(item, f"{path}[]")
    for key, item in value.items() if isinstance(value, dict) else ():
        yield _dotted(f"{path}.{key}")
        yield from _keys(item, f"{path}.{key}")


def _dotted(path):
    return path, re.findall(r"\w+", path)


def python_names():
    """Of Monitor, Robot and Calibration, only the members that the reference names are public."""
    reference = (ROOT / "docs" / "reference.md").read_text().partition("## Python")[2]
    for module in (torquewatch, torquewatch.simulation):
        for name in module.__all__:
            value, path = getattr(module, name), f"{module.__name__}.{name}"
            yield path, [name]
            yield from _parameters(value, path, [name])
            for member in _members(value) if inspect.isclass(value) else ():
                listed = re.search(rf"`{member}[`(.]", reference)
                if listed or name not in ("Monitor", "Robot", "Calibration", "Settings"):
                    inner, names = f"{path}.{member}", [name, member]
                    yield inner, names
                    yield from _parameters(getattr(value, member, None), inner, names)


def _members(kind):
    fields = (
        [one.name for one in dataclasses.fields(kind)] if dataclasses.is_dataclass(kind) else []
    )
    return [name for name in {*vars(kind), *fields} if not name.startswith("_")]


def _parameters(value, path, names):
    if inspect.isfunction(value) or (inspect.isclass(value) and not issubclass(value, enum.Enum)):
        for index, one in enumerate(inspect.signature(value).parameters.values()):
            place = "keyword" if one.kind is one.KEYWORD_ONLY else index
            line = f"{path}({one.name}) at={place} required={one.default is one.empty}"
            yield line, [*names, f"{names[-1]}({one.name}"]


def offered(http, recording, calibration):
    lists = {
        "command": commands(),
        "setting": settings(),
        "route": routes(http),
        "metric": metrics(http),
        "json": json_fields(recording, calibration),
        "python": python_names(),
    }
    return {f"{kind} {line}": names for kind, lines in lists.items() for line, names in lines}
