"""The results of `explain`, `words` and `generate`."""

import math
from typing import TYPE_CHECKING

from streamnb.cli.rendering.layout import MOST_ROWS, Cell, Lines, Right, table
from streamnb.strings import counted

if TYPE_CHECKING:
    from streamnb.bayes.explanation import Explanation, WordEvidence
    from streamnb.bayes.lexicon import WordFacts
    from streamnb.jobs.generate import Generated
    from streamnb.jobs.words import Words


def explanation(result: "Explanation") -> Lines:
    if result.prediction is None:
        yield "No label: every class is ruled out by a word that it has never seen."
    else:
        yield f"{result.prediction}, with probability {result.probability:.3f}"
    known = counted(result.known_features, "known feature")
    yield f"{result.variant}; {known}; temperature {result.temperature:.3g}"
    if len(result.words) > MOST_ROWS:
        yield f"The {MOST_ROWS} strongest of {len(result.words):,} different words (see --json)."
    evidence = f"evidence against {result.runner_up}" if result.runner_up else "evidence"
    yield from table(
        ["word", Right("count"), Right(evidence), Right(f"running P({result.classes[0].label})")],
        map(_evidence_row, _strongest(result.words)),
    )
    yield from table(
        ["class", *map(Right, ("prior", "log likelihood", "score", "probability"))],
        (
            (one.label, one.prior, one.log_likelihood, one.score, one.probability)
            for one in result.classes
        ),
        most=5,
    )


def _strongest(words: "list[WordEvidence]") -> "list[WordEvidence]":
    """As many as a table shows, still in the document's order."""
    places = sorted(range(len(words)), key=lambda place: -abs(words[place].evidence))
    return [words[place] for place in sorted(places[:MOST_ROWS])]


def _evidence_row(word: "WordEvidence") -> tuple[Cell, ...]:
    evidence = f"{word.evidence:+.3f}" if word.known else "unseen"
    return word.word, word.count, evidence, word.running_probability


def words(result: "Words") -> Lines:
    if not result.words:
        yield "No words to show."
    overall = map(Right, ("occurrences", "documents"))
    in_class = map(Right, ("documents in it", "P(word | class)", "odds"))
    yield from table(
        ["word", *overall, "class", *in_class], map(_word_row, result.words), most=None
    )


def _word_row(facts: "WordFacts") -> tuple[Cell, ...]:
    overall = (facts.word or f"#{facts.bucket}", facts.occurrences, facts.documents)
    if facts.favours is None:
        return *overall, None, None, None, None
    within = facts.classes[facts.favours]
    return *overall, facts.favours, within.documents, f"{within.probability:.3g}", _odds(facts.odds)


def _odds(odds: float | None) -> Cell:
    if odds is None:
        return None
    return f"{odds:,.2f}" if math.isfinite(odds) else "infinite"


def generated(result: "Generated") -> Lines:
    yield " ".join(result.words)
