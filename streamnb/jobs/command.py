"""Make a job, which takes one options object, callable with those options as keywords."""

import functools
import inspect
from collections.abc import Callable
from inspect import Parameter
from typing import Any, ParamSpec, Protocol, TypeVar, overload

from pydantic.fields import FieldInfo

from streamnb.errors import UsageError
from streamnb.options.commands import COMMANDS, Command
from streamnb.options.parsing import parse_command

P = ParamSpec("P")
C = TypeVar("C", bound=Command)
R = TypeVar("R")
R_co = TypeVar("R_co", covariant=True)


class Function(Protocol[P, R_co]):
    """A command, as editors and type checkers see it.

    The first form lists the options. The second admits what is converted when the command
    runs, such as a Path for a string or one column for several, so that it is not flagged.
    """

    @overload
    def __call__(self, first: Any, /, *arguments: P.args, **options: P.kwargs) -> R_co: ...

    @overload
    def __call__(self, *arguments: Any, **options: Any) -> R_co: ...


def command(options: Callable[P, C]) -> Callable[[Callable[[C], R]], Function[P, R]]:
    """`options` is the job's options class, from which editors learn its keywords."""

    def decorate(job: Callable[[C], R]) -> Any:
        kind = COMMANDS[job.__name__]
        assert kind.__name__ == options.__name__

        @functools.wraps(job)
        def run(*arguments: Any, **keywords: Any) -> R:
            names = kind.positional[: len(arguments)]
            if len(arguments) > len(names) or keywords.keys() & set(names):
                raise UsageError(
                    f"{job.__name__}() takes {', '.join(kind.positional)} by position, each once. "
                    "Put several inputs in a list."
                )
            given = dict(zip(names, arguments, strict=True)) | keywords
            return job(parse_command(job.__name__, given))  # type: ignore[arg-type]

        run.__doc__ = _help(kind)
        signature = _signature(kind, job.__annotations__["return"])
        run.__signature__ = signature  # type: ignore[attr-defined]
        return run

    return decorate


def _signature(kind: type[Command], result: Any) -> inspect.Signature:
    """A required option defaults to None, since a `config` file may give it."""
    parameters = [
        Parameter(
            name,
            Parameter.POSITIONAL_OR_KEYWORD if name in kind.positional else Parameter.KEYWORD_ONLY,
            default=None if field.is_required() else field.default,
        )
        for name, field in _fields(kind).items()
    ]
    return inspect.Signature(parameters, return_annotation=result)


def _help(kind: type[Command]) -> str:
    options = [f"{name}\n    {field.description}" for name, field in _fields(kind).items()]
    return "\n".join([inspect.getdoc(kind) or "", "", "Parameters", "----------", *options])


def _fields(kind: type[Command]) -> dict[str, FieldInfo]:
    """Those that may be passed by position come first."""
    return {name: kind.model_fields[name] for name in (*kind.positional, *kind.model_fields)}
