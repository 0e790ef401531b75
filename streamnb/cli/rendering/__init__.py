"""Results as plain lines for a person. Users' text is never treated as markup."""

from collections.abc import Callable
from typing import Any

from streamnb.cli.rendering import changes, insight, inspection, predictions
from streamnb.cli.rendering.layout import Lines
from streamnb.strings import printable

# By name, so that printing one result does not import every job.
_DESCRIBERS: dict[str, Callable[[Any], Lines]] = {
    "Change": changes.change,
    "Learned": changes.learned,
    "Pruned": changes.pruned,
    "Classified": predictions.classified,
    "Reclassified": predictions.reclassified,
    "Evaluation": predictions.evaluation,
    "Explanation": insight.explanation,
    "Generated": insight.generated,
    "Words": insight.words,
    "History": inspection.history,
    "Info": inspection.info,
    "Verified": inspection.verified,
}


def describe(result: object) -> str:
    lines = _DESCRIBERS[type(result).__name__](result)
    return "\n".join(map(printable, lines)).strip("\n")
