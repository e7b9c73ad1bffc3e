"""What distinguishes the four models."""

from dataclasses import dataclass, field
from typing import Any

CONLL_LABELS = ("LOC", "MISC", "ORG", "PER")
ONTONOTES_LABELS = (
    *("CARDINAL", "DATE", "EVENT", "FAC", "GPE", "LANGUAGE", "LAW", "LOC", "MONEY", "NORP"),
    *("ORDINAL", "ORG", "PERCENT", "PERSON", "PRODUCT", "QUANTITY", "TIME", "WORK_OF_ART"),
)
# The mixing layers and the span head have the default sizes.
SHARED_CONFIG = {
    "vector_size": 56,
    "learned_word_size": 32,
    "affix_size": 32,
    "num_char_buckets": 2048,
    "word_hidden_size": 512,
    "max_span_width": 12,
}


@dataclass(frozen=True)
class ModelSettings:
    """The data and hyperparameters of one model.

    Attributes:
        corpus_shares: each corpus's share of the training words.
        vector_count: rows in the table of word vectors.
        config: `FOFEConfig` fields that differ from `SHARED_CONFIG`.
        lower_case_rate: the share of passages that are put in lower case.
        name_swap_rate: the share of names that are replaced by another with the same label.
        spans_per_word: how many spans are classified in training, per word.
    """

    language: str
    labels: tuple[str, ...]
    corpus_shares: dict[str, float]
    vector_count: int
    step_count: int
    teacher_step_count: int = 0
    config: dict[str, Any] = field(default_factory=dict)
    dropout: float = 0.05
    lower_case_rate: float = 0.05
    name_swap_rate: float = 0.15
    spans_per_word: float = 0.25

    @property
    def synthetic_corpus(self) -> str:
        return f"synthetic-{self.language}"

    @property
    def open_corpora(self) -> list[str]:
        return [corpus for corpus in self.corpus_shares if corpus != self.synthetic_corpus]


MODELS = {
    "en": ModelSettings(
        language="en",
        labels=CONLL_LABELS,
        corpus_shares={
            "wikinews": 0.24,
            "enwiki": 0.48,
            "oanc": 0.04,
            "web": 0.04,
            "everyday": 0.02,
            "synthetic-en": 0.18,
        },
        vector_count=160_000,
        step_count=20_000,
        teacher_step_count=500,
        lower_case_rate=0.15,
    ),
    "en-ontonotes": ModelSettings(
        language="en",
        labels=ONTONOTES_LABELS,
        corpus_shares={
            "wikinews": 0.28,
            "enwiki": 0.44,
            "oanc": 0.09,
            "web": 0.03,
            "everyday": 0.02,
            "synthetic-en": 0.14,
        },
        vector_count=160_000,
        step_count=20_000,
        name_swap_rate=0.1,
        spans_per_word=0.3,
    ),
    "es": ModelSettings(
        language="es",
        labels=CONLL_LABELS,
        corpus_shares={"eswiki": 0.85, "synthetic-es": 0.15},
        vector_count=100_000,
        step_count=10_000,
        teacher_step_count=400,
        config={"max_span_width": 16},
        dropout=0.1,
        lower_case_rate=0.03,
    ),
    "zh": ModelSettings(
        language="zh",
        labels=("LOC", "ORG", "PER"),
        corpus_shares={"zhwiki": 0.88, "synthetic-zh": 0.12},
        vector_count=14_000,
        step_count=10_000,
        teacher_step_count=700,
        config={
            "vector_size": 64,
            "use_title_case": False,
            "num_affix_buckets": 2048,
            "num_char_buckets": 8192,
            "num_bigram_buckets": 110_000,
            "max_span_width": 24,
        },
        dropout=0.1,
        lower_case_rate=0.0,
        name_swap_rate=0.25,
    ),
}
