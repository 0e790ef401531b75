"""The report's charts, as inline SVG whose labels stay text for the browser to draw."""

import io
import unicodedata
import warnings
from collections.abc import Iterator, Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import PowerNorm
from matplotlib.figure import Figure

from streamnb.bayes.metrics import BINS, Metrics
from streamnb.kernels.arrays import Floats
from streamnb.strings import printable

_BLUE, _GREY = "#1f5fa8", "#8a929c"
_LONGEST_LABEL = 30
_INCHES_FOR_A_LETTER = 0.08
_OVERVIEW_CELLS = 100


def confusion_heat_map(metrics: Metrics, labels: Sequence[str]) -> str:
    """The given classes against each other, shaded by each cell's share of its true class."""
    counts = _confusion_matrix(metrics, {label: place for place, label in enumerate(labels)})
    sizes = np.array([max(metrics.classes[label].documents, 1) for label in labels])
    shares, names = counts / sizes[:, None], [_shortened(label) for label in labels]
    side = max(0.33 * len(labels), 2.4)
    margin = 0.55 + _INCHES_FOR_A_LETTER * max(map(_width, names))
    axes = _square_axes(side, margin)
    _shade(axes, shares)
    # Anchored, so that a label ends at its tick whatever font the browser finds for it.
    style: dict[Any, Any] = {"parse_math": False, "fontsize": 9, "ha": "right", "va": "center"}
    centres = np.arange(len(labels)) + 0.5
    axes.set_xticks(centres, names, rotation=90, rotation_mode="anchor", **style)
    axes.set_yticks(centres, names, **style)
    for row, column in np.argwhere(counts).tolist():
        axes.text(
            column + 0.5,
            row + 0.5,
            _abbreviated(int(counts[row, column])),
            color="white" if shares[row, column] > 0.4 else "black",
            fontsize=7.5 if len(labels) > 5 else 11,
            ha="center",
            va="center",
        )
    return _svg(axes, "heat-map")


def confusion_overview(metrics: Metrics) -> str:
    """Every class, unnamed. Neighbours share a cell where each would be too small to see."""
    n_classes = len(metrics.classes)
    step = -(-n_classes // _OVERVIEW_CELLS)
    places = {label: number // step for number, label in enumerate(metrics.classes)}
    counts = _confusion_matrix(metrics, places)
    axes = _square_axes(4.4, 0.7)
    _shade(axes, counts / np.maximum(counts.sum(1, keepdims=True), 1), step, rasterized=True)
    return _svg(axes, "overview")


def reliability_plot(metrics: Metrics) -> str:
    """Accuracy against stated probability, over the number of documents in each bin."""
    stated, right, documents = np.array(
        [(found.probability, found.accuracy, found.documents) for found in metrics.reliability]
    ).T
    figure = Figure(figsize=(5.1, 5.1))
    curve, bars = figure.subplots(2, sharex=True, height_ratios=(4, 1))
    figure.subplots_adjust(left=0.18, right=0.97, bottom=0.1, top=0.98, hspace=0.08)
    curve.plot((0, 1), (0, 1), "--", color=_GREY, linewidth=1)
    curve.plot(stated, right, color=_BLUE, linewidth=1)
    curve.scatter(stated, right, 10 + 110 * np.sqrt(documents / documents.max()), color=_BLUE)
    curve.set(xlim=(-0.03, 1.03), ylim=(-0.03, 1.03), ylabel="Share that was right")
    bars.hist(stated, BINS, range=(0, 1), weights=documents, color=_GREY, rwidth=0.9)
    bars.set(xlabel="Probability of the prediction", ylabel="Documents")
    bars.yaxis.set_major_formatter(lambda count, _: _abbreviated(count))
    for axes in (curve, bars):
        axes.spines[["top", "right"]].set_visible(False)
    return _svg(curve, "reliability")


def _confusion_matrix(metrics: Metrics, places: dict[str, int]) -> Floats:
    """Documents by the place of their label (rows) and of their prediction (columns)."""
    size = max(places.values()) + 1
    counts = np.zeros((size, size))
    for label, prediction, documents in _outcomes(metrics):
        if label in places and prediction in places:
            counts[places[label], places[prediction]] += documents
    return counts


def _outcomes(metrics: Metrics) -> Iterator[tuple[str, str | None, int]]:
    for label, measures in metrics.classes.items():
        yield label, label, round(measures.recall * measures.documents)
    for confusion in metrics.confusions:
        yield confusion.label, confusion.prediction, confusion.documents


def _square_axes(side: float, margin: float) -> Axes:
    """Sizes are in inches. The margin, left and below, holds the labels."""
    whole = margin + side + 0.15
    figure = Figure(figsize=(whole, whole))
    figure.supxlabel("Prediction", x=(margin + side / 2) / whole, y=0.05 / whole, fontsize=10)
    figure.supylabel("Label", y=(margin + side / 2) / whole, x=0.05 / whole, fontsize=10)
    return figure.add_axes((margin / whole, margin / whole, side / whole, side / whole))


def _shade(axes: Axes, shares: Floats, step: int = 1, rasterized: bool = False) -> None:
    edges, is_diagonal = np.arange(len(shares) + 1) * step, np.eye(len(shares), dtype=bool)
    for colours, shown in (("Blues", is_diagonal), ("Oranges", ~is_diagonal)):
        cells = np.ma.masked_where(~shown | (shares == 0), shares)
        # The square root keeps a confusion of a few percent visible beside the diagonal.
        norm = PowerNorm(0.5, 0, 1)
        axes.pcolormesh(edges, edges, cells, cmap=colours, norm=norm, rasterized=rasterized)
    axes.invert_yaxis()
    axes.spines[:].set_color(_GREY)


def _svg(axes: Axes, name: str) -> str:
    figure, out = axes.get_figure(root=True), io.StringIO()
    assert figure
    settings: dict[Any, Any] = {
        "svg.fonttype": "none",
        "svg.hashsalt": name,
        "svg.image_inline": True,
    }
    with matplotlib.rc_context(settings), warnings.catch_warnings():
        # matplotlib only measures the text; the browser's fonts draw it.
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        no_metadata = dict.fromkeys(("Creator", "Date", "Format", "Type"))
        figure.savefig(out, format="svg", dpi=200, metadata=no_metadata)
    document = out.getvalue()
    return document[document.index("<svg") :]


def _shortened(label: str) -> str:
    """Long labels often share a start or an end, so the middle is what goes."""
    name = printable(label)
    kept = _LONGEST_LABEL // 2
    while _width(name) > _LONGEST_LABEL:
        name, kept = f"{name[:kept]}…{name[-kept:]}", kept - 1
    return name


def _width(text: str) -> int:
    return sum(2 if unicodedata.east_asian_width(letter) in "WF" else 1 for letter in text)


def _abbreviated(count: float) -> str:
    for size, suffix in ((1e9, "G"), (1e6, "M"), (1e3, "k")):
        if count >= 10 * size:
            return f"{count / size:.0f}{suffix}"
    return f"{count:g}"
