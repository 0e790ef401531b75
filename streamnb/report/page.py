"""Choose what the report shows, and fill its template."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import jinja2

from streamnb.bayes.metrics import Metrics
from streamnb.model import Model
from streamnb.outputs.guards import REPORT_MARK
from streamnb.report import charts
from streamnb.report.highlights import highlight_mistakes
from streamnb.strings import counted, printable

_CLASSES_IN_DETAIL = 24
_COMMONEST_CONFUSIONS = 12
_WORDS_FOR_A_CLASS = 10


def render_report(
    model: Model,
    metrics: Metrics,
    held_out: Metrics | None,
    left_out: Metrics | None,
    worst: Sequence[Mapping[str, Any]],
) -> str:
    """One HTML page that needs no other file. `worst` are rows as `--errors` writes them."""
    detailed = _most_confused(metrics)
    is_partial = len(detailed) < len(metrics.classes)
    return _template().render(
        mark=REPORT_MARK.decode(),
        model=model,
        metrics=metrics,
        held_out=held_out,
        left_out=left_out,
        n_detailed=len(detailed),
        heat_map=charts.confusion_heat_map(metrics, detailed),
        overview=charts.confusion_overview(metrics) if is_partial else None,
        reliability=charts.reliability_plot(metrics),
        confusions=metrics.confusions[:_COMMONEST_CONFUSIONS],
        n_mistakes=sum(confusion.documents for confusion in metrics.confusions),
        classes=sorted(metrics.classes.items(), key=lambda item: item[1].f1),
        top_words={
            label: model.words(class_=label, top=_WORDS_FOR_A_CLASS)
            for label in detailed
            if label in model.table.classes
        },
        mistakes=list(zip(worst, highlight_mistakes(model, worst), strict=True)),
    )


def _most_confused(metrics: Metrics) -> list[str]:
    """As many classes as a heat map can name: both sides of the commonest confusions first."""
    confused = (side for pair in metrics.confusions for side in (pair.label, pair.prediction))
    ranked = dict.fromkeys([*filter(None, confused), *metrics.classes])
    return sorted(list(ranked)[:_CLASSES_IN_DETAIL])


def _odds(odds: float) -> str:
    return "∞" if math.isinf(odds) else f"{odds:,.{1 if odds < 10 else 0}f}"


def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("streamnb.report", ""),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        counted=counted,
        number="{:,}".format,
        odds=_odds,
        percent="{:.1%}".format,
        printable=lambda value: printable(str(value)),
    )
    return environment.get_template("page.html")
