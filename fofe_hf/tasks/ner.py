"""Entity discovery: flat or nested mentions, on the span head."""

from bisect import bisect_right
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from itertools import product
from random import Random

from torch import Tensor
from transformers import PreTrainedTokenizerBase

from ..collators.spans import SpanCollator
from ..configuration_fofe import FOFEConfig
from ..core.decoding import STRATEGIES
from ..core.document import Document, Mention
from ..core.errors import Diagnostics
from ..core.output_formats import SPAN_FORMATS
from ..core.tokenization import Aligner
from ..data.tags import OUTSIDE
from ..inference.backend_selection import AutoBackend
from ..metrics.spans import Scores, span_scores
from ..modeling_fofe import FOFEForTokenSpanClassification, FOFEHeadModel
from ..runtime.backend import Backend
from ..runtime.predictors.spans import SpanPredictor
from .augmentation import Augmenter
from .hooks import Collator, Sampler, Settings, TrainingHooks, keep_passage
from .passages import Passage
from .predictor import TaskPredictor
from .specification import Task, check_annotated

# Bounds on `max_span_width`, in words, which otherwise follows the widest training mention.
MIN_WIDTH_LIMIT = 12
MAX_WIDTH_LIMIT = 64
# In order of preference, for ties.
THRESHOLDS = (0.5, 0.4, 0.6, 0.3, 0.7, 0.2, 0.8)


def get_mention_labels(document: Document) -> Iterable[str]:
    return (mention.label for mention in document.mentions)


def find_inner_mentions(mentions: Sequence[Mention]) -> list[Mention]:
    """Return the mentions that lie inside another."""
    inner_mentions = []
    max_end = 0
    for mention in sorted(mentions, key=lambda mention: (mention.start, -mention.end)):
        if mention.end <= max_end:
            inner_mentions.append(mention)
        max_end = max(max_end, mention.end)
    return inner_mentions


def select_scorable_mentions(mentions: Iterable[Mention], gold: Document) -> list[Mention]:
    """Return `mentions` without those that lie wholly in an unlabelled range of `gold`."""
    if not gold.unlabelled:
        return list(mentions)
    starts: list[int] = []
    ends: list[int] = []
    for start, end in sorted(gold.unlabelled):
        if ends and not gold.text[ends[-1] : start].strip():
            ends[-1] = max(ends[-1], end)
        else:
            starts.append(start)
            ends.append(end)
    gold_spans = {mention.span for mention in gold.mentions}
    return [
        mention
        for mention in mentions
        if mention.span in gold_spans
        or mention.start < starts[0]
        or mention.end > ends[bisect_right(starts, mention.start) - 1]
    ]


def _select_inner_predictions(predicted: list[Mention], gold: list[Mention]) -> list[Mention]:
    """Return predictions that are inner gold mentions, or wrong and inside another prediction."""
    gold_keys = {(mention.span, mention.label) for mention in gold}
    inner_gold_keys = {(mention.span, mention.label) for mention in find_inner_mentions(gold)}
    inner_keys = {(mention.span, mention.label) for mention in find_inner_mentions(predicted)}
    keys = inner_gold_keys | (inner_keys - gold_keys)
    return [mention for mention in predicted if (mention.span, mention.label) in keys]


def compute_mention_scores(predicted: Sequence[Document], gold: Sequence[Document]) -> Scores:
    """Return span scores, with those of nested mentions under "inner" if `gold` has any."""
    predictions = [
        select_scorable_mentions(prediction.mentions, reference)
        for prediction, reference in zip(predicted, gold, strict=True)
    ]
    references = [document.mentions for document in gold]
    scores = span_scores(predictions, references)
    inner_references = list(map(find_inner_mentions, references))
    if any(inner_references):
        inner_predictions = map(_select_inner_predictions, predictions, references)
        scores["inner"] = span_scores(inner_predictions, inner_references)
        del scores["inner"]["labels"]
    return scores


class NerPredictor(TaskPredictor):
    annotator: SpanPredictor[Backend]

    def compute_scores(self, predicted: Sequence[Document], gold: Sequence[Document]) -> Scores:
        return compute_mention_scores(predicted, gold)

    def compute_discovery_f1(
        self, predicted: Sequence[Document], gold: Sequence[Document]
    ) -> float:
        """Return the score that `tune_config` maximizes."""
        return compute_mention_scores(predicted, gold)["f1"]

    def tune_config(self, dev: Sequence[Document]) -> None:
        config = self.config
        dev_labels = {label for document in dev for label in get_mention_labels(document)}
        label_ids = {config.label2id[label] for label in dev_labels & config.label2id.keys()}
        candidates = self.annotator.score_spans(
            [document.text for document in dev], min(THRESHOLDS)
        )

        def evaluate_setting(setting: tuple[str, float]) -> float:
            config.decoding, config.threshold = setting
            selected = [
                [
                    span
                    for span in spans
                    if span.label in label_ids and span.score >= config.threshold
                ]
                for spans in candidates
            ]
            return self.compute_discovery_f1(self.annotator.decode_documents(dev, selected), dev)

        config.decoding, config.threshold = max(
            product(STRATEGIES, THRESHOLDS), key=evaluate_setting
        )


