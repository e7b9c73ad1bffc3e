"""Scores each bundled model beside spaCy's pipeline for its language, with the same scorer.

python benchmarks/bundled_models.py DATA [--models NAME...] [--split dev] [--reference PATH]

`--reference` adds the agreement of `en-ontonotes` with en_core_web_trf on held-out text. If that
file does not exist, `--teacher` creates it.
"""

import argparse
import re
import sys
import tarfile
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path

import spacy
import torch
from transformers import pipeline

from fofe_hf import default_model
from fofe_hf.data import read_documents
from fofe_hf.metrics import span_scores

sys.path.append(str(Path(__file__).parents[1] / "examples/recipes/bundled_models"))
from corpora import PASSAGE_LENGTH, read_gzip, split_passages
from gold import MSRA_DEV_SENTENCE_COUNT
from spacy_teacher import SpacyTeacher
from storage import Span, read_rows, write_rows

Predictor = Callable[[list[str]], list[list[Span]]]

PEERS = {
    "en": ["en_core_web_lg"],
    "en-ontonotes": ["en_core_web_lg", "en_core_web_sm"],
    "es": ["es_core_news_md"],
    "zh": ["zh_core_web_sm"],
}
THREE_LABELS = ("PER", "ORG", "LOC")
FOUR_LABELS = (*THREE_LABELS, "MISC")
# Each language's sets: name, dev file, test file and scored labels.
GOLD_SETS = {
    "en": [
        ("CoNLL-2003", "conll2003/eng.testa", "conll2003/eng.testb", FOUR_LABELS),
        (
            "Universal NER",
            "uner-en-ewt/en_ewt-ud-dev.iob2",
            "uner-en-ewt/en_ewt-ud-test.iob2",
            THREE_LABELS,
        ),
        ("WNUT-17", "wnut17/emerging.dev.conll", "wnut17/emerging.test.annotated", THREE_LABELS),
    ],
    "es": [("CoNLL-2002", "conll2002-es/esp.testa", "conll2002-es/esp.testb", FOUR_LABELS)],
    "zh": [
        ("MSRA", "msra/msra_train_bio", "msra/msra_test_bio", THREE_LABELS),
        (
            "Universal NER",
            "uner-zh-gsdsimp/zh_gsdsimp-ud-dev.iob2",
            "uner-zh-gsdsimp/zh_gsdsimp-ud-test.iob2",
            THREE_LABELS,
        ),
    ],
}
WNUT_LABELS = {"person": "PER", "corporation": "ORG", "group": "ORG", "location": "LOC"}
ONTONOTES_LABELS = {"PERSON": "PER", "GPE": "LOC", "FAC": "LOC"} | dict.fromkeys(
    ("NORP", "LANGUAGE", "EVENT", "PRODUCT", "WORK_OF_ART", "LAW"), "MISC"
)
ONTONOTES_AFFIXES = re.compile(r"(?s)(?:[Tt]he\s+)?(.+?)(?:\s*['\u2019]s)?")
# GUM's genres that come from neither Wikipedia nor Wikinews, in groups.
GUM_GENRES = {
    "academic": ("academic", "textbook"),
    "conversation": ("conversation", "podcast", "vlog"),
    "fiction": ("essay", "fiction", "letter"),
    "speeches": ("court", "speech"),
}
NEWS_SENTENCE_COUNT = 1800


@cache
def load_predictor(name: str, directory: Path | None) -> Predictor:
    """Load a bundled model or a spaCy pipeline, from `directory` if it has one of that name."""
    path = str(directory / name) if directory and (directory / name).exists() else None
    if name in PEERS:
        ner = pipeline("token-classification", model=path or default_model(name), device="cpu")
        return lambda texts: [
            [(e["start"], e["end"], e["entity_group"]) for e in row] for row in ner(texts)
        ]
    nlp = spacy.load(path or name, enable=["ner"])
    return lambda texts: [
        [(e.start_char, e.end_char, e.label_) for e in doc.ents] for doc in nlp.pipe(texts)
    ]


def convert_conventions(text: str, spans: list[Span]) -> list[Span]:
    """Map OntoNotes' labels to CoNLL's, and drop its leading "the" and trailing "'s"."""
    return [
        (*ONTONOTES_AFFIXES.fullmatch(text, start, end).span(1), ONTONOTES_LABELS.get(label, label))
        for start, end, label in spans
    ]


def compute_f1(predictions: list[list[Span]], references: list[list[Span]]) -> float:
    return 100 * span_scores(predictions, references)["f1"]


