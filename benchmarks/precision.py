"""Scores span models in the default precision (int8) and in float32.

python benchmarks/precision.py DATA MODEL...
"""

import sys

from transformers import pipeline

from fofe_hf.bundled import resolve_model
from fofe_hf.data import read_documents
from fofe_hf.metrics import span_scores


def main(data: str, *models: str) -> None:
    documents = read_documents(data)
    for model in models:
        checkpoint = resolve_model("en" if model == "default" else model)
        for dtype in ("auto", "float32"):
            ner = pipeline("ner", checkpoint, dtype=dtype)
            predictions = [
                [(entity["start"], entity["end"], entity["entity_group"]) for entity in entities]
                for entities in ner([document.text for document in documents])
            ]
            f1 = span_scores(predictions, [document.mentions for document in documents])["f1"]
            print(f"{model} {dtype}: F1 {100 * f1:.2f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
