"""The declarative description of a task, which is all that commands and training know of it."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from transformers import PreTrainedTokenizerBase

from ..core.document import Document
from ..core.errors import Diagnostics, InputError
from ..modeling_fofe import FOFEHeadModel
from .hooks import TrainingHooks
from .predictor import TaskPredictor

# The main metric of a task without labels, and the only one for which lower is better.
LOSS = "loss"


def _accept_documents(documents: Sequence[Document], diagnostics: Diagnostics) -> None:
    return


def _get_no_labels(document: Document) -> Iterable[str]:
    return ()


@dataclass(frozen=True, kw_only=True)
class Task:
    """One kind of annotation, with the classes that train and run its models.

    Attributes:
        pipeline: the name of its `transformers.pipeline` task.
        hooks_class: prepares its data and its model for training.
        predictor_class: runs and scores its models; None if they predict nothing.
        annotation: what readers extract from labelled data; see `ReadOptions`.
        input_annotation: what readers extract from the input of prediction.
        read_options: further fields of `ReadOptions`, for training and scoring.
        check_documents: raises `InputError` for documents without valid annotations.
        get_labels: yields a document's labels, once for each use.
        reserved_labels: the first labels of every model of the task.
        tuned_fields: the config fields that `tune_config` selects, unless the user has set one.
        formats: the task-specific formats that `fofe predict` can write.
        supports_ensembles: whether its models can be members of an ensemble.
        example: the arguments of the pipeline call in a model card.
    """

    name: str
    model_class: type[FOFEHeadModel]
    pipeline: str
    hooks_class: type[TrainingHooks]
    predictor_class: type[TaskPredictor] | None
    annotation: str | None = None
    input_annotation: str | None = None
    read_options: Mapping[str, object] = field(default_factory=dict)
    check_documents: Callable[[Sequence[Document], Diagnostics], None] = _accept_documents
    get_labels: Callable[[Document], Iterable[str]] = _get_no_labels
    reserved_labels: tuple[str, ...] = ()
    tuned_fields: tuple[str, ...] = ()
    formats: tuple[str, ...] = ("text", "jsonl")
    supports_ensembles: bool = False
    example: str = '"Ada Lovelace was born in London."'

    def build_predictor(
        self, model: FOFEHeadModel, tokenizer: PreTrainedTokenizerBase, backend: str | None = None
    ) -> TaskPredictor:
        """Return the predictor for `model`; `backend` overrides `model.backend`."""
        if self.predictor_class is None:
            raise InputError("a pretrained encoder labels nothing; pass it to fofe train as --init")
        return self.predictor_class(model, tokenizer, backend)


def check_annotated(
    documents: Sequence[Document], diagnostics: Diagnostics, annotation: str
) -> None:
    """Raise `InputError` for a file in which no document has a field for `annotation`."""
    annotated_files = {document.file for document in documents if document.annotated}
    for document in documents:
        if document.file not in annotated_files:
            raise InputError(
                f"{document.location}: found no {annotation} here; name the field with "
                "--label-field, or the format with --input-format"
            )
        if not document.annotated:
            diagnostics.add(
                f"records with no field of {annotation}, taken as none", document.location
            )
