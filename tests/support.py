"""Synthetic data and small models that the tests share."""

import json
import re
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from random import Random

import torch
from linking import ENTITIES, with_links

from fofe_hf import FOFEConfig
from fofe_hf.core.questions import build_question
from fofe_hf.core.serialization import document_to_dict
from fofe_hf.core.trees import Tree
from fofe_hf.data import Document, Mention, Relation
from fofe_hf.data.tags import spans_to_tags
from fofe_hf.embeddings.vectors import get_table_sizes
from fofe_hf.training.vocabulary import Vocabulary

ROOT = Path(__file__).parent.parent
SMALL_SETTINGS = {
    "hidden_size": 48,
    "word_hidden_size": 64,
    "intermediate_size": 48,
    "code_size": 16,
    "head_hidden_sizes": [64],
    "num_affix_buckets": 1024,
    "num_char_buckets": 512,
    "num_entity_buckets": 1024,
    "dropout": 0.1,
    "parser_size": 32,
    "num_hidden_layers": 2,
}
DETERMINISTIC_SETTINGS = {"dropout": 0.0, "word_dropout": 0.0, "learned_word_dropout": 0.0}
DETERMINISTIC_SETTINGS |= {"link_context_dropout": 0.0, "softmax_samples": 0}
NAMES = {
    "PER": ["Ada Lovelace", "Alan Turing", "Grace Hopper", "Emmy Noether", "José", "鲁迅"],
    "LOC": ["Oslo", "Bergen", "London", "New York", "İzmir", "北京"],
    "ORG": ["Nordic Rail", "Acme", "Blue River Bank"],
}
TEMPLATES = [
    "PER was born in LOC .",
    "PER left .",
    "PER left LOC",
    "They went to LOC , LOC .",
    "ORG hired PER today .",
    "the LOC - based firm grew .",
    "LOC ' s port is busy .",
    "it rained and it rained again .",
    "some more words come here .",
    "PER 在 LOC 工 作",
]


def generate_sentence(random, identifier):
    text, mentions = "", []
    for word in random.choice(TEMPLATES).split():
        filler = random.choice(NAMES[word]) if word in NAMES else word
        if word in NAMES:
            mentions.append(Mention(len(text), len(text) + len(filler), word))
        text += filler + " "
    words = [match.span() for match in re.finditer(r"\S+", text)]
    return Document(identifier, text.strip(), mentions, words=words)


def get_iob_tags(document):
    starts, ends = zip(*document.words, strict=True)
    spans = [(starts.index(m.start), ends.index(m.end) + 1, m.label) for m in document.mentions]
    return spans_to_tags(spans, len(starts))[0]


def add_relations(document):
    """Return the document with a relation where it has two mentions, forwards or backwards."""
    spans, relations = [mention[:2] for mention in document.mentions], []
    for words, label, step in [("born in", "from", 1), ("hired", "works_for", -1)]:
        if words in document.text:
            relations.append(Relation(*spans[::step], label))
    return replace(document, relations=relations)


def add_tree(document):
    """Return the document with its first non-entity word as the root of two chains."""
    tags = [tag[-3:] for tag in get_iob_tags(document)]
    root, count = tags.index("O") + 1, len(tags)
    heads = [0 if n == root else n + 1 if n < root else n - 1 for n in range(1, count + 1)]
    labels = [f"dep:{tag}" if head else "root" for head, tag in zip(heads, tags, strict=True)]
    return replace(document, mentions=[], trees=[Tree(document.words, heads, labels, tags)])


def generate_question(random, identifier):
    names = [random.choice(NAMES[kind]) for kind in ("PER", "ORG")]
    (first, second), correct_index = random.sample(names, 2), random.randrange(2)
    text = f"{first} saw {second} , and then {['he', 'it'][correct_index]} left ."
    result = build_question(text, ["he", "it"][correct_index], names)._replace(
        correct_indices=(correct_index,)
    )
    return Document(identifier, text, question=result)


def generate_documents(task, count, seed=0):
    random = Random(seed)
    generate = generate_question if task == "pronoun" else generate_sentence
    documents = [generate(random, f"d{index}") for index in range(count)]
    if task in ("relation", "parse"):
        return list(map(add_tree if task == "parse" else add_relations, documents))
    if task == "lm":
        return [Document(document.id, document.text) for document in documents]
    if task == "tag":
        return [replace(d, mentions=[], tags=[t[-3:] for t in get_iob_tags(d)]) for d in documents]
    if task == "classify":
        return [Document(d.id, d.text, label="names" if d.mentions else "none") for d in documents]
    return list(map(with_links, documents)) if task == "link" else documents


def get_kb_options(*tasks):
    """Return the option that gives these tasks their knowledge base, if they need one."""
    return {"kb": ENTITIES} if "link" in tasks else {}


def write_jsonl(path, documents):
    path.write_text(
        "".join(json.dumps(document_to_dict(document)) + "\n" for document in documents)
    )
    return path


def create_untrained_model(model_class, preset="default", tokenizer="words", **settings):
    """Return a small model with random weights, and its tokenizer."""
    vocabulary = Vocabulary([d.text for d in generate_documents("ner", 100)], tokenizer)
    tokenizer = vocabulary.build_tokenizer()
    tables = vocabulary.build_tables(tokenizer, None)
    labels = {"id2label": dict(enumerate(["O", "LOC", "ORG", "PER"]))}
    sizes = SMALL_SETTINGS if preset == "default" else {"head_hidden_sizes": [16]}
    torch.manual_seed(0)
    model = model_class(
        FOFEConfig.from_preset(preset, **sizes | labels | get_table_sizes(tables) | settings)
    )
    model.base_model.load_state_dict(tables, strict=False)
    return model.eval(), tokenizer


def get_words_and_labels(entities):
    return [(entity["word"], entity["entity_group"]) for entity in entities]


def get_mention_texts(document):
    return [(document.text[m.start : m.end], m.label) for m in document.mentions]


def assert_same_weights(actual, expected, **tolerance):
    tolerance = tolerance or {"rtol": 0, "atol": 0}
    torch.testing.assert_close(dict(actual.state_dict()), dict(expected.state_dict()), **tolerance)


def run_python(*arguments, **options):
    """Run Python in a new process, and return its standard output."""
    command = [sys.executable, *map(str, arguments)]
    process = subprocess.run(command, capture_output=True, text=True, timeout=400, **options)
    assert process.returncode == 0, process.stderr[-4000:]
    return process.stdout
