"""What became of the rows that were read."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from streamnb.sources.reports import SliceReport


@dataclass
class Account:
    """Every row read is a document, or not selected, or unlabelled, or bad."""

    documents: int = 0
    not_selected: int = 0
    unlabelled: int = 0
    without_text: int = 0
    """Selected rows whose text is null or missing. They count as empty documents."""
    reports: list[SliceReport] = field(default_factory=list)

    @classmethod
    def total(cls, accounts: Iterable["Account"]) -> "Account":
        total = cls()
        for account in accounts:
            total.add(account)
        return total

    def add(self, other: "Account") -> None:
        self.documents += other.documents
        self.not_selected += other.not_selected
        self.unlabelled += other.unlabelled
        self.without_text += other.without_text
        self.reports += other.reports

    def to_json(self) -> dict[str, Any]:
        return {**vars(self), "reports": [vars(report) for report in self.reports]}

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> "Account":
        return cls(**{**saved, "reports": [SliceReport(**report) for report in saved["reports"]]})

    def totals(self) -> dict[str, int]:
        rows = sum(report.rows for report in self.reports)
        counts = {"not_selected": self.not_selected, "unlabelled": self.unlabelled}
        n_bad = rows - self.documents - sum(counts.values())
        return {"rows": rows, **counts, "bad_rows": n_bad, "without_text": self.without_text}
