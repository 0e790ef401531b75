"""Turn keywords and a TOML file into checked options, with errors that name the option."""

import difflib
import os
import tomllib
from collections.abc import Collection, Mapping
from typing import Any, TypeVar

from pydantic import ValidationError

from streamnb import locations
from streamnb.errors import StorageError, UsageError
from streamnb.options.commands import COMMANDS, Command
from streamnb.options.groups import GROUPS, Options

T = TypeVar("T", bound=Options)


def flag_of(name: str) -> str:
    return "--" + name.rstrip("_").replace("_", "-")


def parse_command(command: str, given: Mapping[str, Any]) -> Command:
    """A None counts as not given."""
    given = {name: value for name, value in given.items() if value is not None}
    path = given.get("config")
    from_file = (
        _read_config(os.fspath(path), command) if isinstance(path, str | os.PathLike) else {}
    )
    origins = dict.fromkeys(from_file.keys() - given.keys(), f"{path}: ")
    return parse(COMMANDS[command], from_file | given, origins)


def parse(kind: type[T], given: Mapping[str, Any], origins: Mapping[str, str] = {}) -> T:
    for name in given:
        if name not in kind.model_fields:
            raise _unknown("", name, kind.model_fields)
    try:
        return kind(**given)
    except ValidationError as error:
        first = error.errors()[0]
    problem = first["msg"].removeprefix("Value error, ").removeprefix("Input ")
    if not first["loc"]:
        raise UsageError(f"{problem}.")
    name = str(first["loc"][0])
    if name not in given:
        is_argument = name != "model" and name in getattr(kind, "positional", ())[:1]
        raise UsageError(
            f"{name.strip('_').upper() if is_argument else flag_of(name)} is required."
        )
    shown = repr(given[name])[:80]
    raise UsageError(f"{origins.get(name, '')}{flag_of(name)} {shown}: {problem}.")


def _read_config(path: str, command: str) -> dict[str, Any]:
    """Keys at the top, or under a group's name, serve every command that has the option."""
    try:
        document = tomllib.loads(locations.read(locations.absolute(path)).decode("utf-8-sig"))
    except StorageError as error:
        raise UsageError(str(error)) from None
    except ValueError as error:
        raise UsageError(f"{path} is not valid TOML: {error}.") from None
    every = {name for kind in COMMANDS.values() for name in kind.model_fields} - {"config"}
    sections = {
        name: document.pop(name)
        for name in (*GROUPS, *COMMANDS)
        if isinstance(document.get(name), dict)
    }
    options = _checked_keys(document, every, f"{path}: ", (*GROUPS, *COMMANDS))
    for name, section in sections.items():
        keys = _checked_keys(section, (GROUPS | COMMANDS)[name].model_fields, f"{path} [{name}]: ")
        if name in GROUPS or name == command:
            options |= keys
    return {name: options[name] for name in options if name in COMMANDS[command].model_fields}


def _checked_keys(
    section: Mapping[str, Any], known: Collection[str], origin: str, others: Collection[str] = ()
) -> dict[str, Any]:
    names = {name.rstrip("_"): name for name in known}
    for key in section:
        if key.replace("-", "_") not in names:
            raise _unknown(origin, key, [*names, *others])
    return {names[key.replace("-", "_")]: value for key, value in section.items()}


def _unknown(origin: str, name: str, known: Collection[str]) -> UsageError:
    close = difflib.get_close_matches(name, known, 1)
    advice = f" Did you mean '{close[0]}'?" if close else ""
    return UsageError(f"{origin}{'unknown' if origin else 'Unknown'} option '{name}'.{advice}")
