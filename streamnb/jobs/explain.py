"""Show why a document gets its label."""

from streamnb.bayes.explanation import Explanation
from streamnb.errors import InputError, UsageError, some
from streamnb.features.documents import Document
from streamnb.jobs.command import command
from streamnb.jobs.reading.inputs import Inputs, input_options
from streamnb.model import Model
from streamnb.options.commands import ExplainOptions
from streamnb.sources.fields import Field
from streamnb.sources.labels import label_text, untyped_label
from streamnb.sources.planning import whole_slices
from streamnb.sources.reader import Request, read_partition
from streamnb.sources.selection import Selection


@command(ExplainOptions)
def explain(options: ExplainOptions) -> Explanation:
    model = Model.open(options)
    return model.explain(_find_document(options, model) if options.from_ else options.document)


def _find_document(options: ExplainOptions, model: Model) -> Document:
    if not isinstance(options.document, str):
        raise UsageError("With --from, give the id of one document.")
    inputs = Inputs.of(options.from_, input_options(options, model.stored.recipe))
    selection, column = Selection.of(inputs.options), inputs.options.id or "id"
    request = Request.of(inputs.options, [*selection.fields(False), Field(column, "key", "--id")])
    wanted = tuple(filter(None, {label_text(options.document), untyped_label(options.document)}))
    files = [inputs.stdin_file] if inputs.is_stdin else inputs.find().files
    for rows, _ in read_partition(whole_slices(files), request, []):
        found = rows.where(rows.keys[column].among(wanted) & rows.selected_by(selection))
        if len(found):
            return tuple(texts[0].as_py() for texts in found.text_columns(selection))
    raise InputError(f"No document has {column} '{options.document}' in {some(options.from_)}.")
