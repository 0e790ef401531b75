"""Compile bytecode and kernels beforehand, as an installed and once used streamnb has them."""

import compileall
import contextlib
import importlib
import inspect
import pkgutil

from benchmarks.processes import ROOT, in_child


def warm_up() -> None:
    for package in ("streamnb", "benchmarks"):
        compileall.compile_dir(ROOT / package, quiet=1)
    in_child(_compile_kernels)


def _compile_kernels() -> None:
    from streamnb import kernels

    for found in pkgutil.iter_modules(kernels.__path__, "streamnb.kernels."):
        module = importlib.import_module(found.name)
        for _, function in inspect.getmembers(module, inspect.isfunction):
            if hasattr(function, "__wrapped__") and function.__module__ == found.name:
                # A kernel compiles at its first call, before it looks at the arguments.
                with contextlib.suppress(TypeError):
                    function()
