"""Build the command line from the options classes."""

import inspect
from collections.abc import Sequence
from typing import Annotated, Any, Literal, get_args, get_origin

from cyclopts import App, CycloptsError, Group, Parameter
from pydantic.fields import FieldInfo

from streamnb.errors import UsageError
from streamnb.options import groups
from streamnb.options.commands import COMMANDS, Command
from streamnb.options.parsing import flag_of
from streamnb.version import __version__

_OWN = Group("Options", sort_key=1)
_ARGUMENTS = Group("Argument", sort_key=0)
_GROUPS = {
    name: group
    for place, (title, kind) in enumerate(groups.GROUPS.items(), 2)
    for group in [Group(title.capitalize(), sort_key=place)]
    for name in kind.model_fields
}
_SPELT_AS: dict[str, Any] = {
    "inputs": tuple[str, ...],
    "scheduler": str,
    "prior": str,
    "shard": str,
    "document": str,
}
"""Options that Python may also give as objects."""


def parse_arguments(arguments: Sequence[str]) -> tuple[str, dict[str, Any]] | None:
    """The command and the options that were given; None if help was printed instead."""
    app = App(
        name="streamnb",
        help="Naive Bayes text classification for corpora larger than memory.",
        version=__version__,
        help_format="plaintext",
    )
    asked = arguments[0] if arguments else None
    names = [asked] if asked in COMMANDS else list(COMMANDS)
    for place, name in enumerate(names):
        stub = _stub(COMMANDS[name] if name == asked else None)
        app.command(
            stub, name=name, help=inspect.cleandoc(COMMANDS[name].__doc__ or ""), sort_key=place
        )
    try:
        function, bound, _ = app.parse_args(arguments, exit_on_error=False, print_error=False)
    except CycloptsError as error:
        hint = f"streamnb {asked} --help" if asked in COMMANDS else "streamnb --help"
        raise UsageError(f"{' '.join(str(error).split())} See `{hint}`.") from None
    if not hasattr(function, "is_stub"):
        function(*bound.args, **bound.kwargs)
        return None
    return names[0], dict(bound.arguments)


def _stub(kind: type[Command] | None) -> Any:
    """A function that is never called, whose signature tells cyclopts the options."""

    def stub() -> None: ...

    parameters = []
    if kind:
        argument = kind.positional[0] if kind.positional[0] != "model" else None
        own = [name for name in kind.model_fields if name not in _GROUPS and name != argument]
        first = [name for name in ("model", "output") if name in own]
        names = dict.fromkeys([*filter(None, [argument]), *first, *own, *kind.model_fields])
        parameters = [_parameter(name, kind.model_fields[name], name == argument) for name in names]
        as_json = FieldInfo(
            annotation=bool, default=False, description="Print the result as one JSON object."
        )
        parameters.append(_parameter("json", as_json, False))
    stub.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    stub.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    stub.is_stub = True  # type: ignore[attr-defined]
    return stub


def _parameter(name: str, field: FieldInfo, is_argument: bool) -> inspect.Parameter:
    """None is required here, since a config file may give it."""
    hint = _SPELT_AS.get(name) or _bare(field.annotation)
    is_many = get_args(hint)[1:] == (...,)
    default = None if field.is_required() else field.default
    shown = " ".join(map(str, default)) if isinstance(default, tuple) else default
    has_default = shown not in (None, "") and hint is not bool
    flag = Parameter(
        name=name.strip("_").upper() if is_argument else flag_of(name),
        help=f"{field.description}{f' [default: {shown}]' if has_default else ''}",
        group=_ARGUMENTS if is_argument else _GROUPS.get(name, _OWN),
        negative=None if default is True else (),
        show_default=False,
    )
    if is_argument and is_many:
        return inspect.Parameter(
            name, inspect.Parameter.VAR_POSITIONAL, annotation=Annotated[str | None, flag]
        )
    kind = inspect.Parameter.POSITIONAL_ONLY if is_argument else inspect.Parameter.KEYWORD_ONLY
    optional = (list[str] if is_many else hint) | None
    return inspect.Parameter(name, kind, default=None, annotation=Annotated[optional, flag])


def _bare(hint: Any) -> Any:
    """Without validators and None: cyclopts only converts, and the options class checks."""
    origin, inner = get_origin(hint), get_args(hint)
    if origin is tuple:
        return tuple[*(item if item is ... else _bare(item) for item in inner)]  # type: ignore[misc]
    return hint if origin in (None, Literal) else _bare(inner[0])
