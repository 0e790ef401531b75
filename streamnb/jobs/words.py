"""List a model's words."""

from dataclasses import dataclass

from streamnb.bayes.lexicon import WordFacts
from streamnb.errors import some
from streamnb.jobs.command import command
from streamnb.model import Model
from streamnb.options.commands import WordsOptions
from streamnb.progress import log
from streamnb.results import Result


@dataclass(frozen=True)
class Words(Result):
    model: str
    version: int
    words: list[WordFacts]


@command(WordsOptions)
def words(options: WordsOptions) -> Words:
    model = Model.open(options)
    found = model.words(options.words, class_=options.class_, top=options.top)
    ngrams = max(model.features.ngrams, 1)
    phrases = (facts.word for facts in found if facts.word and not facts.occurrences)
    if too_long := [phrase for phrase in phrases if len(phrase.split()) > ngrams]:
        log.warning(f"No feature is as long as {some(map(repr, too_long))} with --ngrams {ngrams}.")
    return Words(model.path, model.version, found)
