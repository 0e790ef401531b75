"""What `classify` and `reclassify` both begin with: a model version and the listed inputs."""

from functools import cached_property
from typing import Any

from streamnb.execution.runner import Runner
from streamnb.jobs.labelling.passing import passed_columns
from streamnb.jobs.labelling.predicting import Predicting, identity_of
from streamnb.jobs.reading.account import Account
from streamnb.jobs.reading.bad_rows import check_bad_rows_file
from streamnb.jobs.reading.checks import check_visible
from streamnb.jobs.reading.inputs import Inputs, input_options
from streamnb.model import Model
from streamnb.options.commands import ClassifyOptions, PredictionOptions, ReclassifyOptions
from streamnb.outputs.columns import Passed
from streamnb.outputs.writers import STDOUT
from streamnb.sources import frames
from streamnb.store.directory import check_outside_models, version_name


class Classification:
    def __init__(
        self, options: ClassifyOptions | ReclassifyOptions, runner: Runner, output: str | None
    ) -> None:
        self.options, self.runner = options, runner
        self.model = Model.open(options)
        self.inputs = Inputs.of(options.inputs, input_options(options, self.model.stored.recipe))
        if output and output != STDOUT:
            self.inputs.check_apart("output", output)
            check_outside_models(output, self.model.path)
        check_bad_rows_file(options, self.inputs)
        self._listing = self.inputs.find()
        self.files = self._listing.files
        if self.files or frames.is_dask(self.inputs.frame):
            manifest = self.model.stored.directory.path(version_name(self.model.version))
            check_visible(runner, [*(file.path for file in self.files), manifest])

    @cached_property
    def passed(self) -> Passed:
        """Reads the start of a few files, which a run with nothing due is spared."""
        is_id_given = self.options.id is not None
        return passed_columns(self.inputs, self.files, self.options.keep, is_id_given)

    @property
    def identity(self) -> dict[str, Any]:
        return identity_of(self.inputs.options, PredictionOptions.within(self.options))

    def predicting(self, passed: Passed) -> Predicting:
        wanted = PredictionOptions.within(self.options)
        return Predicting(self.model, self.inputs.options, wanted, passed)

    def summary(
        self, output: str, account: Account, scored: int, bad_rows_file: str | None
    ) -> dict[str, Any]:
        """The fields of `Classified`."""
        totals = account.totals()
        del totals["unlabelled"]
        return totals | {
            "model": self.model.path,
            "version": self.model.version,
            "output": output,
            "documents": account.documents,
            "scored": scored,
            "bad_rows_file": bad_rows_file,
            "passed_over": self._listing.passed_over,
        }
