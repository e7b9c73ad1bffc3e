"""Trains spaCy on the same documents and vectors as FOFE, and scores it with `span_scores`.

python benchmarks/spacy_baseline.py ner|spancat TRAIN DEV TEST OUTPUT [--vectors MODEL]

The config is that of `spacy init config --optimize efficiency`, plus any static `--vectors`.
"""

import argparse
import time
from operator import itemgetter
from pathlib import Path

import spacy
from spacy.cli.init_config import init_config
from spacy.cli.train import train
from spacy.tokens import Doc, DocBin
from spacy.util import filter_spans
from spacy.vectors import Vectors

from fofe_hf.data import Document, read_documents
from fofe_hf.embeddings import read_vectors
from fofe_hf.metrics import span_scores

# The dev score and the CPU time of each evaluation.
EVALUATIONS: list[tuple[float, float]] = []


def to_doc(vocab, document: Document, labelled: bool) -> Doc:
    """Return the document with its gold words, so that spaCy's tokenizer causes no errors."""
    ranges = [(start, end) for start, end in document.words if start < end]
    spaces = [document.text[end : end + 1].isspace() for _, end in ranges]
    doc = Doc(vocab, [document.text[start:end] for start, end in ranges], spaces)
    if labelled:
        spans = [
            doc.char_span(mention.start, mention.end, mention.label)
            for mention in document.mentions
        ]
        doc.spans["sc"] = [span for span in spans if span is not None]
        doc.ents = filter_spans(doc.spans["sc"])
    return doc


@spacy.registry.loggers("timed")
def create_timing_logger():
    """Return a spaCy logger that appends to `EVALUATIONS`."""

    def record_step(step: dict | None) -> None:
        if step:
            EVALUATIONS.append((step["score"], time.process_time()))

    return lambda *arguments: (record_step, lambda: None)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("component", choices=["ner", "spancat"])
    for name in ("train", "dev", "test", "output"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--vectors")
    parser.add_argument("--max-span-width", type=int, default=10, help="in words, for spancat")
    parser.add_argument("--max-steps", type=int, default=20_000)
    options = parser.parse_args()
    output = options.output
    nlp = spacy.blank("xx")
    output.mkdir(parents=True, exist_ok=True)

    config = init_config(lang="xx", pipeline=[options.component], optimize="efficiency")
    for split in ("train", "dev"):
        documents = read_documents(getattr(options, split))
        docs = [to_doc(nlp.vocab, document, labelled=True) for document in documents]
        DocBin(docs=docs).to_disk(output / f"{split}.spacy")
        config["paths"][split] = str(output / f"{split}.spacy")
        # Training retokenizes the text, which fails for languages without spaces.
        config["corpora"][split]["gold_preproc"] = " " not in docs[0].text
    if options.vectors:
        vectors = read_vectors(options.vectors)
        keys = list(map(nlp.vocab.strings.add, vectors.words))
        nlp.vocab.vectors = Vectors(
            strings=nlp.vocab.strings, data=vectors.values.numpy(), keys=keys
        )
        nlp.to_disk(output / "vectors")
        config["paths"]["vectors"] = str(output / "vectors")
        config["components"]["tok2vec"]["model"]["embed"]["include_static_vectors"] = True
    if options.component == "spancat":
        config["components"]["spancat"]["suggester"]["sizes"] = list(
            range(1, options.max_span_width + 1)
        )
    config["training"]["max_steps"] = options.max_steps
    config["training"]["logger"] = {"@loggers": "timed"}
    config.to_disk(output / "config.cfg")

    start = time.process_time()
    train(output / "config.cfg", output)
    minutes = (time.process_time() - start) / 60
    best_model = spacy.load(output / "model-best")
    gold = read_documents(options.test)
    docs = best_model.pipe(to_doc(best_model.vocab, document, labelled=False) for document in gold)
    spans = (doc.ents if options.component == "ner" else doc.spans["sc"] for doc in docs)
    predictions = [
        [(span.start_char, span.end_char, span.label_) for span in group] for group in spans
    ]
    f1 = span_scores(predictions, [document.mentions for document in gold])["f1"]
    print(f"spaCy {options.component}: test F1 {100 * f1:.1f}, trained in {minutes:.1f} minutes")
    best_score, cpu_time = max(EVALUATIONS, key=itemgetter(0))
    print(f"best dev F1 {100 * best_score:.1f}, after {cpu_time - start:.0f} CPU seconds")


if __name__ == "__main__":
    main()
