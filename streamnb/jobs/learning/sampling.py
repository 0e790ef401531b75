"""Gather a tuning sample by reading input, or learned files, without counting."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from streamnb.bayes.sample import Sample
from streamnb.bayes.sampler import Sampler
from streamnb.execution.runner import Runner
from streamnb.execution.steps import Step, merge_tree
from streamnb.features.extraction import extract
from streamnb.jobs.identity.membership import Membership
from streamnb.jobs.identity.originals import Originals
from streamnb.jobs.reading.account import Account
from streamnb.jobs.reading.parts import Part, file_parts
from streamnb.options.groups import FeatureOptions, InputOptions
from streamnb.sources.planning import SMALLEST_BYTES, Slice, bytes_in, plan_partitions
from streamnb.sources.reader import Request
from streamnb.sources.selection import Selection
from streamnb.store.draft import Draft

READ_WHOLE_BYTES = 64 * 2**20
_PLACES = 64
_TEXT_BYTES_IN_A_PLACE = 2 * 2**20

Sampled = tuple[Sample, Account]


@dataclass(frozen=True)
class Sampling:
    input: InputOptions
    features: FeatureOptions
    membership: Membership | None = None
    """None if every row was learned."""
    most_bytes: float = float("inf")

    @property
    def request(self) -> Request:
        extra = self.membership.fields() if self.membership else []
        return Request.for_documents(self.input, self.features, *extra)

    def step(self, part: Part) -> Step[Sampled]:
        membership = self.membership and self.membership.within(part.slices)
        return part.step(replace(self, membership=membership)._gather)

    def _gather(self, part: Part, *inputs: Any) -> Sampled:
        selection, account, n_bytes = Selection.of(self.input), Account(), 0
        sampler = Sampler(self.features.hash_bits)
        for rows, labels in part.labelled(self.request, selection, account, *inputs):
            features = extract(rows.text_columns(selection), self.features)
            learned = self.membership.has_learned(rows, labels) if self.membership else None
            sampler.add(features, labels, learned)
            if (n_bytes := n_bytes + len(features.text)) > self.most_bytes:
                break
        return sampler.finish(), account


def gather(steps: Sequence[Step[Sampled]], runner: Runner) -> Sampled:
    if not steps:
        return Sample.empty(), Account()
    return runner.compute("Sampling", [merge_tree(steps, _merge)])[0]


def _merge(one: Sampled, other: Sampled) -> Sampled:
    return Sample.union([one[0], other[0]]), Account.total([one[1], other[1]])


def sample_learned(
    draft: Draft, originals: Originals, runner: Runner, skipping: Sequence[str] = ()
) -> Sample:
    """Read the learned files that are at hand: whole if they are small, or else in many places."""
    entries = [e for e in draft.ledger.entries("learned") if e.batch.id not in skipping]
    groups: dict[InputOptions, list[Slice]] = defaultdict(list)
    for number, (entry, found) in enumerate(zip(entries, originals.slices(entries), strict=True)):
        if found and entry.batch.input:
            groups[entry.batch.input].append(replace(found, number=number))
    total = sum(map(bytes_in, groups.values()))
    size, most = SMALLEST_BYTES, float("inf")
    if total > READ_WHOLE_BYTES:
        size, most = total // _PLACES, _TEXT_BYTES_IN_A_PLACE
    steps = [
        Sampling(read_as, draft.recipe.features, most_bytes=most).step(part)
        for read_as, slices in groups.items()
        for part in file_parts(plan_partitions(slices, size), runner)
    ]
    return gather(steps, runner)[0]
