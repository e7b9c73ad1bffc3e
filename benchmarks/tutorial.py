"""Runs the token-classification recipe of the transformers tutorial on CoNLL-2003.

python benchmarks/tutorial.py CONLL_DIRECTORY --output_dir OUTPUT [TrainingArguments flags]

The directory holds eng.train.gz, eng.testa.gz and eng.testb.gz. The defaults are the arguments of
docs/transformers.md, which were chosen on testa.
"""

import gzip
from itertools import groupby
from pathlib import Path

from datasets import Dataset
from seqeval.metrics import f1_score
from transformers import (
    AutoModelForTokenClassification,
    AutoTokenizer,
    DataCollatorForTokenClassification,
    EvalPrediction,
    HfArgumentParser,
    Trainer,
    TrainingArguments,
    set_seed,
)

import fofe_hf

TAGS = ["O", *(f"{prefix}-{name}" for name in ("PER", "ORG", "LOC", "MISC") for prefix in "BI")]
DEFAULT_ARGUMENTS = {
    "learning_rate": 2e-3,
    "num_train_epochs": 8,
    "per_device_train_batch_size": 32,
    "warmup_steps": 0.1,
    "weight_decay": 0.01,
    "eval_strategy": "epoch",
    "save_strategy": "no",
}


def read_sentences(path: Path) -> Dataset:
    """Return `tokens` and IOB2 `ner_tags` from a column file with IOB1 or IOB2 tags."""
    sentences = []
    with gzip.open(path, "rt", encoding="utf-8") as file:
        for has_columns, group in groupby(map(str.split, file), bool):
            rows = list(group)
            if not has_columns or rows[0][0] == "-DOCSTART-":
                continue
            tags = [row[-1] for row in rows]
            tag_ids = [
                TAGS.index(tag if tag[2:] == previous[2:] else tag.replace("I-", "B-"))
                for previous, tag in zip(["O", *tags], tags, strict=False)
            ]
            sentences.append({"tokens": [row[0] for row in rows], "ner_tags": tag_ids})
    return Dataset.from_list(sentences)


def label_first_tokens(sentence: dict, tokenizer) -> dict:
    """Tokenize a sentence, with each word's tag on its first token and -100 on the others."""
    encoding = tokenizer(sentence["tokens"], is_split_into_words=True, truncation=True)
    word_ids = encoding.word_ids()
    labels = [
        -100 if word_id in (None, previous) else sentence["ner_tags"][word_id]
        for previous, word_id in zip([None, *word_ids], word_ids, strict=False)
    ]
    return {**encoding, "labels": labels}


def compute_f1(evaluation: EvalPrediction) -> dict[str, float]:
    """Return the entity-level F1 over the labelled tokens."""
    masks = evaluation.label_ids != -100
    references, predictions = (
        [[TAGS[index] for index in row[mask]] for row, mask in zip(tag_ids, masks, strict=True)]
        for tag_ids in (evaluation.label_ids, evaluation.predictions.argmax(-1))
    )
    return {"f1": f1_score(references, predictions)}


def main() -> None:
    parser = HfArgumentParser(TrainingArguments, description=__doc__)
    parser.add_argument("conll_directory", type=Path)
    parser.add_argument("--model", default=fofe_hf.default_model())
    parser.add_argument("--dropout", type=float, default=0.3)
    parser.set_defaults(**DEFAULT_ARGUMENTS)
    arguments, options = parser.parse_args_into_dataclasses()
    set_seed(arguments.seed)

    tokenizer = AutoTokenizer.from_pretrained(options.model)
    model = AutoModelForTokenClassification.from_pretrained(
        options.model, id2label=dict(enumerate(TAGS)), dropout=options.dropout
    )
    train, dev, test = (
        read_sentences(options.conll_directory / f"eng.{split}.gz").map(
            label_first_tokens, fn_kwargs={"tokenizer": tokenizer}
        )
        for split in ("train", "testa", "testb")
    )
    trainer = Trainer(
        model,
        arguments,
        DataCollatorForTokenClassification(tokenizer),
        train_dataset=train,
        eval_dataset=dev,
        processing_class=tokenizer,
        compute_metrics=compute_f1,
    )
    trainer.train()
    trainer.save_model()
    print(f"testb F1: {100 * trainer.predict(test).metrics['test_f1']:.2f}")


if __name__ == "__main__":
    main()
