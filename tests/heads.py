"""The heads that the shared tests run over. Add a new head to `HEADS`."""

from collections.abc import Callable
from dataclasses import dataclass, field

import torch
import transformers
from datasets import Dataset
from support import generate_documents, get_iob_tags
from transformers import (
    DataCollatorForLanguageModeling,
    DataCollatorForTokenClassification,
    DataCollatorWithPadding,
)

from fofe_hf.data import (
    LinkCollator,
    PronounCollator,
    RelationCollator,
    SpanCollator,
    TreeCollator,
    read_dataset,
)
from fofe_hf.metrics import (
    LabelMetrics,
    LinkMetrics,
    SpanMetrics,
    TreeMetrics,
    pronoun_metrics,
    relation_metrics,
)
from fofe_hf.tasks import TASKS

TEXT = "Ada Lovelace was born in London, not Zanzibar."


def get_words(document):
    return [document.text[start:end] for start, end in document.words]


def build_span_inputs(documents, tokenizer, model):
    rows = [
        {"tokens": get_words(document), "ner_tags": get_iob_tags(document)}
        for document in documents
    ]
    return Dataset.from_list(rows), SpanCollator(tokenizer, model.config), SpanMetrics(model.config)


def build_link_inputs(documents, tokenizer, model):
    return read_dataset(documents), LinkCollator(tokenizer, model), LinkMetrics(model.config)


def build_token_inputs(documents, tokenizer, model):
    rows = []
    for document in documents:
        encoding = tokenizer(get_words(document), is_split_into_words=True)
        labels = [model.config.label2id[document.tags[word]] for word in encoding.word_ids()]
        rows.append({**encoding, "labels": labels})
    collator = DataCollatorForTokenClassification(tokenizer)
    return Dataset.from_list(rows), collator, LabelMetrics(model.config)


def build_sequence_inputs(documents, tokenizer, model):
    rows = [
        {**tokenizer(document.text), "label": model.config.label2id[document.label]}
        for document in documents
    ]
    return Dataset.from_list(rows), DataCollatorWithPadding(tokenizer), LabelMetrics(model.config)


def build_relation_inputs(documents, tokenizer, model):
    data = read_dataset(documents, annotation="relations")
    return data, RelationCollator(tokenizer, model.config), relation_metrics


def build_pronoun_inputs(documents, tokenizer, model):
    data = read_dataset(documents, annotation="question")
    return data, PronounCollator(tokenizer), pronoun_metrics


def build_tree_inputs(documents, tokenizer, model):
    data = read_dataset(documents, annotation="trees")
    return data, TreeCollator(tokenizer, model.config), TreeMetrics(model.config)


def build_lm_inputs(documents, tokenizer, model):
    def compute_accuracy(evaluation):
        predictions = evaluation.predictions.argmax(-1)[:, :-1]
        targets = evaluation.label_ids[:, 1:]
        label_mask = (targets >= 0) & (evaluation.label_ids[:, :-1] >= 0)
        return {"accuracy": (predictions == targets)[label_mask].mean()}

    data = Dataset.from_list([dict(tokenizer(document.text)) for document in documents])
    return data, DataCollatorForLanguageModeling(tokenizer, mlm=False), compute_accuracy


@dataclass
class Head:
    task: str
    auto_class: str
    inputs: Callable
    metric: str = "f1"
    # The minimum value of `metric` for the trained fixture.
    min_score: float = 0.85
    # Additional arguments of the pipeline, and of the model's `forward`.
    options: dict = field(default_factory=dict)
    extra_inputs: dict = field(default_factory=dict)

    def encode(self, tokenizer, texts, **options):
        batch = tokenizer(texts, return_tensors="pt", **options)
        count = len(batch.input_ids)
        return batch | {
            name: torch.tensor([value] * count) for name, value in self.extra_inputs.items()
        }

    def run_pipeline(self, model):
        return transformers.pipeline(self.pipeline, model=model)(TEXT, **self.options)

    @property
    def model_class(self):
        return TASKS[self.task].model_class

    @property
    def pipeline(self):
        return TASKS[self.task].pipeline

    def load(self, name, **options):
        model = getattr(transformers, self.auto_class).from_pretrained(name, **options)
        return model, transformers.AutoTokenizer.from_pretrained(name)

    def stock_trainer(self, model, tokenizer, output, count=8, callbacks=(), **arguments):
        """Return a stock Trainer over `count` examples of different lengths."""
        documents = generate_documents(self.task, count, seed=3)
        data, collator, metrics = self.inputs(documents, tokenizer, model)
        defaults = {"remove_unused_columns": False, "use_cpu": True, "disable_tqdm": True}
        if isinstance(collator, SpanCollator):
            callbacks = [*callbacks, collator]
        return transformers.Trainer(
            model,
            transformers.TrainingArguments(str(output), **defaults | arguments),
            collator,
            data,
            data,
            tokenizer,
            compute_metrics=metrics,
            callbacks=list(callbacks),
        )


HEADS = [
    Head("ner", "AutoModelForTokenClassification", build_span_inputs),
    Head("tag", "AutoModelForTokenClassification", build_token_inputs),
    Head("classify", "AutoModelForSequenceClassification", build_sequence_inputs),
    Head("link", "AutoModelForMultipleChoice", build_link_inputs),
    Head("relation", "AutoModelForMultipleChoice", build_relation_inputs),
    Head(
        "pronoun",
        "AutoModelForMultipleChoice",
        build_pronoun_inputs,
        "accuracy",
        options={"pronoun": "was", "candidates": ["Ada", "London"]},
        extra_inputs={"pairs": [[0, 1, 2, 3], [1, 2, 2, 3]]},
    ),
    Head("parse", "AutoModelForTokenClassification", build_tree_inputs, "las"),
    Head(
        "lm",
        "AutoModelForCausalLM",
        build_lm_inputs,
        "accuracy",
        0.5,
        {"max_new_tokens": 5, "do_sample": False},
    ),
]
# The heads with bidirectional encoders, whose checkpoints can initialize each other.
BIDIRECTIONAL_HEADS = HEADS[:-1]
# One step with these arguments moves each weight by exactly its gradient.
PLAIN_STEP = {"max_steps": 1, "optim": "sgd", "learning_rate": 1.0, "max_grad_norm": 0}
PLAIN_STEP |= {"warmup_steps": 0, "weight_decay": 0, "save_strategy": "no", "bf16": False}
