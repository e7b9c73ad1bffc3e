"""The configuration of a FOFE network and its heads."""

from dataclasses import field, fields
from enum import Enum, auto
from typing import Any, Self, TypeVar

from huggingface_hub.dataclasses import strict
from transformers import PreTrainedConfig

FORMAT_VERSION = 1
COMBINATIONS = ("average", "vote")
Factors = list[float | int] | tuple[float | int, ...]
T = TypeVar("T")

_WIDE_ENCODER = {"hidden_size": 192, "intermediate_size": 192, "word_hidden_size": 512}
_CAUSAL_ENCODER = {"token_table": True, "use_right_context": False, "document_context": False}
PRESETS: dict[str, dict[str, object]] = {
    "default": {},
    # Xu, Jiang and Watcharawittayakul (2017).
    "paper": {
        "use_title_case": False,
        "use_affixes": False,
        "spelling_of": "span",
        "char_cnn_widths": list(range(2, 10)),
        "char_cnn_filters": 16,
        "word_hidden_size": 0,
        "num_hidden_layers": 0,
        "document_context": False,
        "augment": False,
        "span_alpha": 0.5,
        "head_hidden_sizes": [512, 512, 512],
        "max_span_width": 7,
        "proposal_threshold": 0.0,
        "overlapping_negative_rate": 0.36,
        "disjoint_negative_rate": 0.09,
    },
    "relation": {**_WIDE_ENCODER, "dropout": 0.3, "word_dropout": 0.1},
    "parse": {**_WIDE_ENCODER, "num_hidden_layers": 4, "code_size": 128, "document_context": False},
    "lm": {
        **_CAUSAL_ENCODER,
        "hidden_size": 256,
        "num_hidden_layers": 3,
        "intermediate_size": 256,
        "code_size": 256,
        "alphas": [0.1, 0.3, 0.5, 0.7, 0.8, 0.9, 0.96, 0.99],
        "head_hidden_sizes": [],
        "tie_word_embeddings": True,
    },
    # Zhang, Jiang, Xu, Hou and Dai (2015).
    "paper-lm": {
        **_CAUSAL_ENCODER,
        "hidden_size": 100,
        "num_hidden_layers": 0,
        "history_alphas": [0.7],
        "learn_alphas": False,
        "order": 2,
        "head_hidden_sizes": [400, 400],
        "dropout": 0.0,
        "word_dropout": 0.0,
    },
}


class FieldRole(Enum):
    """Properties of config fields; `FOFEConfig.get_field_names` lists the fields that have one."""

    # Belongs to one trained head: a new head on the same encoder starts from the default.
    HEAD_SPECIFIC = auto()
    # Can be overridden without changing the shape or meaning of any weight of a span model or
    # linker.
    SHAPE_INDEPENDENT = auto()
    # Controls the selection of mentions among scored spans.
    DECODING = auto()
    # Needed, with the decoding fields, to run an exported span model.
    RUNTIME = auto()
    # Must be equal in all members of an ensemble, as must `architectures`, `id2label` and
    # `problem_type`.
    ENSEMBLE_SHARED = auto()
    # A size of the lexicon, which follows from the tokenizer.
    LEXICON_SIZE = auto()


_HEAD_SPECIFIC = FieldRole.HEAD_SPECIFIC
_SHAPE_INDEPENDENT = FieldRole.SHAPE_INDEPENDENT
_DECODING_ROLES = (FieldRole.DECODING, _HEAD_SPECIFIC, _SHAPE_INDEPENDENT)
_INHERITED_FIELD_ROLES = {
    "architectures": (FieldRole.ENSEMBLE_SHARED,),
    "id2label": (FieldRole.ENSEMBLE_SHARED,),
    "problem_type": (FieldRole.ENSEMBLE_SHARED, _HEAD_SPECIFIC),
}


def _declare_field(default: T, *roles: FieldRole) -> T:
    return field(default=default, metadata={"roles": roles})


