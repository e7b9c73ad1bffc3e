"""Adds scoring and tuning to the predictors that the pipelines use."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

from transformers import PreTrainedTokenizerBase

from ..core.document import Document
from ..inference.predictors import create_predictor
from ..metrics.spans import Scores
from ..modeling_fofe import FOFEHeadModel


class TaskPredictor(ABC):
    """Runs one model on documents, and scores its predictions against gold documents.

    Attributes:
        annotator: the shared predictor, which never reads the annotations that it predicts.
    """

    def __init__(
        self, model: FOFEHeadModel, tokenizer: PreTrainedTokenizerBase, backend: str | None = None
    ) -> None:
        self.config = model.config
        self.annotator = create_predictor(model, tokenizer, backend)

    def predict_for_scoring(self, gold: Sequence[Document]) -> list[Document]:
        """Return the predictions for `compute_scores`, including any on the gold mentions."""
        return self.annotator(gold)

    @abstractmethod
    def compute_scores(self, predicted: Sequence[Document], gold: Sequence[Document]) -> Scores:
        """Return the task's metrics."""

    def tune_config(self, dev: Sequence[Document]) -> None:
        """Set `Task.tuned_fields` in the model's config to the values that score best on `dev`."""
        return
