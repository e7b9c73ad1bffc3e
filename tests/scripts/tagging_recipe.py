"""The calls that the token-classification examples of transformers make.

As a script, it runs them in a process that cannot import fofe_hf, and prints the results as JSON.
"""

import json
import sys

import transformers
from datasets import Dataset
from seqeval.metrics import f1_score

TRUST = {"trust_remote_code": True}


def label_tokens(row, tokenizer, label2id, label_all_tokens):
    encoding = tokenizer(row["tokens"], is_split_into_words=True, truncation=True)
    word_ids = encoding.word_ids()
    labels = []
    for previous_id, word_id in zip([None, *word_ids], word_ids, strict=False):
        tag = row["ner_tags"][word_id]
        if word_id == previous_id:
            tag = tag.replace("B-", "I-") if label_all_tokens else None
        labels.append(label2id.get(tag, -100))
    return {**encoding, "labels": labels}


def train_tagger(checkpoint, rows, output_directory, label_all_tokens=False):
    """Train as run_ner.py does, which names the labels after loading; return the F1 on `rows`."""
    tags = sorted({tag for row in rows for tag in row["ner_tags"]})
    config = transformers.AutoConfig.from_pretrained(checkpoint, num_labels=len(tags), **TRUST)
    tokenizer = transformers.AutoTokenizer.from_pretrained(checkpoint, use_fast=True, **TRUST)
    assert isinstance(tokenizer, transformers.PreTrainedTokenizerFast)
    model = transformers.AutoModelForTokenClassification.from_pretrained(
        checkpoint, from_tf=False, config=config, ignore_mismatched_sizes=False, **TRUST
    )
    assert model.get_input_embeddings().weight.shape[0] == len(tokenizer)
    assert model.config.label2id == transformers.PreTrainedConfig(num_labels=len(tags)).label2id
    model.config.label2id = {tag: index for index, tag in enumerate(tags)}
    model.config.id2label = dict(enumerate(tags))

    dataset = Dataset.from_list(
        [label_tokens(row, tokenizer, model.config.label2id, label_all_tokens) for row in rows]
    )
    arguments = transformers.TrainingArguments(
        output_directory, learning_rate=1e-2, max_steps=80, use_cpu=True, save_strategy="no"
    )
    collator = transformers.DataCollatorForTokenClassification(tokenizer)
    trainer = transformers.Trainer(model, arguments, collator, dataset, processing_class=tokenizer)
    trainer.train()
    trainer.save_model()
    logits, label_ids, _ = trainer.predict(dataset)
    references, predictions = (
        [
            [tags[index] for index in row[mask]]
            for row, mask in zip(ids, label_ids >= 0, strict=True)
        ]
        for ids in (label_ids, logits.argmax(2))
    )
    return f1_score(references, predictions)


if __name__ == "__main__":
    sys.modules["fofe_hf"] = None
    checkpoint, rows, output_directory, text = sys.argv[1:]
    # The span model comes first: transformers remembers the first class of each Auto class.
    class_names = [
        type(getattr(transformers, name).from_pretrained(checkpoint, **TRUST)).__name__
        for name in ("AutoModelForTokenClassification", "AutoModelForSequenceClassification")
    ]
    f1 = train_tagger(checkpoint, json.loads(rows), output_directory)
    entities = transformers.pipeline("ner", model=output_directory, **TRUST)(text)
    print(json.dumps({"class_names": class_names, "f1": f1, "entities": entities}))