@strict
class FOFEConfig(PreTrainedConfig):
    """The configuration of `FOFEModel` and of every head.

    Args:
        format_version: the checkpoint format. Newer formats are rejected.

    Table sizes, which `fofe train` derives from the tokenizer and the word vectors:
        vocab_size: the number of token ids.
        num_characters: the total length of the tokens' spellings. With 0, the model has no
            spellings and uses a token table.
        num_vectors, vector_size: the number and the width of the frozen pretrained word vectors.
        num_learned_words: the number of words with a trained vector.
        pad_token_id, bos_token_id, eos_token_id: the ids of the special tokens.

    Word features:
        token_table: use one trained vector for each token id, and none of the features below.
        use_cased, use_uncased, use_title_case: look up the pretrained and the trained vector of the
            word as written, in lower case and in title case.
        learned_word_size: the width of the trained word vectors; 0 disables them.
        use_affixes: embed the word's hashed prefixes, suffixes and shape.
        num_affix_buckets, affix_size: the rows and the width of the affix table.
        use_char_fofe: use the FOFE codes of the characters, in both directions, and of initials.
        char_alpha: the forgetting factor of those codes.
        use_char_cnn: use a character CNN.
        char_cnn_widths, char_cnn_filters: its kernel widths, and the filters for each width.
        num_char_buckets, char_size: the rows and the width of the character table.
        spelling_of: whether the character features describe each "word" or each "span".
        word_hidden_size: the width of the hidden layer from the word features to `hidden_size`.
            With 0, the features are the word's vector, and `hidden_size` is their width.

    Mixing layers:
        num_bigram_buckets: the rows of the table of hashed adjacent word pairs; 0 disables it.
        hidden_size: the width of a word's state.
        num_hidden_layers: the number of mixing layers.
        intermediate_size: the width of a layer's gated linear unit.
        code_size: the width of the context code in each direction; a multiple of `len(alphas)`.
        alphas: the initial forgetting factors, among which the code's channels are split evenly.
        learn_alphas: train `alphas` and `history_alphas`.
        use_right_context: compute right-context codes too. Without them, the encoder is causal.
        document_context: read context across line breaks, and give each layer after the first the
            mean state of the word's other occurrences.

    All heads:
        head_hidden_sizes: the widths of the head's ReLU layers.

    Span head, also in the linker and the relation model:
        use_context_with_span: read the left and right context codes that include the span.
        use_context_without_span: read the codes that exclude it.
        use_bag_of_words: read the mean state of the span's words.
        span_alpha: the forgetting factor of those codes; with 0 they are the states at the span's
            boundaries. If it is not 0, the tagging head reads context codes too.
        max_span_width: the maximum length of a mention, in words.
        proposal_threshold: the minimum probability of a candidate's start, continuation and end.
            With 0, every span is a candidate.
        overlapping_negative_rate, disjoint_negative_rate: the sampling rates, in training, of
            negative spans that do and do not overlap a mention.
        threshold: the minimum score of a mention.
        decoding: "highest-first" or "longest-first", the order in which candidates are selected.
        nested: allow a mention inside another.

    Tagging head:
        transition_steps: the number of updates that make adjacent tags agree; 0 disables them.
            A tagger that is loaded from a checkpoint with another head has 3.

    Pretraining head:
        target_size: the number of outputs for each word.

    Relation and pronoun heads:
        pair_alphas: the forgetting factors of the context codes of a pair of spans.
        pair_reach: the maximum distance, in characters, between two related mentions.
        relation_labels: the names of the relations.
        similarity_weight: the weight of the untrained similarity in a pronoun candidate's score.

    Parser head:
        parser_size: the width of the hidden layer.
        parser_alpha: the forgetting factor of the stack and buffer codes.
        tag_labels: the names of the part-of-speech tags.

    Language model head:
        history_alphas: the forgetting factors of the head's own codes; empty for none.
        order: how many of the most recent codes the head reads.
        tie_word_embeddings: share the token table with the output layer.
        softmax_samples: the number of tokens sampled for the softmax in training; 0 for all.

    Linking head:
        use_link_context: compare the mention's context with each candidate entity.
        use_coherence: use the features of coherence with the document's other links.
        link_alphas: the forgetting factors of the mention's context codes.
        link_size: the width of the context and entity vectors.
        num_entity_buckets: the rows of the table of the entities' hashed words.
        link_context_dropout: the probability of dropping a mention's context vector in training.
        usage_size: the size, in bytes, of the stored alias counts of the training text.
        save_kb: save the knowledge base with the model.

    Training:
        augment: vary the layout, casing and names of the training text.
        dropout: the dropout probability of states and features.
        word_dropout: the probability of dropping all word vectors of a word.
        learned_word_dropout: the probability of dropping only its trained vector.

    Multi-task models and ensembles:
        tasks: for each task name, the fields that its head overrides.
        members: for each member of an ensemble, the fields that it overrides, and "own_vectors".
        combination: "average" or "vote", how the members' outputs are combined.
    """

    model_type = "fofe"
    # True if `num_labels` was passed without `id2label`, as scripts for taggers do. Not saved.
    has_unnamed_labels = False

    format_version: int = FORMAT_VERSION

    # Table sizes. The default vocabulary fits most stock tokenizers.
    vocab_size: int = _declare_field(65536, FieldRole.LEXICON_SIZE, FieldRole.RUNTIME)
    num_characters: int = _declare_field(0, FieldRole.LEXICON_SIZE)
    num_vectors: int = 0
    vector_size: int = 0
    num_learned_words: int = 0
    pad_token_id: int | None = 0
    bos_token_id: int | None = None
    eos_token_id: int | list[int] | None = None

    # Word features.
    token_table: bool = False
    use_cased: bool = True
    use_uncased: bool = True
    use_title_case: bool = True
    learned_word_size: int = 64
    use_affixes: bool = True
    num_affix_buckets: int = 16384
    affix_size: int = 64
    use_char_fofe: bool = True
    char_alpha: float | int = 0.8
    use_char_cnn: bool = True
    char_cnn_widths: list[int] | tuple[int, ...] = (3,)
    char_cnn_filters: int = 64
    num_char_buckets: int = 8192
    char_size: int = 32
    spelling_of: str = "word"
    word_hidden_size: int = 384

    # Mixing layers.
    num_bigram_buckets: int = 0
    hidden_size: int = _declare_field(128, FieldRole.RUNTIME)
    num_hidden_layers: int = 2
    intermediate_size: int = 128
    code_size: int = 96
    alphas: Factors = _declare_field((0.1, 0.4, 0.7, 0.9), FieldRole.RUNTIME)
    learn_alphas: bool = True
    use_right_context: bool = True
    document_context: bool = _declare_field(True, FieldRole.RUNTIME, FieldRole.ENSEMBLE_SHARED)

    # All heads.
    head_hidden_sizes: list[int] | tuple[int, ...] = (256,)

    # Span head.
    use_context_with_span: bool = True
    use_context_without_span: bool = True
    use_bag_of_words: bool = True
    span_alpha: float | int = 0.0
    max_span_width: int = _declare_field(16, _SHAPE_INDEPENDENT, FieldRole.RUNTIME)
    proposal_threshold: float | int = 0.02
    overlapping_negative_rate: float | int = _declare_field(0.05, _SHAPE_INDEPENDENT)
    disjoint_negative_rate: float | int = _declare_field(0.005, _SHAPE_INDEPENDENT)
    threshold: float | int = _declare_field(0.5, *_DECODING_ROLES)
    decoding: str = _declare_field("highest-first", *_DECODING_ROLES)
    nested: bool = _declare_field(False, *_DECODING_ROLES)

    # Tagging head.
    transition_steps: int = _declare_field(0, _HEAD_SPECIFIC)

    # Pretraining head.
    target_size: int = _declare_field(1, _HEAD_SPECIFIC)

    # Relation and pronoun heads.
    pair_alphas: Factors = (0.5, 0.9)
    pair_reach: int = 200
    relation_labels: list[str] | tuple[str, ...] = _declare_field((), _HEAD_SPECIFIC)
    similarity_weight: float | int = _declare_field(1.0, _HEAD_SPECIFIC)

    # Parser head.
    parser_size: int = 256
    parser_alpha: float | int = 0.5
    tag_labels: list[str] | tuple[str, ...] = _declare_field((), _HEAD_SPECIFIC)

    # Language model head.
    history_alphas: Factors = ()
    order: int = 1
    tie_word_embeddings: bool = False
    softmax_samples: int = 2048

    # Linking head.
    use_link_context: bool = _declare_field(True, _SHAPE_INDEPENDENT)
    use_coherence: bool = _declare_field(True, _SHAPE_INDEPENDENT)
    link_alphas: Factors = (0.5, 0.9)
    link_size: int = 32
    num_entity_buckets: int = 65536
    link_context_dropout: float | int = _declare_field(0.25, _SHAPE_INDEPENDENT)
    usage_size: int = _declare_field(0, _HEAD_SPECIFIC)
    save_kb: bool = _declare_field(True, _SHAPE_INDEPENDENT)

    # Training.
    augment: bool = _declare_field(True, _SHAPE_INDEPENDENT)
    dropout: float | int = _declare_field(0.25, _SHAPE_INDEPENDENT)
    word_dropout: float | int = _declare_field(0.05, _SHAPE_INDEPENDENT)
    learned_word_dropout: float | int = _declare_field(0.5, _SHAPE_INDEPENDENT)

    # Multi-task models and ensembles.
    tasks: dict[str, dict[str, Any]] | None = _declare_field(None, _HEAD_SPECIFIC)
    members: list[dict[str, Any]] | None = _declare_field(None, _HEAD_SPECIFIC)
    combination: str = _declare_field("average", _HEAD_SPECIFIC)

    def __post_init__(self, **kwargs: object) -> None:
        if self.format_version > FORMAT_VERSION:
            raise ValueError(
                f"this checkpoint has format version {self.format_version}, and this fofe-hf reads "
                f"up to {FORMAT_VERSION}; upgrade fofe-hf to load it"
            )
        if not (self.word_hidden_size or self.token_table):
            self.hidden_size = self.word_feature_size
        self.architectures: list[str] = self.architectures or []
        self.has_unnamed_labels = self.id2label is None and "num_labels" in kwargs
        # When installed, the pipelines are registered, and this key would require
        # trust_remote_code.
        if not __name__.startswith("transformers_modules."):
            kwargs.pop("custom_pipelines", None)
        super().__post_init__(**kwargs)
        self.set_labels(self.id2label)

    def set_labels(self, id2label: dict[int, str]) -> None:
        """Set `id2label`, and `label2id` to its inverse."""
        self.id2label: dict[int, str] = {int(index): label for index, label in id2label.items()}
        self.label2id = {label: index for index, label in self.id2label.items()}

    @classmethod
    def from_dict(cls, config_dict: dict, **kwargs: object) -> Self | tuple[Self, dict]:
        """Create a config as transformers does, and keep the label fields consistent."""
        if id2label := kwargs.pop("id2label", None):
            config_dict = config_dict | {"id2label": id2label}
        elif "num_labels" in kwargs and kwargs["num_labels"] != len(
            config_dict.get("id2label") or ()
        ):
            config_dict = config_dict | {"id2label": None}
        result = super().from_dict(config_dict, **kwargs)
        config = result[0] if isinstance(result, tuple) else result
        config.has_unnamed_labels = "num_labels" in kwargs and not id2label
        return result

    def to_dict(self) -> dict[str, object]:
        values = super().to_dict()
        values.pop("has_unnamed_labels", None)
        return values

    def validate_architecture(self) -> None:
        if self.spelling_of not in ("word", "span"):
            raise ValueError(f"spelling_of is {self.spelling_of!r}; expected 'word' or 'span'")
        if self.combination not in COMBINATIONS:
            raise ValueError(f"combination is {self.combination!r}; expected 'average' or 'vote'")
        if self.code_size % len(self.alphas):
            raise ValueError(
                f"code_size is {self.code_size}; expected a multiple of the number of alphas "
                f"({len(self.alphas)})"
            )
        if self.order < 1 or (self.order > 1 and not self.history_alphas):
            raise ValueError(f"order is {self.order}; expected 1, or more with history_alphas")
        for alpha in [*self.alphas, *self.history_alphas]:
            if not 0 <= alpha < 1:
                raise ValueError(
                    f"alphas or history_alphas contains {alpha}; expected forgetting factors in "
                    "[0, 1)"
                )

    def validate_layer_type(self) -> None:
        """Skip the inherited check: `layer_types` describes the cache, not the mixing layers."""

    @property
    def layer_types(self) -> list[str]:
        """Tells `generate` that the whole cache is one recurrent state."""
        return ["linear_attention"]

    # The cache is built from this list, which would be empty without mixing layers.
    per_layer_config = PreTrainedConfig.per_layer_config.getter(lambda self: [self])

    @classmethod
    def get_field_names(cls, *roles: FieldRole) -> list[str]:
        """Return the names of the fields that have any of `roles`."""
        return [
            entry.name
            for entry in fields(cls)
            if set(roles)
            & set(entry.metadata.get("roles") or _INHERITED_FIELD_ROLES.get(entry.name, ()))
        ]

    @classmethod
    def from_preset(cls, preset: str = "default", **settings: object) -> Self:
        """Return the named preset, overridden by `settings`."""
        if preset not in PRESETS:
            raise ValueError(f"there is no preset {preset!r}; choose from {', '.join(PRESETS)}")
        return cls(**PRESETS[preset] | settings)

    def copy_with(self, **settings: object) -> Self:
        """Return a copy overridden by `settings`, without the keys that name a model class."""
        excluded = ("architectures", "auto_map", "custom_pipelines", "label2id", "_name_or_path")
        values = {name: value for name, value in self.to_dict().items() if name not in excluded}
        return type(self)(**values | settings)

    def get_task_config(self, name: str) -> Self:
        """Return the config of one task of a multi-task model."""
        tasks = self.tasks or {}
        if name not in tasks:
            raise ValueError(f"there is no task {name!r}; the model has {sorted(tasks)}")
        return self.copy_with(tasks=None, **tasks[name])

    def get_member_config(self, index: int) -> Self:
        """Return the config of one member of an ensemble."""
        overrides = dict((self.members or [])[index])
        overrides.pop("own_vectors", None)
        return self.copy_with(members=None, **overrides)

    @property
    def casings(self) -> list[str]:
        """The casings in which each word is looked up."""
        flags = {"cased": self.use_cased, "lower": self.use_uncased, "title": self.use_title_case}
        return [casing for casing, is_enabled in flags.items() if is_enabled]

    @property
    def spelling_size(self) -> int:
        """The width of the character features."""
        code_width = 3 * self.char_size if self.use_char_fofe else 0
        cnn_width = len(self.char_cnn_widths) * self.char_cnn_filters if self.use_char_cnn else 0
        return code_width + cnn_width

    @property
    def word_feature_size(self) -> int:
        """The width of all context-independent features of a word."""
        return (
            len(self.casings) * (self.vector_size + self.learned_word_size)
            + (self.affix_size if self.use_affixes else 0)
            + (self.spelling_size if self.spelling_of == "word" else 0)
        )
