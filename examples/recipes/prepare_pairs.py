"""Converts semantic roles to relations, and LitBank's pronouns, WSC273 and DPR to questions.

python examples/recipes/prepare_pairs.py DATA OUTPUT
"""

import sys
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple

from recipe_files import read_gzip_lines, read_tar_texts, write_jsonl

from fofe_hf.core.serialization import document_to_dict
from fofe_hf.data import read_documents

THIRD_PERSON_PRONOUNS = {"he", "him", "his", "she", "her", "they", "them", "their"}
MAX_CANDIDATES = 4
# In the Universal Propositions files, one column of roles per predicate follows this column.
PREDICATE_COLUMN = 10


class CorefMention(NamedTuple):
    """A LitBank mention. Word indices are relative to the book, and `last_word` is inclusive."""

    first_word: int
    last_word: int
    sentence_index: int
    category: str
    entity_id: str


def compute_word_spans(words: list[str]) -> list[list[int]]:
    """Return the [start, end] offsets of each word in `" ".join(words)`."""
    starts = accumulate((len(word) + 1 for word in words), initial=0)
    return [[start, start + len(word)] for word, start in zip(words, starts, strict=False)]


def convert_roles(block: str) -> dict:
    """Return a sentence with a relation from each predicate to the head word of each argument."""
    rows = [line.split("\t") for line in block.splitlines() if line.split("\t")[0].isdecimal()]
    words = [row[1] for row in rows]
    spans = compute_word_spans(words)

    def get_cell(index: int, column: int) -> str:
        return rows[index][column] if column < len(rows[index]) else ""

    indices = range(len(rows))
    predicates = [index for index in indices if get_cell(index, PREDICATE_COLUMN) not in ("", "_")]
    arcs = [
        (predicate, index, role)
        for column, predicate in enumerate(predicates, PREDICATE_COLUMN + 1)
        for index in indices
        if (role := get_cell(index, column)) not in ("", "_", "V") and index != predicate
    ]
    labels = {index: "ARGUMENT" for _, index, _ in arcs} | dict.fromkeys(predicates, "PREDICATE")
    return {
        "text": " ".join(words),
        "entities": [[*spans[index], label] for index, label in labels.items()],
        "relations": [[spans[head], spans[tail], role] for head, tail, role in arcs],
    }


def parse_coref_mentions(annotations: str, sentence_starts: list[int]) -> list[CorefMention]:
    """Return the sorted mentions that belong to a coreference chain."""
    rows = [line.split("\t") for line in annotations.splitlines()]
    entity_ids = {row[1]: row[2] for row in rows if row[0] == "COREF"}
    mentions = []
    for record_type, mention_id, *fields in rows:
        if record_type == "MENTION" and mention_id in entity_ids:
            first_sentence, first_word, last_sentence, last_word = map(int, fields[:4])
            mention = CorefMention(
                first_word=sentence_starts[first_sentence] + first_word,
                last_word=sentence_starts[last_sentence] + last_word,
                sentence_index=first_sentence,
                category=fields[6],
                entity_id=entity_ids[mention_id],
            )
            mentions.append(mention)
    return sorted(mentions)


def build_questions(book: str, annotations: str) -> list[dict]:
    """Pair each pronoun with the nearest preceding names and nouns, if some but not all corefer."""
    sentences = [line.split(" ") for line in book.splitlines()]
    sentence_starts = [0, *accumulate(map(len, sentences))]
    words = [word for sentence in sentences for word in sentence]
    text = " ".join(words)
    spans = compute_word_spans(words)
    mentions = parse_coref_mentions(annotations, sentence_starts)
    questions = []
    for pronoun in mentions:
        word = words[pronoun.first_word].lower()
        if pronoun.category != "PRON" or word not in THIRD_PERSON_PRONOUNS:
            continue
        context_start = sentence_starts[max(pronoun.sentence_index - 2, 0)]
        candidates = [
            mention
            for mention in mentions
            if context_start <= mention.first_word
            and mention.last_word < pronoun.first_word
            and mention.category != "PRON"
        ][-MAX_CANDIDATES:]
        answer = [
            index
            for index, mention in enumerate(candidates)
            if mention.entity_id == pronoun.entity_id
        ]
        if 0 < len(answer) < len(candidates):
            start, _ = spans[context_start]
            _, end = spans[sentence_starts[pronoun.sentence_index + 1] - 1]
            question = {
                "text": text[start:end],
                "pronoun": [offset - start for offset in spans[pronoun.first_word]],
                "candidates": [
                    [spans[mention.first_word][0] - start, spans[mention.last_word][1] - start]
                    for mention in candidates
                ],
                "answer": answer,
            }
            questions.append(question)
    return questions


def normalize_text(text: str) -> str:
    return "".join(filter(str.isalpha, text.lower()))


data, output = map(Path, sys.argv[1:])
output.mkdir(parents=True, exist_ok=True)

for split in ("dev", "test"):
    lines = read_gzip_lines(data / f"srl/up-en-ewt/en_ewt-up-{split}.conllu.gz")
    blocks = "".join(lines).strip().split("\n\n")
    write_jsonl(output / f"roles-{split}.jsonl", map(convert_roles, blocks))

files = read_tar_texts(data / "pronoun/litbank-coref/coref-tsv.tar.gz")
records = []
for stem in (name.removesuffix(".ann") for name in sorted(files) if name.endswith(".ann")):
    records += build_questions(files[f"{stem}.txt"], files[f"{stem}.ann"])
write_jsonl(output / "litbank.jsonl", records)

schemas = read_documents(data / "pronoun/wsc/WSCollection.xml.gz", annotation="question")[:273]
write_jsonl(output / "wsc273.jsonl", map(document_to_dict, schemas))

# A few of DPR's training sentences are also in WSC273, which is the test set.
test_texts = {normalize_text(document.text) for document in schemas}
documents = read_documents(data / "pronoun/dpr/train.c.txt.gz", annotation="question")
documents = [document for document in documents if normalize_text(document.text) not in test_texts]
write_jsonl(output / "dpr.jsonl", map(document_to_dict, documents))
