"""The decorators that turn annotated functions into cached, GIL-free machine code."""

import contextlib
import functools
import pickle
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, ParamSpec, TypeVar, cast, get_args, get_origin

import mmh3
import numba
from numba.core.compiler_lock import global_compiler_lock

from streamnb.progress import log

P = ParamSpec("P")
R = TypeVar("R")

# Kernels never allocate, so they need no reference counts, which are atomic and slow.
_OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
_SCALARS = {int: numba.int64, float: numba.float64, bool: numba.boolean}
_lock = threading.Lock()


def helper(function: Callable[P, R]) -> Callable[P, R]:
    """Mark a function that only kernels call."""
    return cast(Callable[P, R], numba.njit(forceinline=True, **_OPTIONS)(function))


def kernel(function: Callable[P, R]) -> Callable[P, R]:
    """Compile on first call, for the one signature that the annotations give."""
    compiled: Any = None

    @functools.wraps(function)
    def call(*arguments: Any) -> Any:
        nonlocal compiled
        if compiled is None:
            with _lock:
                compiled = compiled or _compile(function)
        return compiled(*arguments)

    return cast(Callable[P, R], call)


def _compile(function: Callable[..., Any]) -> Any:
    signature = tuple(
        _numba_type(hint) for name, hint in function.__annotations__.items() if name != "return"
    )
    # numba names cache files after the function, and misses edits to helpers in other files.
    function.__qualname__ = f"{function.__name__}_{_fingerprint()}"
    dispatcher = numba.njit(**_OPTIONS)(function)
    with contextlib.suppress(RuntimeError):  # Nowhere is writable: compile in every process.
        dispatcher.enable_caching()
    if not _load_cached(dispatcher, signature):
        _announce_once()
        try:
            dispatcher.compile(signature)
        except (EOFError, pickle.UnpicklingError):  # A crash left a cache file cut short.
            dispatcher.recompile()
            dispatcher.compile(signature)
        except OSError:  # The cache could not be saved; the code is compiled all the same.
            if not dispatcher.signatures:
                raise
    dispatcher.disable_compile()
    return dispatcher


def _load_cached(dispatcher: Any, signature: tuple[Any, ...]) -> bool:
    """numba's public way first imports its whole compiler, which takes a quarter of a second.

    Whatever goes wrong here, a numba without these private names included, that way is next.
    """
    with contextlib.suppress(Exception), global_compiler_lock:
        if compiled := dispatcher._cache._load_overload(signature, dispatcher.targetctx):
            dispatcher.add_overload(compiled)
    return bool(dispatcher.signatures)


def _numba_type(hint: Any) -> Any:
    if hint in _SCALARS:
        return _SCALARS[hint]
    written = get_origin(hint) is Annotated
    array = get_args(hint)[0] if written else hint
    (element,) = get_args(get_args(array)[-1]) or get_args(array)
    return numba.types.Array(numba.from_dtype(element), 1, "C", readonly=not written)


@functools.cache
def _fingerprint() -> str:
    sources = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
    return f"{mmh3.hash(sources, bool(numba.config.BOUNDSCHECK), signed=False):08x}"


@functools.cache
def _announce_once() -> None:
    log.info("Compiling kernels for this machine. Each is compiled once, when first needed.")
