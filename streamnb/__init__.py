"""Naive Bayes text classification for corpora larger than memory."""

import importlib
from typing import TYPE_CHECKING, Any

from streamnb.errors import (
    CheckFailedError,
    InputError,
    ModelError,
    OutputError,
    StreamnbError,
    UsageError,
)
from streamnb.version import __version__

if TYPE_CHECKING:
    from streamnb.jobs.classify import classify
    from streamnb.jobs.evaluate import evaluate
    from streamnb.jobs.explain import explain
    from streamnb.jobs.forget import forget
    from streamnb.jobs.generate import generate
    from streamnb.jobs.history import history
    from streamnb.jobs.info import info
    from streamnb.jobs.merge import merge
    from streamnb.jobs.prune import prune
    from streamnb.jobs.reclassify import reclassify
    from streamnb.jobs.rollback import rollback
    from streamnb.jobs.train import train
    from streamnb.jobs.tune import tune
    from streamnb.jobs.update import update
    from streamnb.jobs.verify import verify
    from streamnb.jobs.words import words
    from streamnb.model import Model, load

__all__ = [
    "CheckFailedError",
    "InputError",
    "Model",
    "ModelError",
    "OutputError",
    "StreamnbError",
    "UsageError",
    "__version__",
    "classify",
    "evaluate",
    "explain",
    "forget",
    "generate",
    "history",
    "info",
    "load",
    "merge",
    "prune",
    "reclassify",
    "rollback",
    "train",
    "tune",
    "update",
    "verify",
    "words",
]


def __getattr__(name: str) -> Any:
    """Import on first use, so that `streamnb --help` loads neither numba nor Dask."""
    if name not in __all__:
        raise AttributeError(f"module 'streamnb' has no attribute '{name}'")
    module = "model" if name in ("Model", "load") else f"jobs.{name}"
    return getattr(importlib.import_module(f"streamnb.{module}"), name)


def __dir__() -> list[str]:
    return __all__
