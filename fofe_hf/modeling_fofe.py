"""The base classes, the encoder and the span model, as transformers models."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Self, cast

import torch
from safetensors import SafetensorError
from torch import Tensor, nn
from transformers import PreTrainedModel, initialization
from transformers.modeling_outputs import BaseModelOutput
from transformers.utils import ModelOutput

from .compatibility import ConstantBuffersMixin
from .configuration_fofe import FOFEConfig
from .core.flattening import copy_flattened_modules
from .heads.classification import TagTransitions
from .heads.ensembling import combine_labels, combine_spans
from .heads.span import SpanClassifierOutput, SpanHead
from .layers.blocks import MAX_UNBLOCKED_WORDS, BlockEncoder
from .layers.dense import Dropout, Scorer
from .layers.mixing import BigramEmbedding, ForgettingFactors, MixingLayer, Repeats
from .layers.word_embedding import (
    InputEmbedding,
    SpelledTokenVectors,
    TokenEmbedding,
    WordEmbedding,
)
from .ops.causal import CausalWords
from .ops.checkpoint_files import create_repository, find_unreadable_weights, upload_checkpoint
from .ops.learning_rate import watch_learning_rate
from .ops.packing import PackedWords

# The module through which remote code reaches every class; see `__getattr__`.
ENTRY_MODULE = "modeling_fofe"
# What each Auto class loads. The classes named "FOFEAuto..." select among several heads.
AUTO_MODEL_NAMES = {
    "AutoModel": "FOFEModel",
    "AutoModelForCausalLM": "FOFEForCausalLM",
    "AutoModelForMultipleChoice": "FOFEAutoModelForMultipleChoice",
    "AutoModelForPreTraining": "FOFEAutoModelForPreTraining",
    "AutoModelForSequenceClassification": "FOFEForSequenceClassification",
    "AutoModelForTokenClassification": "FOFEAutoModelForTokenClassification",
}
_UNSUPPORTED_OPTIONS = {
    "output_attentions": "a FOFE network has no attention",
    "past_key_values": "a FOFE network has no attention",
    "inputs_embeds": "a FOFE network finds word boundaries and repeated words in `input_ids`",
}


def __getattr__(name: str) -> type:
    """Return any model or pipeline class. Their modules import this one, so they load lazily."""
    if name.startswith("FOFE"):
        from .models.auto import MODEL_CLASSES

        if name in MODEL_CLASSES:
            return MODEL_CLASSES[name]

        from .pipelines.registry import PIPELINE_CLASSES

        if name in PIPELINE_CLASSES:
            return PIPELINE_CLASSES[name]
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


class EncoderOutput(NamedTuple):
    """The leading arguments of every head: (words, hidden_size) states, and their source."""

    states: Tensor
    words: PackedWords
    embedding: InputEmbedding


class FOFEPreTrainedModel(PreTrainedModel, ConstantBuffersMixin):
    """Initialization, loading and saving, for the encoder and every head."""

    config: FOFEConfig
    config_class = FOFEConfig
    base_model_prefix = "fofe"
    supports_gradient_checkpointing = True
    _keep_in_fp32_modules_strict = {"alpha_logits"}  # noqa: RUF012
    auto_class_name = "AutoModel"
    # The names of the model's pipeline classes, by task.
    pipelines: ClassVar[dict[str, str]] = {}

    @torch.no_grad()
    def _init_weights(self, module: nn.Module) -> None:
        if isinstance(module, Scorer):
            initialization.normal_(module.weight, std=0.01)
            initialization.copy_(module.bias, torch.tensor(module.prior))
        elif isinstance(module, nn.Linear):
            initialization.normal_(module.weight, std=(2 * module.in_features) ** -0.5)
            if module.bias is not None:
                initialization.zeros_(module.bias)
        elif isinstance(module, nn.Embedding):
            initialization.normal_(module.weight, std=getattr(module, "initial_std", 0.3))
        elif isinstance(module, nn.EmbeddingBag | TagTransitions):  # Untrained, they add nothing.
            initialization.zeros_(module.weight)
        elif isinstance(module, ForgettingFactors):
            initialization.copy_(module.alpha_logits, module.compute_initial_logits())
        else:
            super()._init_weights(module)

    def train(self, mode: bool = True) -> Self:
        if mode:
            watch_learning_rate(self)
        return super().train(mode)

    def get_pipelines(self) -> dict[str, str]:
        """Return the entries of `pipelines` that apply to this model's config."""
        return self.pipelines

    def get_input_embeddings(self) -> nn.Module:
        """Return the token table, or a read-only view of the vectors computed from spellings."""
        embedding = self.base_model.embedding
        return embedding.table if self.config.token_table else SpelledTokenVectors(embedding)

    def set_input_embeddings(self, value: nn.Module) -> None:
        if not self.config.token_table:
            raise ValueError(
                "this model computes word vectors from spellings, so it has no token table to "
                f"replace or resize (vocab_size is {self.config.vocab_size}). Its tokenizer spells "
                "unknown words and needs no added tokens; `fofe train --init` learns new words"
            )
        self.base_model.embedding.table = value

    def resize_token_embeddings(
        self,
        new_num_tokens: int | None = None,
        pad_to_multiple_of: int | None = None,
        mean_resizing: bool = True,
    ) -> nn.Module:
        """Resize the token table. A model that reads spellings accepts only its current size."""
        if self.config.token_table:
            return super().resize_token_embeddings(
                new_num_tokens, pad_to_multiple_of, mean_resizing
            )
        embeddings = self.get_input_embeddings()
        if new_num_tokens not in (None, self.config.vocab_size):
            self.set_input_embeddings(embeddings)  # Raises the error that gives the reason.
        return embeddings

    def prepare_hidden_states(self, options: Mapping[str, object]) -> list[Tensor] | None:
        """Validate the extra arguments of `forward`; return a list to collect hidden states in."""
        for name, reason in _UNSUPPORTED_OPTIONS.items():
            if (value := options.get(name)) is not None and value is not False:
                raise ValueError(f"`{name}` is not supported: {reason}")
        return [] if self._get_option(options, "output_hidden_states") else None

    def finalize_output(
        self, output: ModelOutput, hidden_states: list[Tensor] | None, options: Mapping[str, object]
    ) -> ModelOutput:
        """Add any `hidden_states` to `output`; convert it to a tuple if `return_dict` is off."""
        if hidden_states is not None:
            output["hidden_states"] = tuple(hidden_states)
        return output if self._get_option(options, "return_dict") else output.to_tuple()

    def _get_option(self, options: Mapping[str, object], name: str) -> object:
        return getattr(self.config, name) if options.get(name) is None else options[name]

    @classmethod
    def from_pretrained(
        cls, pretrained_model_name_or_path: str | os.PathLike, *args: object, **kwargs: object
    ) -> Self:
        """Load as transformers does, but from safetensors only: nothing is ever unpickled."""
        kwargs["use_safetensors"] = True
        try:
            result = super().from_pretrained(pretrained_model_name_or_path, *args, **kwargs)
        except SafetensorError as error:
            path = find_unreadable_weights(pretrained_model_name_or_path, kwargs)
            raise OSError(
                f"{path}: the file is truncated or corrupt ({error}); copy or download it again"
            ) from error
        # An empty buffer is loaded at the address of its neighbour, which `torch.save` rejects.
        for buffer in (result[0] if isinstance(result, tuple) else result).buffers():
            if not buffer.numel():
                buffer.data = torch.empty_like(buffer)
        return result

    def save_pretrained(
        self,
        save_directory: str | os.PathLike,
        is_main_process: bool = True,
        state_dict: dict[str, Tensor] | None = None,
        push_to_hub: bool = False,
        **kwargs: Any,
    ) -> None:
        """Save as transformers does, with the code that loads the model without fofe-hf."""
        directory = Path(save_directory)

        def save_to(output_directory: Path) -> None:
            weights = None if state_dict is None else dict(state_dict)  # Saving empties it.
            self.save_files(output_directory, is_main_process, state_dict=weights, **kwargs)

        save_to(directory)
        if push_to_hub and self.should_save_on_this_rank(is_main_process):
            upload_checkpoint(save_to, self.model_tags, **{"repo_id": directory.name, **kwargs})

    def push_to_hub(self, repo_id: str, **kwargs: Any) -> str:
        """Push as transformers does, but never to a public repository if `private` is set."""
        create_repository(repo_id, kwargs.get("private"), kwargs.get("token"))
        return super().push_to_hub(repo_id, **kwargs)

    def save_files(self, directory: Path, is_main_process: bool, **kwargs: object) -> None:
        """Write every file of the checkpoint to `directory`."""
        self.config.auto_map = {"AutoConfig": "configuration_fofe.FOFEConfig"} | {
            auto_class: f"{ENTRY_MODULE}.{name}" for auto_class, name in AUTO_MODEL_NAMES.items()
        }
        self.config.custom_pipelines = {
            task: {"impl": f"{ENTRY_MODULE}.{name}", "pt": [self.auto_class_name]}
            for task, name in self.get_pipelines().items()
        }
        try:
            if self.should_save_on_this_rank(is_main_process):
                copy_flattened_modules(Path(__file__).parent, ENTRY_MODULE, directory)
            super().save_pretrained(directory, is_main_process, **kwargs)
        finally:
            del self.config.custom_pipelines


