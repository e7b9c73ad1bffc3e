"""Entity linking: discovery, and a choice among each mention's candidates in a knowledge base."""

from collections import Counter
from collections.abc import Container, Sequence
from dataclasses import replace
from functools import partial

import torch
from transformers import PreTrainedTokenizerBase

from ..collators.links import PreparedLinkCollator, attach_candidate_sets
from ..configuration_fofe import FOFEConfig
from ..core.document import Document, Mention
from ..core.errors import Diagnostics, InputError
from ..core.tokenization import Aligner
from ..kb import open_kb
from ..linking.candidates import CandidateFinder
from ..linking.name_matches import AliasCounts
from ..metrics.spans import Scores, span_scores
from ..modeling_fofe import FOFEHeadModel
from ..models.linking import FOFEForEntityLinking
from ..runtime.backend import Backend
from ..runtime.predictors.links import BaseLinkPredictor, LinkPredictor
from . import ner
from .hooks import Collator, HookOptions, Settings
from .link_scoring import compute_linking_scores, evaluate_link
from .specification import Task, check_annotated

# If a smaller share of the training mentions is NIL, correct entities are hidden to reach this one.
MIN_NIL_SHARE = 0.02
# The share of training mentions whose candidates are shown as newly added entities.
NEW_ENTITY_RATE = 0.2


def check_links(documents: Sequence[Document], diagnostics: Diagnostics) -> None:
    """Raise `InputError` for a file without links, whose mentions would all train as NIL."""
    check_annotated(documents, diagnostics, "mentions")
    linked_files = {
        document.file
        for document in documents
        if any(mention.kb_id or mention.nil_cluster for mention in document.mentions)
    }
    document_counts = Counter(
        document.file
        for document in documents
        if document.mentions and document.file not in linked_files
    )
    # A file of a single document may well have no link.
    if not linked_files or document_counts.total() > len(document_counts):
        location = (
            document_counts.most_common(1)[0][0] if document_counts else documents[0].location
        )
        raise InputError(f"{location}: no mention here has a link; give each its id as kb_id")


class LinkTaskPredictor(ner.NerPredictor):
    annotator: BaseLinkPredictor[Backend]

    def predict_for_scoring(self, gold: Sequence[Document]) -> list[Document]:
        """Also link the gold mentions, of which the linker sees offsets and candidates only."""
        inputs = []
        for document in gold:
            mentions = [
                Mention(*mention.span, label="", candidates=mention.candidates)
                for mention in document.mentions
            ]
            inputs.append(replace(document, mentions=mentions))
        linked_inputs = self.annotator.predict_from_mentions(inputs, top_k=None)
        seen_keys: Container[str] = ()
        if isinstance(self.annotator, LinkPredictor):
            seen_keys = self.annotator.backend.get_candidate_finder().alias_counts.names
        predictions = self.annotator(gold)
        for prediction, document, linked in zip(predictions, gold, linked_inputs, strict=True):
            prediction.gold_predictions = [
                evaluate_link(document.text, reference, mention, self.annotator.kb, seen_keys)
                for reference, mention in zip(document.mentions, linked.mentions, strict=True)
            ]
        return predictions

    def compute_scores(self, predicted: Sequence[Document], gold: Sequence[Document]) -> Scores:
        return compute_linking_scores(predicted, gold)

    def compute_discovery_f1(
        self, predicted: Sequence[Document], gold: Sequence[Document]
    ) -> float:
        """Ignore the labels, as the main score does."""
        predictions = []
        references = []
        for prediction, document in zip(predicted, gold, strict=True):
            mentions = ner.select_scorable_mentions(prediction.mentions, document)
            predictions.append([(*mention.span, "") for mention in mentions])
            references.append([(*mention.span, "") for mention in document.mentions])
        return span_scores(predictions, references)["f1"]


class LinkHooks(ner.NerHooks):
    # Set by `collect_statistics`.
    finder: CandidateFinder

    def __init__(self, task: Task, options: HookOptions) -> None:
        super().__init__(task, options)
        self.kb = None if options.kb is None else open_kb(options.kb)

    def collect_statistics(
        self, documents: Sequence[Document], initial_model: FOFEHeadModel | None
    ) -> Settings:
        alias_counts = AliasCounts()
        if isinstance(initial_model, FOFEForEntityLinking):
            alias_counts = initial_model.head.read_alias_counts()
            self.kb = self.kb or initial_model.kb
        if self.kb is None:
            raise InputError("linking needs a knowledge base; pass one, or its source, with --kb")
        mentions = (mention for document in documents for mention in document.mentions)
        entity_ids = [mention.kb_id for mention in mentions if mention.kb_id]
        if not any(map(self.kb.resolve, entity_ids)):
            example = entity_ids[0] if entity_ids else ""
            raise InputError(f"the base has no id of the training data, such as {example!r}")
        alias_counts.count_documents(documents, self.kb.resolve)
        self.finder = CandidateFinder(self.kb, alias_counts)
        return {"usage_size": len(alias_counts.to_bytes())}

    def describe_documents(
        self,
        documents: Sequence[Document],
        aligner: Aligner,
        config: FOFEConfig,
        diagnostics: Diagnostics,
    ) -> list[str]:
        linked_count = 0
        for document in documents:
            for mention in document.mentions:
                linked_count += bool(mention.kb_id)
                if mention.kb_id and not self.finder.resolve(mention.kb_id):
                    kind = "mentions whose id is not in the base, which train as NIL"
                    diagnostics.add(kind, f"{document.format_location(mention)} {mention.kb_id}")
        counts = super().describe_documents(documents, aligner, config, diagnostics)
        return [*counts, f"{linked_count:,} linked"]

    def initialize_model(self, model: FOFEHeadModel, tokenizer: PreTrainedTokenizerBase) -> None:
        assert isinstance(model, FOFEForEntityLinking) and self.kb is not None
        alias_counts = torch.frombuffer(
            bytearray(self.finder.alias_counts.to_bytes()), dtype=torch.uint8
        )
        if alias_counts.shape != model.head.usage.shape:
            raise InputError("the checkpoint was trained on other links than this data has")
        model.head.usage.copy_(alias_counts)
        model.use_kb(self.kb)

    def prepare_documents(self, documents: Sequence[Document]) -> Sequence[Document]:
        return [attach_candidate_sets(document, self.finder) for document in documents]

    def build_collator(
        self, tokenizer: PreTrainedTokenizerBase, config: FOFEConfig, seed: int
    ) -> Collator:
        collator = PreparedLinkCollator(tokenizer, config, seed=seed)
        entity_counts = self.finder.entity_uses
        collator.entity_removal_rate = max(
            MIN_NIL_SHARE - entity_counts[""] / entity_counts.total(), 0
        )
        collator.new_entity_rate = NEW_ENTITY_RATE
        return partial(ner.collate_spans, collator)


TASK = replace(
    ner.TASK,
    name="link",
    model_class=FOFEForEntityLinking,
    pipeline="entity-linking",
    hooks_class=LinkHooks,
    predictor_class=LinkTaskPredictor,
    check_documents=check_links,
    supports_ensembles=False,
)
