"""The scoring settings that a version stores: those given, and those that tuning chose."""

from typing import Self

from streamnb.options.groups import Options, Prior, ScoringOptions, Variant


class Settings(Options):
    """The defaults are the textbook model."""

    variant: Variant = "multinomial"
    alpha: float = 1.0
    focus: float = 0.0
    prior: Prior = "smoothed"
    min_documents: int = 1
    temperature: tuple[float, float] = (1.0, 0.0)
    """(a, b): scores are divided by `a * max(known occurrences, 1) ** b`."""

    @classmethod
    def textbook(cls, given: ScoringOptions) -> Self:
        """The textbook model, changed only by what was given."""
        return cls(**given.model_dump(exclude={"tune"}, exclude_none=True))

    def describe(self) -> str:
        focus = f", focus {self.focus:g}" if self.focus else ""
        return f"{self.variant}, alpha {self.alpha:g}{focus}"