class FOFEModel(FOFEPreTrainedModel):
    """The encoder: word vectors, then mixing layers over FOFE codes of both contexts."""

    _keys_to_ignore_on_load_unexpected = {r"^\w+_heads?\.", r"^members\."}  # noqa: RUF012

    def __init__(self, config: FOFEConfig) -> None:
        super().__init__(config)
        config.token_table |= not config.num_characters
        self.embedding = TokenEmbedding(config) if config.token_table else WordEmbedding(config)
        self.bigrams = None
        if config.num_bigram_buckets:
            self.bigrams = BigramEmbedding(config.num_bigram_buckets, config.hidden_size)
        self.dropout = Dropout(config.dropout if config.num_hidden_layers else 0)
        self.layers = nn.ModuleList(
            MixingLayer(
                config.hidden_size,
                config.code_size,
                config.intermediate_size,
                config.alphas,
                config.learn_alphas,
                direction_count=2 if config.use_right_context else 1,
                # Before the first layer, all occurrences of a word have the same state.
                use_repeats=config.document_context and config.use_right_context and depth > 0,
                dropout=config.dropout,
            )
            for depth in range(config.num_hidden_layers)
        )
        self.norm = nn.LayerNorm(config.hidden_size) if self.layers else nn.Identity()
        self.post_init()

    # transformers reads these two from the parameters, and a model of vectors alone has none.
    @property
    def device(self) -> torch.device:
        return self._get_embedding_tensor().device

    @property
    def dtype(self) -> torch.dtype:
        return self._get_embedding_tensor().dtype

    def _get_embedding_tensor(self) -> Tensor:
        if isinstance(self.embedding, WordEmbedding):
            return self.embedding.vectors.scales
        return self.embedding.table.weight

    def get_layers(self) -> list[MixingLayer]:
        """Return the mixing layers, in order."""
        return cast(list[MixingLayer], list(self.layers))

    def pack_words(
        self,
        input_ids: Tensor,
        attention_mask: Tensor | None,
        causal: bool = False,
        state: Tensor | None = None,
    ) -> PackedWords:
        """Validate the tokens, and group them into words.

        Args:
            causal: hide from each token those after it, continuing from `state`. See `CausalWords`.
        """
        lexicon = self.embedding.lexicon
        if lexicon is not None and not lexicon.offsets[-1]:
            raise ValueError(
                f"num_characters is {self.config.num_characters}, but the model has no spellings; "
                "load it with from_pretrained, or set num_characters=0 to train a new token table"
            )
        if input_ids.numel() and (max_id := int(input_ids.max())) >= self.config.vocab_size:
            raise ValueError(
                f"input_ids contains {max_id}, but vocab_size is {self.config.vocab_size}; use the "
                "model's own tokenizer, or set vocab_size=len(tokenizer) in a new model's config"
            )
        if causal or not self.config.use_right_context:
            return CausalWords.pack_after_state(state, input_ids, attention_mask)
        continues = None if lexicon is None else lexicon.continues
        return PackedWords.pack(input_ids, attention_mask, continues)

    def should_use_blocks(self, words: PackedWords) -> bool:
        """Whether `words` are to be encoded by `BlockEncoder`, to bound the memory."""
        return (
            len(words) > MAX_UNBLOCKED_WORDS
            and int(words.lengths.max()) > MAX_UNBLOCKED_WORDS
            and not (self.training or isinstance(words, CausalWords))
        )

    def compute_states(
        self, words: PackedWords, hidden_states: list[Tensor] | None = None
    ) -> Tensor:
        """Return the (words, hidden_size) states in context.

        Args:
            hidden_states: receives the (batch, tokens, hidden_size) input of every layer, and the
                output of the encoder.
        """
        if hidden_states is None and self.should_use_blocks(words):
            return BlockEncoder(self, words).gather_states()
        vectors, keys = self.embedding(words)
        if isinstance(words, CausalWords):
            return self.apply_mixing_layers(vectors, None, words, None, hidden_states)
        repeats = Repeats.from_keys(keys, words.rows) if self.config.document_context else None
        return self.apply_mixing_layers(vectors, keys, words, repeats, hidden_states)

    def encode_tokens(
        self, input_ids: Tensor, attention_mask: Tensor | None, causal: bool = False
    ) -> EncoderOutput:
        """Return the inputs of a head; see `pack_words`."""
        words = self.pack_words(input_ids, attention_mask, causal)
        return EncoderOutput(self.compute_states(words), words, self.embedding)

    def apply_mixing_layers(
        self,
        states: Tensor,
        keys: Tensor | None,
        words: PackedWords,
        repeats: Repeats | None,
        hidden_states: list[Tensor] | None = None,
    ) -> Tensor:
        """Apply the mixing layers to word vectors. Bigrams are added only if `keys` is given."""
        if self.bigrams is not None and keys is not None:
            states = states + self.bigrams(keys, words, self.config.learned_word_dropout)
        states = self.dropout(states)
        for layer in self.get_layers():
            if hidden_states is not None:
                hidden_states.append(words.to_tokens(states))
            if self.training and layer.gradient_checkpointing:
                states.requires_grad_()  # Reentrant checkpoints need it if the inputs are frozen.
            states = layer(states, words, repeats)
        states = self.norm(states)
        if hidden_states is not None:
            hidden_states.append(words.to_tokens(states))
        return states

    # Shapes depend on the data throughout, so `torch.compile` would recompile for every batch.
    @torch.compiler.disable
    def forward(
        self, input_ids: Tensor, attention_mask: Tensor | None = None, **kwargs: object
    ) -> BaseModelOutput:
        """Return `last_hidden_state` (batch, tokens, hidden_size): each token's word's state."""
        hidden_states = self.prepare_hidden_states(kwargs)
        words = self.pack_words(input_ids, attention_mask)
        states = words.to_tokens(self.compute_states(words, hidden_states))
        output = BaseModelOutput(last_hidden_state=states)
        return self.finalize_output(output, hidden_states, kwargs)