class NerHooks(TrainingHooks):
    main_metric = "f1"
    annotation_unit = "mentions"

    def infer_config(
        self, documents: Sequence[Document], aligner: Aligner, initial_config: FOFEConfig | None
    ) -> Settings:
        width_limit = initial_config.max_span_width if initial_config else MIN_WIDTH_LIMIT
        is_nested = bool(initial_config and initial_config.nested)
        for document in documents:
            tokens = aligner(document.text)
            is_nested = is_nested or bool(find_inner_mentions(document.mentions))
            for mention in document.mentions:
                width = tokens.count_words(tokens.find_overlapping(*mention.span))
                width_limit = max(width_limit, min(width + width // 4, MAX_WIDTH_LIMIT))
        settings = super().infer_config(documents, aligner, initial_config)
        return settings | {"max_span_width": width_limit, "nested": is_nested}

    def preserve_old_labels(
        self,
        documents: list[Document],
        initial_model: FOFEHeadModel,
        tokenizer: PreTrainedTokenizerBase,
        diagnostics: Diagnostics,
    ) -> list[Document]:
        """Add the model's mentions of labels that the data lacks, which would else be negatives."""
        missing_labels = set(initial_model.config.label2id) - {
            OUTSIDE,
            *self.count_labels(documents),
        }
        if not missing_labels:
            return documents
        predictions = SpanPredictor(AutoBackend(initial_model, tokenizer))(documents)
        completed = []
        for document, prediction in zip(documents, predictions, strict=True):
            is_covered = bytearray(len(document.text))
            for mention in document.mentions:
                is_covered[mention.start : mention.end] = b"\1" * (mention.end - mention.start)
            mentions = list(document.mentions)
            for mention in prediction.mentions:
                if mention.label in missing_labels and 1 not in is_covered[slice(*mention.span)]:
                    # Without candidates, a linker trains only its span head on the mention.
                    mentions.append(mention._replace(candidates=()))
                    kind = "model-labelled mentions added to keep old labels"
                    diagnostics.add(kind, prediction.format_location(mention))
            completed.append(replace(document, mentions=mentions))
        return completed

    def describe_documents(
        self,
        documents: Sequence[Document],
        aligner: Aligner,
        config: FOFEConfig,
        diagnostics: Diagnostics,
    ) -> list[str]:
        nested_count = 0
        for document in documents:
            nested_count += len(find_inner_mentions(document.mentions))
            tokens = aligner(document.text)
            seen_spans = set()
            for mention in document.mentions:
                token_range = tokens.find_exact(*mention.span)
                problem = None
                if token_range is None:
                    problem = "start or end inside a word"
                elif tokens.count_words(token_range) > config.max_span_width:
                    problem = f"are wider than {config.max_span_width} words"
                elif mention.span in seen_spans:
                    problem = "give a span a second label"
                seen_spans.add(mention.span)
                if problem:
                    kind = f"mentions that {problem}, and count as misses"
                    diagnostics.add(kind, document.format_location(mention))
        return [f"{nested_count:,} nested"]

    def build_sampler(self, documents: Sequence[Document], config: FOFEConfig) -> Sampler:
        if config.augment:
            return partial(Augmenter(documents), document_context=config.document_context)
        return keep_passage if config.document_context else _split_passage_lines

    def build_collator(
        self, tokenizer: PreTrainedTokenizerBase, config: FOFEConfig, seed: int
    ) -> Collator:
        return partial(collate_spans, SpanCollator(tokenizer, config, seed=seed))


def _split_passage_lines(passage: Passage, random: Random) -> list[Document]:
    return [line for document in passage for line in document.split_lines()]


def collate_spans(
    collator: SpanCollator, rows: Sequence[Document], epoch: int
) -> dict[str, Tensor]:
    """With `collator` bound, a `Collator` that draws new negative spans in each epoch."""
    collator.epoch = epoch
    return collator(rows)


TASK = Task(
    name="ner",
    model_class=FOFEForTokenSpanClassification,
    pipeline="token-classification",
    hooks_class=NerHooks,
    predictor_class=NerPredictor,
    annotation="mentions",
    check_documents=partial(check_annotated, annotation="mentions"),
    get_labels=get_mention_labels,
    reserved_labels=(OUTSIDE,),
    tuned_fields=("threshold", "decoding"),
    formats=SPAN_FORMATS,
    supports_ensembles=True,
)
