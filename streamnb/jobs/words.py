"""List a model's words."""

from dataclasses import dataclass

from streamnb.bayes.lexicon import WordFacts
from streamnb.jobs.command import command
from streamnb.model import Model
from streamnb.options.commands import WordsOptions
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
    return Words(model.path, model.version, found)
