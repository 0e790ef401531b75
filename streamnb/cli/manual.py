"""What `--help` and the reference page say, taken from the options classes."""

import inspect
from dataclasses import dataclass
from typing import Any, Literal, get_args, get_origin

from pydantic.fields import FieldInfo

from streamnb.options.commands import COMMANDS
from streamnb.options.groups import GROUPS
from streamnb.options.parsing import flag_of

ARGUMENT, OWN = "argument", "options"
SECTIONS = (ARGUMENT, OWN, *GROUPS)

_PLACEHOLDERS = {
    "at": "N",
    "bad_rows": "FILE",
    "batch": "NAME",
    "char_ngrams": "MIN MAX",
    "check": "INPUT",
    "class_": "CLASS",
    "config": "FILE",
    "encoding": "NAME",
    "errors": "FILE",
    "from_": "INPUT",
    "hash_bits": "BITS",
    "id": "COLUMN",
    "keep": "COLUMN",
    "label": "COLUMN",
    "max_drop": "SHARE",
    "min_probability": "P",
    "model": "DIR",
    "output": "PATH",
    "partition_mb": "MB",
    "report": "FILE",
    "scheduler": "ADDRESS",
    "shard": "I/N",
    "split_shares": "TRAIN DEV TEST",
    "text": "COLUMN",
    "where": "COLUMN=VALUE",
}
"""Any other whole number is N, and anything else goes by the last word of its name."""

_SECTION_OF = {name: title for title, group in GROUPS.items() for name in group.model_fields}


@dataclass(frozen=True)
class Option:
    """An option as the command line has it."""

    name: str
    section: str
    placeholder: str
    """One word for each value that it takes, so none for a switch."""
    help: str
    is_repeatable: bool = False
    is_on_by_default: bool = False

    @property
    def flag(self) -> str:
        return flag_of(self.name)

    @property
    def spelling(self) -> str:
        if self.section == ARGUMENT:
            return self.placeholder + "..." * self.is_repeatable
        if self.is_on_by_default:
            return f"{self.flag}, {flag_of(f'no_{self.name}')}"
        return f"{self.flag} {self.placeholder}".strip()


JSON = Option("json", OWN, "", "Print the result as one JSON object.")


def description_of(command: str) -> str:
    return _for_the_shell(inspect.cleandoc(COMMANDS[command].__doc__ or ""))


def usage_of(command: str) -> str:
    kind = COMMANDS[command]
    words = ["streamnb", command]
    for option in options_of(command):
        is_required = option is not JSON and kind.model_fields[option.name].is_required()
        if is_required or (option.name == "inputs" and command != "tune"):
            words.append(option.spelling)
        elif option.section == ARGUMENT:
            words.append(f"[{option.spelling}]")
    return " ".join([*words, "[OPTIONS]"])


def options_of(command: str) -> list[Option]:
    """Section by section, with a command's own options before those that it inherits."""
    kind = COMMANDS[command]
    declared = [name for base in kind.__mro__ for name in inspect.get_annotations(base)]
    names = dict.fromkeys([*kind.positional, *declared])
    options = [_option(command, name) for name in names if name in kind.model_fields]
    return sorted([*options, JSON], key=lambda option: SECTIONS.index(option.section))


def _option(command: str, name: str) -> Option:
    kind = COMMANDS[command]
    field = kind.model_fields[name]
    hint = _bare(field.annotation)
    is_repeatable = name == "inputs" or get_args(hint)[1:] == (...,)
    if argument := kind.argument_name(name):
        return Option(name, ARGUMENT, argument, _help(field), is_repeatable)
    placeholder = _PLACEHOLDERS.get(name, "N" if hint is int else name.split("_")[-1].upper())
    if get_origin(hint) is Literal and name != "prior":
        placeholder = "CHOICE"
    return Option(
        name,
        _SECTION_OF.get(name, OWN),
        "" if hint is bool else placeholder,
        _help(field, get_args(hint) if placeholder == "CHOICE" else ()),
        is_repeatable,
        is_on_by_default=field.default is True,
    )


def _help(field: FieldInfo, choices: tuple[str, ...] = ()) -> str:
    sentences = [_for_the_shell(field.description or "")]
    if choices:
        sentences.append(f"One of: {', '.join(choices)}.")
    default = None if field.is_required() else field.default
    if default and not isinstance(default, bool):
        values = default if isinstance(default, tuple) else (default,)
        sentences.append(f"Default: {' '.join(map(str, values))}.")
    return " ".join(sentences)


def _for_the_shell(docstring: str) -> str:
    """A docstring ends with whatever applies to Python alone."""
    return docstring.partition("In Python")[0].strip()


def _bare(hint: Any) -> Any:
    """The type without its validators; of a union, its first member."""
    if get_origin(hint) in (None, Literal, tuple):
        return hint
    return _bare(get_args(hint)[0])