def read_gold_sets(data_directory: Path, language: str, split: str) -> Iterator[tuple]:
    """Yield the name, texts, mentions and scored labels of each set and of its variants."""
    for name, dev_file, test_file, labels in GOLD_SETS[language]:
        path = data_directory / "ner" / f"{dev_file if split == 'dev' else test_file}.gz"
        documents = read_documents(path, rename_labels=WNUT_LABELS, keep_labels=labels)
        if (name, split) == ("MSRA", "dev"):
            documents = documents[-MSRA_DEV_SENTENCE_COUNT:]
        texts, mentions = [d.text for d in documents], [d.mentions for d in documents]
        yield name, texts, mentions, labels
        if name == "CoNLL-2003":
            yield f"{name}, lower case", [text.lower() for text in texts], mentions, labels
            lines = [line for document in documents for line in document.split_lines()]
            sentences = [line.text.rstrip("\n") for line in lines]
            yield f"{name}, by sentence", sentences, [line.mentions for line in lines], labels
        if name == "MSRA":
            from opencc import OpenCC

            yield f"{name}, traditional", list(map(OpenCC("s2tw").convert, texts)), mentions, labels


def score_gold_sets(model_name: str, options: argparse.Namespace) -> None:
    language = model_name.partition("-")[0]
    for set_name, texts, references, labels in read_gold_sets(
        options.data, language, options.split
    ):
        for system in [model_name, *PEERS[model_name] * options.peers]:
            predictions = load_predictor(system, options.model_directory)(texts)
            if system.startswith(("en-", "en_", "zh_")):
                predictions = list(map(convert_conventions, texts, predictions))
            scored = [[span for span in row if span[2] in labels] for row in predictions]
            print(f"{set_name:26}{system:17}{compute_f1(scored, references):5.1f}", flush=True)


def read_held_out_documents(data_directory: Path) -> Iterator[tuple[str, list[str]]]:
    """Yield the genre and the lines of documents that no model was trained on."""
    groups = {genre: group for group, genres in GUM_GENRES.items() for genre in genres}
    with tarfile.open(data_directory / "nested/gum/dep.tar.gz") as archive:
        for member in archive:
            if member.isfile() and (group := groups.get(member.name.split("_")[1])):
                content = archive.extractfile(member).read().decode()
                yield group, [" ".join(re.findall(r"(?m)^# text = (.*)", content))]
    (news_path,) = data_directory.glob("lm/1bw-heldout/*.gz")
    yield "news", read_gzip(news_path).split("\n")[:NEWS_SENTENCE_COUNT]
    web = read_gzip(data_directory / "ner/uner-en-ewt/en_ewt-ud-dev.iob2.gz")
    for document in web.split("# newdoc"):
        yield "web", re.findall(r"(?m)^# text = (.*)", document)


def read_held_out_passages(data_directory: Path) -> list[tuple[str, str]]:
    return [
        (genre, passage)
        for genre, lines in read_held_out_documents(data_directory)
        for passage in split_passages(lines, PASSAGE_LENGTH)
    ]


def score_agreement(options: argparse.Namespace) -> None:
    genres, texts = map(
        list, zip(*read_held_out_passages(options.data)[:: options.stride], strict=True)
    )
    if not options.reference.exists():
        device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
        write_rows(options.reference, SpacyTeacher(options.teacher, device).label_texts(texts))
    references = read_rows(options.reference)
    for system in ["en-ontonotes", *PEERS["en-ontonotes"] * options.peers]:
        predictions = load_predictor(system, options.model_directory)(texts)
        scores = {"all": compute_f1(predictions, references)}
        for genre in sorted(set(genres)):
            indices = [index for index, other in enumerate(genres) if other == genre]
            scores[genre] = compute_f1(
                [predictions[i] for i in indices], [references[i] for i in indices]
            )
        print(
            f"{'Agreement':26}{system:17}",
            *(f"{name} {f1:.1f} " for name, f1 in scores.items()),
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    add = parser.add_argument
    add("data", type=Path)
    add("--models", nargs="*", choices=PEERS, default=list(PEERS))
    add("--split", choices=["dev", "test"], default="test")
    add("--model-directory", type=Path, help="models here replace installed ones of the same name")
    add("--peers", action=argparse.BooleanOptionalAction, default=True)
    add("--reference", type=Path, help="en_core_web_trf's mentions of the held-out text")
    add("--stride", type=int, default=1, help="use every nth held-out passage")
    add("--teacher", type=Path, help="the recipe's WORK/teachers/en-ontonotes directory")
    options = parser.parse_args()
    if options.reference and not (options.reference.exists() or options.teacher):
        parser.error(f"{options.reference} does not exist; pass --teacher to create it")
    for model_name in options.models:
        score_gold_sets(model_name, options)
    if options.reference:
        score_agreement(options)


if __name__ == "__main__":
    main()