class EnsembleMember(nn.Module):
    """An additional encoder and head of an ensemble, which shares the first member's tables."""

    def __init__(self, config: FOFEConfig, first: "FOFEHeadModel", has_own_vectors: bool) -> None:
        super().__init__()
        self.fofe = FOFEModel(config)
        self.head = first.head_class(config)
        for name in ["lexicon"] if has_own_vectors else ["lexicon", "vectors"]:
            # As a plain attribute, a table is saved and moved once, with the first member.
            delattr(self.fofe.embedding, name)
            vars(self.fofe.embedding)[name] = getattr(first.fofe.embedding, name)


class FOFEHeadModel(FOFEPreTrainedModel):
    """The encoder with one head, or an ensemble of such models.

    Attributes:
        head_name: the prefix of the head's weights, which differs between incompatible heads.
    """

    head_name: ClassVar[str]
    head_class: ClassVar[type[nn.Module]]
    # The default backend of pipelines and commands: "auto", "onnx" or "torch".
    backend = "auto"

    def __init__(self, config: FOFEConfig) -> None:
        super().__init__(config)
        self.fofe = FOFEModel(config)
        self.add_module(self.head_name, self.head_class(config))
        self.members = nn.ModuleList(
            EnsembleMember(config.get_member_config(index), self, settings["own_vectors"])
            for index, settings in enumerate((config.members or [])[1:], 1)
        )
        self.post_init()

    @property
    def head(self) -> Any:
        """The instance of `head_class`."""
        return self.get_submodule(self.head_name)

    def get_members(self) -> list["FOFEHeadModel"]:
        """Return each object with a `fofe` and a `head`: this model, then any further members."""
        return [self, *cast(Sequence[FOFEHeadModel], self.members)]

    @torch.compiler.disable
    def compute_output(
        self,
        input_ids: Tensor,
        attention_mask: Tensor | None,
        options: Mapping[str, object],
        **head_inputs: object,
    ) -> ModelOutput:
        """Run the encoder and the head. An ensemble's loss is the mean of its members' losses.

        Args:
            options: the extra keyword arguments of `forward`.
        """
        hidden_states = self.prepare_hidden_states(options)
        is_prediction = hidden_states is None and all(item is None for item in head_inputs.values())
        outputs: list[ModelOutput] = []
        for member in self.get_members():
            encoder = member.fofe
            words = encoder.pack_words(input_ids, attention_mask)
            accepts_blocks = is_prediction and hasattr(member.head, "forward_blocks")
            if accepts_blocks and encoder.should_use_blocks(words):
                blocks = BlockEncoder(encoder, words)
                outputs.append(member.head.forward_blocks(blocks, words, encoder.embedding))
            else:
                states = encoder.compute_states(words, None if outputs else hidden_states)
                outputs.append(member.head(states, words, encoder.embedding, **head_inputs))
        output = outputs[0]
        if self.members:
            losses = [member_output.loss for member_output in outputs]
            loss = None if output.loss is None else sum(losses) / len(losses)
            output = type(output)(loss=loss, **self.combine_outputs(outputs))
        return self.finalize_output(output, hidden_states, options)

    def combine_outputs(self, outputs: Sequence[ModelOutput]) -> dict[str, Tensor]:
        """Return the fields of an ensemble's output, other than `loss`."""
        return {"logits": combine_labels([output.logits for output in outputs], self.config)}


