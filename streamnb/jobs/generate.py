"""Draw a document from a class."""

from dataclasses import dataclass

from streamnb.jobs.command import command
from streamnb.model import Model
from streamnb.options.commands import GenerateOptions
from streamnb.results import Result


@dataclass(frozen=True)
class Generated(Result):
    model: str
    version: int
    label: str
    words: list[str]


@command(GenerateOptions)
def generate(options: GenerateOptions) -> Generated:
    model = Model.open(options)
    drawn = model.generate(options.class_, options.words, seed=options.seed)
    return Generated(model.path, model.version, options.class_, drawn)
