"""Scores a FOFE model, bert-base-NER and spaCy on PER, ORG and LOC, with the same scorer.

python benchmarks/english.py DATA... [--model MODEL] [--spacy en_core_web_md] [--cache DIR]
"""

import argparse

import spacy

from fofe_hf.data import Mention, read_documents
from fofe_hf.labelling import Teacher
from fofe_hf.metrics import span_scores

LABELS = ("PER", "ORG", "LOC")
SPACY_LABELS = {"PERSON": "PER", "ORG": "ORG", "GPE": "LOC", "LOC": "LOC", "FAC": "LOC"}


def predict_with_spacy(nlp, documents) -> list[list[Mention]]:
    """Return spaCy's entities without the leading "the" and trailing "'s" of OntoNotes spans."""
    predictions = []
    for doc in nlp.pipe(document.text for document in documents):
        mentions = []
        for entity in doc.ents:
            start = 1 if entity[0].lower_ == "the" else 0
            end = len(entity) - 1 if entity[-1].text == "'s" else len(entity)
            span = entity[start:end]
            if span and entity.label_ in SPACY_LABELS:
                label = SPACY_LABELS[entity.label_]
                mentions.append(Mention(span.start_char, span.end_char, label))
        predictions.append(mentions)
    return predictions


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="+")
    parser.add_argument("--model", default="en")
    parser.add_argument("--spacy", default="en_core_web_md")
    parser.add_argument("--cache", help="a directory that stores BERT's labels between runs")
    options = parser.parse_args()
    fofe = Teacher(options.model)
    bert = Teacher("dslim/bert-base-NER", cache=options.cache)
    nlp = spacy.load(options.spacy, enable=["ner"])
    for path in options.data:
        documents = read_documents(path, keep_labels=LABELS)
        references = [document.mentions for document in documents]
        predictions = {
            "fofe": [document.mentions for document in fofe(documents)],
            "bert-base-NER": [document.mentions for document in bert(documents)],
            "spaCy": predict_with_spacy(nlp, documents),
        }
        for name, rows in predictions.items():
            selected = [[mention for mention in row if mention.label in LABELS] for row in rows]
            f1 = span_scores(selected, references)["f1"]
            print(f"{name:14} F1 {100 * f1:.1f}  {path}", flush=True)


if __name__ == "__main__":
    main()