class FOFEForTokenSpanClassification(FOFEHeadModel):
    """Finds mentions, flat or nested, by classifying spans of words."""

    auto_class_name = "AutoModelForTokenClassification"
    head_name = "span_head"
    head_class = SpanHead
    _keys_to_ignore_on_load_unexpected = {r"^span_head\.(ranker\.|usage|pairs\.)"}  # noqa: RUF012
    pipelines: ClassVar[dict[str, str]] = {
        "token-classification": "FOFESpanPipeline",
        "ner": "FOFESpanPipeline",
        "entity-linking": "FOFELinkingPipeline",
    }

    def forward(
        self,
        input_ids: Tensor,
        attention_mask: Tensor | None = None,
        labels: Tensor | None = None,
        span_labels: Tensor | None = None,
        negative_seeds: Tensor | None = None,
        num_items_in_batch: Tensor | int | None = None,
        **kwargs: object,
    ) -> SpanClassifierOutput:
        """Score candidate spans, with a loss if `span_labels` is given.

        Args:
            labels: (batch, tokens) 0 where the annotation is complete, and -100 at padding and
                where a mention may be unlabelled. By default the annotation is complete.
            span_labels: (batch, mentions, 3) first token, exclusive end token and label of each
                gold mention, padded with -100.
            negative_seeds: (batch,) the seed of each row's negative spans in training.
        """
        if labels is not None and span_labels is None:
            raise ValueError(
                "this span model got `labels` without `span_labels`. To train on a tag for each "
                "token, pass num_labels alone, or an id2label of B- and I- tags, to "
                "AutoModelForTokenClassification.from_pretrained; to train on spans, use "
                "fofe_hf.data.SpanCollator"
            )
        return self.compute_output(
            input_ids,
            attention_mask,
            kwargs,
            labels=labels,
            span_labels=span_labels,
            negative_seeds=negative_seeds,
            num_items_in_batch=num_items_in_batch,
        )

    def combine_outputs(self, outputs: Sequence[ModelOutput]) -> dict[str, Tensor]:
        logits, spans = combine_spans(
            [output.logits for output in outputs], [output.spans for output in outputs], self.config
        )
        return {"logits": logits, "spans": spans}
