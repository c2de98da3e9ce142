"""What users' programs and scripts may depend on, as lines such as `flag bench --json`."""

import re

import yaml
from harness import GANGWAY, LIBRARY, SOURCE, run


def library():
    listing = run("nm", "--dynamic", "--defined-only", "--format=just-symbols", LIBRARY)
    yield from (f"export {name}" for name in listing.stdout.split())
    header = (SOURCE / "include/gangway/gangway.h").read_text()
    for prototype in re.findall(r"^int gangway[^;]*", header, re.MULTILINE):
        yield "prototype " + re.sub(r" \w+(?=[,)])", "", " ".join(prototype.split()))


def commands(*words):
    page = run(GANGWAY, *words, "--help").stdout
    yield " ".join(("command gangway", *words))
    for flags, rest in re.findall(r"^  (-\S+)(.*)", page, re.MULTILINE):
        choices = "".join(re.findall(r"TEXT:\{(.*?)}", rest))
        for flag in flags.split(","):
            yield " ".join(("flag", *words, flag))
            yield from (" ".join(("flag", *words, flag, c)) for c in choices.split(",") if c)
    for section in re.findall(r"^Subcommands:\n((?:  .*\n)+)", page, re.MULTILINE):
        for name in re.findall(r"^  (\w+)", section, re.MULTILINE):
            yield from commands(*words, name)


def settings():
    page = run(GANGWAY, "--help").stdout
    for name, rest in re.findall(r"^  ([A-Z_0-9]{8,}) (.*)", page, re.MULTILINE):
        yield f"setting {name}"
        choices = "".join(re.findall(r"\{(.*?)}", rest))
        yield from (f"setting {name} {choice}" for choice in choices.split(",") if choice)
        yield from (f"default {name} {value}" for value in re.findall(r"\[(\w+)]$", rest))


def causes():
    page = (SOURCE / "docs/causes.md").read_text()
    return (f"cause {name}" for name in re.findall(r"^\| `([a-z0-9-]+)` \|", page, re.MULTILINE))


def fields(prefix, value):
    """The path of each field, and again with its type unless it is null."""
    yield prefix
    if isinstance(value, dict):
        for name, inner in value.items():
            yield from fields(f"{prefix}.{name}", inner)
    elif isinstance(value, list):
        for inner in value:
            yield from fields(f"{prefix}[]", inner)
    elif value is not None:
        yield f"{prefix} { {str: 'string', bool: 'boolean'}.get(type(value), 'number') }"


def chart_values():
    values = yaml.safe_load((SOURCE / "deploy/kubernetes/chart/values.yaml").read_text())
    return fields("chart values", values)


def metrics(page):
    for name, kind in re.findall(r"^# TYPE (\w+) (\w+)", page, re.MULTILINE):
        yield f"metric {name} {kind}"
    for name, labels in re.findall(r"^(\w+)\{(.*)}", page, re.MULTILINE):
        yield from (f"metric {name} label {label}" for label in re.findall(r'(\w+)="', labels))
