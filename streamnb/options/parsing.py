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

_SECTIONS: dict[str, type[Options]] = {**GROUPS, **COMMANDS}
_EVERY_OPTION = {name for kind in COMMANDS.values() for name in kind.model_fields} - {"config"}
_PLAINER = {
    "bool_parsing": "should be true or false",
    "bool_type": "should be true or false",
    "float_parsing": "should be a number",
    "float_type": "should be a number",
    "int_from_float": "should be a whole number",
    "int_parsing": "should be a whole number",
    "int_type": "should be a whole number",
    "missing": "has too few values",
    "string_too_short": "should not be empty",
    "string_type": "should be text",
    "too_long": "has too many values",
    "too_short": "should not be empty",
    "tuple_type": "should be a list",
}
"""By pydantic's type of error, where its own message speaks of Python."""


def flag_of(name: str) -> str:
    return "--" + name.rstrip("_").replace("_", "-")


def parse_command(command: str, given: Mapping[str, Any]) -> Command:
    """A None counts as not given. What is given beats what the config file says."""
    given = {name: value for name, value in given.items() if value is not None}
    path = given.get("config")
    is_path = isinstance(path, str | os.PathLike) and path != ""
    from_file = _read_config(os.fspath(given["config"]), command) if is_path else {}
    origins = dict.fromkeys(from_file.keys() - given.keys(), f"{path}: ")
    return parse(COMMANDS[command], from_file | given, origins)


def parse(kind: type[T], given: Mapping[str, Any], origins: Mapping[str, str] | None = None) -> T:
    """`origins` starts the message about an option that was not given directly."""
    for name in given:
        if name not in kind.model_fields:
            raise UsageError(f"Unknown option '{name}'.{_suggestion(name, kind.model_fields)}")
    try:
        return kind(**given)
    except ValidationError as error:
        first = error.errors()[0]
    problem = first["msg"].removeprefix("Value error, ").removeprefix("Input ")
    if not first["loc"]:  # A rule about several options, which names them itself.
        raise UsageError(f"{problem}.")
    name = str(first["loc"][0])
    argument = kind.argument_name(name) if issubclass(kind, Command) else None
    called = argument or flag_of(name)
    if name not in given:
        raise UsageError(f"{called} is required.")
    origin, problem = (origins or {}).get(name, ""), _PLAINER.get(first["type"], problem)
    raise UsageError(f"{origin}{called} {_shown(given[name])}: {problem}.")


def _shown(value: Any) -> str:
    values = value if isinstance(value, list | tuple) and value else [value]
    return " ".join(map(repr, values))[:80]


def _read_config(path: str, command: str) -> dict[str, Any]:
    """A command's section beats the groups' sections, which beat the keys at the top.

    Every section is checked, so that a mistake shows on the first run of any command.
    """
    document = _load_toml(path)
    sections = {
        title: document.pop(title) for title in _SECTIONS if isinstance(document.get(title), dict)
    }
    options = _checked_keys(document, _EVERY_OPTION, path)
    for title, section in sections.items():
        keys = _checked_keys(section, _SECTIONS[title].model_fields, f"{path} [{title}]")
        if title in GROUPS or title == command:
            options |= keys
    return {name: options[name] for name in options if name in COMMANDS[command].model_fields}


def _load_toml(path: str) -> dict[str, Any]:
    try:
        return tomllib.loads(locations.read(locations.absolute(path)).decode("utf-8-sig"))
    except StorageError as error:
        raise UsageError(str(error)) from None
    except ValueError as error:
        raise UsageError(f"{path} is not valid TOML: {error}.") from None


def _checked_keys(section: Mapping[str, Any], known: Collection[str], where: str) -> dict[str, Any]:
    """The section by option name. A key is spelt as its flag is, or with underscores."""
    names = {name.rstrip("_"): name for name in known if name != "config"}
    options = {}
    for key, value in section.items():
        name = names.get(key.replace("-", "_"))
        if name is None:
            raise UsageError(f"{where}: {_fault_of_key(key, value, names)}")
        if name in options:
            raise UsageError(f"{where}: '{key}' is given twice.")
        options[name] = value
    return options


def _fault_of_key(key: str, value: Any, known: Collection[str]) -> str:
    if key.replace("-", "_") in _EVERY_OPTION:
        return f"'{key}' does not belong here. Keys for every command go above the first section."
    if isinstance(value, dict):
        return f"unknown section [{key}].{_suggestion(key, [*_SECTIONS, *known])}"
    return f"unknown option '{key}'.{_suggestion(key, known)}"


def _suggestion(name: str, known: Collection[str]) -> str:
    close = difflib.get_close_matches(name, known, 1)
    return f" Did you mean '{close[0]}'?" if close else ""
