"""The language model, whose cache in `generate` is one state of fixed size."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import cast

import torch
from torch import Tensor, nn
from transformers import Cache, DynamicCache, GenerationMixin
from transformers.utils import ModelOutput

from ..compatibility import allow_in_stock_pipeline
from ..configuration_fofe import FOFEConfig
from ..heads.next_token import NextTokenHead
from ..modeling_fofe import FOFEHeadModel
from ..ops.batching import batch_by_length, pad_rows
from ..ops.causal import CausalWords
from ..ops.packing import build_valid_mask

# The tokens of a long row that are encoded in one step.
WINDOW_TOKENS = 4096


@dataclass
class FOFECausalLMOutput(ModelOutput):
    """`logits` (batch, tokens, vocab_size), and the `cache` to continue from."""

    loss: Tensor | None = None
    logits: Tensor | None = None
    cache: Cache | None = None
    hidden_states: tuple[Tensor, ...] | None = None


class FOFEForCausalLM(FOFEHeadModel, GenerationMixin):
    """Predicts each token from those before it, in constant time and memory."""

    auto_class_name = "AutoModelForCausalLM"
    head_name = "lm_head"
    head_class = NextTokenHead
    _tied_weights_keys = {"lm_head.output.weight": "fofe.embedding.table.weight"}  # noqa: RUF012

    def __init__(self, config: FOFEConfig) -> None:
        is_other_model = not any(name.endswith("CausalLM") for name in config.architectures)
        if config.architectures and is_other_model and config.use_right_context:
            raise ValueError(
                f"this checkpoint ({config.architectures[0]}) reads right context, so it cannot be "
                "a causal language model; start from a checkpoint of `fofe train lm`, or from "
                'FOFEConfig.from_preset("lm")'
            )
        config.token_table |= not config.num_characters
        if config.token_table and not config.architectures:  # No saved weights fix the shape.
            config.use_right_context = False
        config.tie_word_embeddings &= config.token_table
        super().__init__(config)
        if config.tie_word_embeddings:  # Otherwise Trainer reports it missing from checkpoints.
            self._keys_to_ignore_on_save = set(self._tied_weights_keys)

    def get_output_embeddings(self) -> nn.Module:
        return self.head.output

    def set_output_embeddings(self, output: nn.Module) -> None:
        self.head.output = output

    def _pack_words(
        self, input_ids: Tensor, valid_mask: Tensor, state: Tensor | None
    ) -> CausalWords:
        words = self.fofe.pack_words(input_ids, valid_mask, causal=True, state=state)
        return cast(CausalWords, words)

    @torch.compiler.disable
    def forward(
        self,
        input_ids: Tensor,
        attention_mask: Tensor | None = None,
        labels: Tensor | None = None,
        cache: Cache | None = None,
        use_cache: bool = False,
        logits_to_keep: int = 0,
        num_items_in_batch: Tensor | int | None = None,
        **kwargs: object,
    ) -> FOFECausalLMOutput:
        """Return `logits`, and a `loss` if `labels` are given; in training, then only the loss.

        Args:
            attention_mask: its last columns are those of `input_ids`. Padding, on either side,
                neither adds to the state nor decays it.
            labels: (batch, tokens) `input_ids`, with -100 for tokens that are not to be predicted.
            logits_to_keep: the number of final tokens whose logits are returned; 0 for all.
        """
        hidden_states = self.prepare_hidden_states(kwargs)
        if cache is None and use_cache:
            cache = DynamicCache(config=self.config)
        state = None
        if cache is not None and cache.has_previous_state(0):
            if self.training and self.is_activation_checkpointing:
                raise ValueError("gradient checkpointing cannot continue from a `cache`")
            state = cache.layers[0].recurrent_states[0]
        length = input_ids.shape[1]
        valid_mask = build_valid_mask(input_ids, attention_mask)
        valid_mask = valid_mask[:, valid_mask.shape[1] - length :]
        # Assisted generation discards rejected tokens, and then needs the state after each token.
        records_past = cache is not None and cache.layers[0].record_past

        # Tokens whose logits are not needed only advance the state, a window at a time.
        start = 0
        if logits_to_keep and labels is None and hidden_states is None and not records_past:
            while length - start > logits_to_keep + WINDOW_TOKENS:
                window = slice(start, start + WINDOW_TOKENS)
                words = self._pack_words(input_ids[:, window], valid_mask[:, window], state)
                self.head.compute_queries(self.fofe.compute_states(words), words)
                state = words.compute_final_states()[:, 0]
                start = window.stop

        words = self._pack_words(input_ids[:, start:], valid_mask[:, start:], state)
        output = self.head(
            self.fofe.compute_states(words, hidden_states),
            words,
            self.fofe.embedding,
            labels=labels,
            num_items_in_batch=num_items_in_batch,
            logits_to_keep=logits_to_keep,
        )
        if cache is not None:
            # Only this call advances the cache's token count.
            cache.update_conv_state(input_ids[:, None].float(), 0, conv_kernel_size=1)
            states = words.compute_final_states(length if records_past else 1).detach().unbind(1)
            cache.update_recurrent_state(list(states) if records_past else states[0], 0)
        output = FOFECausalLMOutput(loss=output.loss, logits=output.logits, cache=cache)
        return self.finalize_output(output, hidden_states, kwargs)

    @torch.inference_mode()
    def score(self, rows: Sequence[Sequence[int]]) -> list[float]:
        """Return the negative log-likelihood of each row's tokens after its first, in nats.

        Rows may have any length: the state is carried from window to window.
        """
        totals = torch.zeros(len(rows), dtype=torch.double)
        for row_indices in batch_by_length(list(map(len, rows)), self.device):
            ids = pad_rows([rows[index] for index in row_indices], -1).to(self.device)
            state = None
            for start in range(0, ids.shape[1] - 1, WINDOW_TOKENS):
                window = ids[:, start : start + WINDOW_TOKENS + 1]
                valid_mask = window[:, 1:] >= 0
                words = self._pack_words(window[:, :-1], valid_mask, state)
                queries = self.head.compute_queries(self.fofe.compute_states(words), words)
                losses = self.head.compute_losses(queries, window[:, 1:][valid_mask])
                token_rows = torch.tensor(row_indices)[words.rows.cpu()]
                totals.index_add_(0, token_rows, losses.cpu().double())
                state = words.compute_final_states()[:, 0]
        return totals.tolist()


allow_in_stock_pipeline("MODEL_FOR_CAUSAL_LM_MAPPING_NAMES", FOFEForCausalLM)
