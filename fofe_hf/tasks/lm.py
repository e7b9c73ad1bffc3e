"""Language modelling: predict each token of running text, and score texts by perplexity."""

import math
from collections.abc import Mapping, Sequence
from functools import partial
from typing import ClassVar

import torch
from torch import Tensor
from transformers import GenerationConfig, PreTrainedTokenizerBase

from ..configuration_fofe import FOFEConfig
from ..core.constants import IGNORE_INDEX
from ..core.document import Document, Likelihood
from ..core.line_encoding import LineEncoder, get_nonblank_lines
from ..data.tags import OUTSIDE
from ..metrics.spans import Scores
from ..modeling_fofe import FOFEHeadModel
from ..models.causal_lm import FOFEForCausalLM
from ..ops.batching import build_padded_inputs
from .hooks import Collator, Settings
from .predictor import TaskPredictor
from .raw_text import RawTextHooks
from .specification import LOSS, Task

PASSAGES_PER_RUN = 45_000
# The size of the sample whose token frequencies initialize a new model's output bias.
PRIOR_SAMPLE_CHARACTERS = 10_000_000


class LanguageModelPredictor(TaskPredictor):
    def compute_scores(self, predicted: Sequence[Document], gold: Sequence[Document]) -> Scores:
        likelihoods = [document.likelihood for document in predicted if document.likelihood]
        total = Likelihood(*map(sum, zip(*likelihoods, strict=True)))
        lines = get_nonblank_lines(document.text for document in gold)
        byte_count = sum(len(line.encode(errors="replace")) + 1 for line in lines)
        return {
            "perplexity": total.perplexity,
            LOSS: total.nats / total.tokens,
            "bits_per_byte": total.nats / math.log(2) / max(byte_count, 1),
            "unknown_share": total.unknown / total.tokens,
            "tokens": total.tokens,
        }


class LanguageModelHooks(RawTextHooks):
    presets: ClassVar[Mapping[str, str]] = {"default": "lm", "paper": "paper-lm"}
    # Empty if training continues from a language model.
    prior_sample: Sequence[str] = ()

    def collect_statistics(
        self, documents: Sequence[Document], initial_model: FOFEHeadModel | None
    ) -> Settings:
        if not isinstance(initial_model, FOFEForCausalLM):
            texts = [document.text for document in documents]
            stride = sum(map(len, texts)) // PRIOR_SAMPLE_CHARACTERS + 1
            self.prior_sample = get_nonblank_lines(texts)[::stride]
        return {}

    @torch.no_grad()
    def initialize_model(self, model: FOFEHeadModel, tokenizer: PreTrainedTokenizerBase) -> None:
        encoder = LineEncoder(tokenizer)
        generation_config: GenerationConfig = model.generation_config
        for config in (model.config, generation_config):
            config.bos_token_id = encoder.end_id
            config.eos_token_id = encoder.end_id
        if self.prior_sample:
            token_ids = [token_id for row in encoder(self.prior_sample) for token_id in row[1:]]
            counts = torch.tensor(token_ids).bincount(minlength=model.config.vocab_size) + 0.5
            model.head.output.bias.copy_((counts / counts.sum()).log())

    def build_collator(
        self, tokenizer: PreTrainedTokenizerBase, config: FOFEConfig, seed: int
    ) -> Collator:
        return partial(_collate_lines, LineEncoder(tokenizer))

    def get_default_arguments(self, passage_count: int, config: FOFEConfig) -> Settings:
        # Without dropout, a model soon overfits a small corpus.
        epochs = round(PASSAGES_PER_RUN / passage_count / (1 if config.dropout else 4))
        max_batch_size = 8 if epochs > 2 else 16
        return {
            "num_train_epochs": min(max(epochs, 1), self.max_epochs),
            "per_device_train_batch_size": min(max(passage_count // 100, 1), max_batch_size),
            "learning_rate": 4e-3,
            "weight_decay": 0.4 if epochs > 2 else 0.1,
            # With a small epsilon, untied output rows of rare tokens move as far as common ones.
            "adam_epsilon": 1e-8 if config.tie_word_embeddings else 1e-4,
        }


def _collate_lines(encoder: LineEncoder, rows: Sequence[Document], epoch: int) -> dict[str, Tensor]:
    inputs = build_padded_inputs(encoder([row.text for row in rows]))
    labels = inputs["input_ids"].masked_fill(inputs["attention_mask"] == 0, IGNORE_INDEX)
    labels[:, 0] = IGNORE_INDEX
    return inputs | {"labels": labels}


TASK = Task(
    name="lm",
    model_class=FOFEForCausalLM,
    pipeline="text-generation",
    hooks_class=LanguageModelHooks,
    predictor_class=LanguageModelPredictor,
    read_options={"running_text": True},
    reserved_labels=(OUTSIDE,),
)
