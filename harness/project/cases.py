"""From a `[case.NAME]` table to its cases: shorthands, defaults and sweeps."""

import itertools
import math
import posixpath
import re
from collections.abc import Mapping
from typing import Any

from msgspec import structs

from harness.errors import UsageError
from harness.model.settings import Case, CaseSettings
from harness.project.tables import RawTable, as_text, convert, expand_shorthands
from harness.text import lazy_regex

_PATH_LISTS = ("sources", "include_dirs", "data")
_INVALID_FOLDER_NAME = lazy_regex(r'[\x00-\x1f\x7f/\\:*?"<>|]|^[.\s-]|[.\s]$|^$')
_LONGEST_NAME = 200


def check_name(name: str) -> None:
    """Names become folders under evidence/, on any system."""
    if _INVALID_FOLDER_NAME.search(name) or len(name.encode()) > _LONGEST_NAME:
        raise UsageError(
            f"the name {name!r} cannot be a folder's name under evidence/",
            f"use up to {_LONGEST_NAME} letters and digits, with . _ or - between them",
        )


def expand_case_shorthands(table: object) -> RawTable:
    if not isinstance(table, dict):
        raise UsageError("a case must be a table", "write [case.NAME], with its keys below it")
    case = expand_shorthands(table)
    for key in ("budget", "build", "compare", "trace", "buffers", "profile"):
        if isinstance(case.get(key), dict):
            case[key] = expand_shorthands(case[key])
        if key in ("trace", "buffers", "profile") and isinstance(case.get(key), bool):
            case[key] = {} if case[key] else None
    for key, expand_item in (("env", as_text), ("build_env", as_text), ("claims", _claim), ("sweep", _sweep_values)):
        if isinstance(case.get(key), dict):
            case[key] = {name: expand_item(item) for name, item in case[key].items()}
    if isinstance(expect := case.get("expect"), dict | list):
        items = expect if isinstance(expect, list) else [expect]
        case["expect"] = [expand_shorthands(item) if isinstance(item, dict) else item for item in items]
    return case


def _claim(claim: object) -> object:
    return expand_shorthands(claim) if isinstance(claim, dict) else {"check": claim}


def _sweep_values(values: object) -> object:
    return [as_text(value) for value in values] if isinstance(values, list) else values


def rebased(defaults: RawTable, folder: str) -> RawTable:
    """The root's defaults as a file in `folder` would write them."""

    def seen_from_folder(path: str) -> str:
        return path if posixpath.isabs(path) else posixpath.relpath(path, folder)

    moved = {key: list(map(seen_from_folder, defaults[key])) for key in _PATH_LISTS if key in defaults}
    table: RawTable = defaults | moved
    table |= {key: seen_from_folder(table[key]) for key in ("stdin", "workdir") if key in table}
    if "folder" in table.get("build", {}):
        table["build"] = table["build"] | {"folder": seen_from_folder(table["build"]["folder"])}
    return table


def overlay(defaults: RawTable, table: RawTable) -> RawTable:
    """A case's key replaces the default; tables are merged key by key."""
    merged = {
        key: defaults[key] | value
        for key, value in table.items()
        if isinstance(value, dict) and isinstance(defaults.get(key), dict)
    }
    return defaults | table | merged


def expand(name: str, table: RawTable, file: str, limit: int) -> list[Case]:
    """One case, or one for each combination of a sweep."""
    check_name(name)
    settings = convert(table, CaseSettings)
    variants = {name: settings}
    if sweep := settings.sweep:
        plain = {key: value for key, value in table.items() if key != "sweep"}
        _check_sweep(sweep, plain)
        if (size := math.prod(map(len, sweep.values()))) > limit:
            raise UsageError(f"the sweep has {size:,} cases, over the limit of {limit:,}", "raise limits.cells")
        choices = [dict(zip(sweep, values, strict=True)) for values in itertools.product(*sweep.values())]
        variants = {_variant_name(name, choice): convert(_fill(plain, choice), CaseSettings) for choice in choices}
    folder = posixpath.dirname(file) or "."
    return [Case(**structs.asdict(each), name=title, folder=folder, file=file) for title, each in variants.items()]


def _check_sweep(sweep: Mapping[str, tuple[str, ...]], table: RawTable) -> None:
    for key, values in sweep.items():
        if not values:
            raise UsageError(f"sweep.{key} is empty", "list its values")
        if _fill(table, {key: ""}) == table:
            raise UsageError(f"nothing uses sweep.{key}", f"write {{{key}}} in args, flags, env or command")


def _variant_name(name: str, choice: Mapping[str, str]) -> str:
    def escaped(value: str) -> str:
        return re.sub(r"[^\w.+-]|\.$", lambda match: "".join(f"%{byte:02X}" for byte in match[0].encode()), value)

    variant = f"{name}@" + ",".join(f"{key}={escaped(value)}" for key, value in choice.items())
    check_name(variant)
    return variant


def _fill(value: Any, choice: Mapping[str, str]) -> Any:
    if isinstance(value, str):
        return re.sub(r"\{([\w-]+)\}", lambda match: choice.get(match[1], match[0]), value)
    if isinstance(value, list):
        return [_fill(item, choice) for item in value]
    if isinstance(value, dict):
        return {key: _fill(item, choice) for key, item in value.items()}
    return value
