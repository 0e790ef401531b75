"""Parse the command line into the options that were given.

Values stay as they were typed. The options classes convert and check them, so that a flag, a
TOML key and a Python keyword accept the same values.
"""

import inspect
from collections.abc import Callable, Sequence
from typing import Annotated, Any

from cyclopts import App, CycloptsError, Group, Parameter, UnknownOptionError, UnusedCliTokensError

from streamnb.cli import manual
from streamnb.errors import UsageError, some
from streamnb.options.commands import COMMANDS
from streamnb.version import __version__

_GROUPS = {
    section: Group(section.capitalize(), sort_key=place)
    for place, section in enumerate(manual.SECTIONS)
}
_FIXED_TYPES: list[Any] = [bool, str, tuple[str, str], tuple[str, str, str]]
"""By the number of values that a flag takes."""


def parse_arguments(arguments: Sequence[str]) -> tuple[str, dict[str, Any]] | None:
    """The command and its options; None if the help or the version was printed instead."""
    command = arguments[0] if arguments and arguments[0] in COMMANDS else None
    receiver = _receiver(manual.options_of(command) if command else [])
    app = _app(command, receiver)
    try:
        function, bound, _ = app.parse_args(arguments, exit_on_error=False, print_error=False)
    except CycloptsError as error:
        raise _usage_error(error, command) from None
    if command and function is receiver:
        return command, dict(bound.arguments)
    function(*bound.args, **bound.kwargs)
    return None


def _app(command: str | None, receiver: Callable[[], None]) -> App:
    """Only the command that was named is built in full, which shortens every start."""
    app = App(
        name="streamnb",
        help="Naive Bayes text classification for corpora larger than memory.",
        usage="Usage: streamnb COMMAND [ARGUMENT...] --model DIR [OPTIONS]",
        help_epilogue=None if command else "`streamnb COMMAND --help` lists a command's options.",
        help_format="plaintext",
        version=__version__,
        # Otherwise `rollback --version 3` would print ours, and succeed.
        version_flags=() if command else "--version",
    )
    for place, name in enumerate([command] if command else COMMANDS):
        usage = f"Usage: {manual.usage_of(name)}" if command else None
        description = manual.description_of(name)
        app.command(
            receiver, name=name, usage=usage, help=description, sort_key=place, version_flags=()
        )
    return app


def _usage_error(error: CycloptsError, command: str | None) -> UsageError:
    problem = " ".join(str(error).split())
    if isinstance(error, UnusedCliTokensError):
        problem = f"Too many arguments: {some(error.unused_tokens or (), 3)}."
        problem += " Put the text in quotes." if command == "explain" else ""
    if isinstance(error, UnknownOptionError) and command in ("explain", "words", "generate"):
        problem += " A text that starts with a dash goes last, after `--`."
    asking = f"streamnb {command} --help" if command else "streamnb --help"
    return UsageError(f"{problem} See `{asking}`.")


def _receiver(options: Sequence[manual.Option]) -> Callable[[], None]:
    """A function that is never called: its signature is how cyclopts learns the options."""

    def receiver() -> None: ...

    parameters = [_parameter(option) for option in options]
    vars(receiver)["__signature__"] = inspect.Signature(parameters)
    receiver.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return receiver


def _parameter(option: manual.Option) -> inspect.Parameter:
    """Nothing is required here, since a config file may give it."""
    is_argument = option.section == manual.ARGUMENT
    details = Parameter(
        name=option.placeholder if is_argument else option.flag,
        metavar=option.placeholder or None,
        help=option.help,
        group=_GROUPS[option.section],
        negative=None if option.is_on_by_default else (),
        show_default=False,
        json_list=False,
    )
    if is_argument and option.is_repeatable:
        return inspect.Parameter(
            option.name, inspect.Parameter.VAR_POSITIONAL, annotation=Annotated[str, details]
        )
    kind = inspect.Parameter.POSITIONAL_ONLY if is_argument else inspect.Parameter.KEYWORD_ONLY
    n_values = len(option.placeholder.split())
    hint: Any = list[str] if option.is_repeatable else _FIXED_TYPES[n_values]

    return inspect.Parameter(
        option.name, kind, default=None, annotation=Annotated[hint | None, details]
    )
