"""Pronoun resolution: the choice among a pronoun's given candidates."""

import math
from collections.abc import Sequence
from functools import partial

from transformers import PreTrainedTokenizerBase

from ..collators.structures import PronounCollator
from ..configuration_fofe import FOFEConfig
from ..core.document import Document
from ..core.errors import Diagnostics, InputError
from ..core.questions import Question
from ..core.tokenization import Aligner
from ..data.tags import OUTSIDE
from ..metrics.spans import Scores
from ..metrics.structures import compute_accuracy_interval
from ..models.pronouns import FOFEForPronounResolution
from ..runtime.predictors.pairs import require_question
from .hooks import Collator, Settings, TrainingHooks, collate_ignoring_epoch
from .passages import Passage, shuffle_into_passages
from .predictor import TaskPredictor
from .specification import Task

# In order of preference, for ties.
SIMILARITY_WEIGHTS = (1.0, 2.0, 0.5, 4.0, 8.0, 0.0)
QUESTIONS_PER_PASSAGE = 8


def _compute_credit(scores: Sequence[float], gold: Question) -> float:
    """Return the share of top-scoring candidates that are correct, so a tie counts as a guess."""
    best_indices = [index for index, score in enumerate(scores) if score == max(scores)]
    return sum(index in (gold.correct_indices or ()) for index in best_indices) / len(best_indices)


def _score_by_distance(question: Question) -> list[float]:
    """Return the scores of the baseline that selects the candidate nearest to the pronoun."""
    start, end = question.pronoun
    spans = (span or (math.inf, math.inf) for span in question.spans)
    return [-max(start - span_end, span_start - end) for span_start, span_end in spans]


def check_questions(documents: Sequence[Document], diagnostics: Diagnostics) -> None:
    for document in documents:
        question = require_question(document)
        if question.correct_indices is None:
            raise InputError(f"{document.location}: this pronoun has no answer")
        if not question.correct_indices:
            diagnostics.add("pronouns with no right candidate, left out", document.location)
        if None in question.spans:
            kind = "candidates that are not in their text, added after it"
            diagnostics.add(kind, document.location)


class PronounTaskPredictor(TaskPredictor):
    def compute_scores(self, predicted: Sequence[Document], gold: Sequence[Document]) -> Scores:
        pairs = zip(map(require_question, predicted), map(require_question, gold), strict=True)
        answers = [
            ({**(prediction.scores or {}), "nearest": _score_by_distance(prediction)}, reference)
            for prediction, reference in pairs
            if reference.correct_indices
        ]
        scores: Scores = {"support": len(answers)}
        for solver in ("both", "network", "similarity", "nearest"):
            credit = sum(
                _compute_credit(answer[solver], reference) for answer, reference in answers
            )
            prefix = "" if solver == "both" else f"{solver}_"
            for name, value in compute_accuracy_interval(credit, len(answers)).items():
                scores[prefix + name] = value
        return scores

    def tune_config(self, dev: Sequence[Document]) -> None:
        def evaluate_weight(weight: float) -> float:
            self.config.similarity_weight = weight
            return self.compute_scores(self.annotator(dev), dev)["accuracy"]

        self.config.similarity_weight = max(SIMILARITY_WEIGHTS, key=evaluate_weight)


class PronounHooks(TrainingHooks):
    main_metric = "accuracy"
    needs_vectors = True
    min_epochs = 2
    max_epochs = 8

    def split_documents(self, documents: Sequence[Document], aligner: Aligner) -> list[Document]:
        return list(documents)

    def infer_config(
        self, documents: Sequence[Document], aligner: Aligner, initial_config: FOFEConfig | None
    ) -> Settings:
        return {"id2label": {0: OUTSIDE}}

    def build_passages(self, documents: Sequence[Document], aligner: Aligner) -> list[Passage]:
        return shuffle_into_passages(documents, QUESTIONS_PER_PASSAGE)

    def build_collator(
        self, tokenizer: PreTrainedTokenizerBase, config: FOFEConfig, seed: int
    ) -> Collator:
        return partial(collate_ignoring_epoch, PronounCollator(tokenizer))


TASK = Task(
    name="pronoun",
    model_class=FOFEForPronounResolution,
    pipeline="pronoun-resolution",
    hooks_class=PronounHooks,
    predictor_class=PronounTaskPredictor,
    annotation="question",
    input_annotation="question",
    check_documents=check_questions,
    reserved_labels=(OUTSIDE,),
    tuned_fields=("similarity_weight",),
    example='"Ada met Bo, and she smiled.", pronoun="she", candidates=["Ada", "Bo"]',
)
