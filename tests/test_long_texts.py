"""Long texts are split into blocks that depend on their words alone."""

import json
from itertools import pairwise
from random import Random

import numpy as np
import pytest
import torch
from support import generate_documents, get_words_and_labels, run_python
from transformers import pipeline

from fofe_hf.core import chunking
from fofe_hf.core.chunking import MAX_BLOCK_SIZE, MIN_BLOCK_SIZE, iter_blocks
from fofe_hf.core.document import Document
from fofe_hf.pipelines.classification import FOFEClassificationPipeline
from fofe_hf.runtime.predictors import classification
from fofe_hf.tasks import Runner


def generate_text(sentence_count, seed=0):
    return "\n".join(document.text for document in generate_documents("ner", sentence_count, seed))


def generate_words(word_count, seed=0):
    random = Random(seed)
    return ["".join(random.choices("abcdé北😀", k=random.randint(1, 9))) for _ in range(word_count)]


def get_cores(text):
    """Return each block's core without whitespace."""
    return [
        "".join(text[block.core_start : block.core_end].split()) for block in iter_blocks([text])
    ]


@pytest.mark.parametrize(
    "text",
    [
        " ".join(generate_words(30_000)),
        "北" * 40_000,
        "it rained . " * 5000,
        " \n" * 200_000 + " ".join(generate_words(3000)) + " " * 600_000 + "x" * 9000 + "\n",
    ],
    ids=["words", "one character", "periodic", "whitespace"],
)
def test_cores_partition_the_text_whatever_the_segment_length(text, monkeypatch):
    blocks = list(iter_blocks([text]))
    assert (blocks[0].core_start, blocks[-1].core_end) == (0, len(text))
    assert all(first.core_end == second.core_start for first, second in pairwise(blocks))
    assert not any(text[block.start].isspace() for block in blocks)
    assert all(
        MIN_BLOCK_SIZE <= len(core) <= MAX_BLOCK_SIZE + MIN_BLOCK_SIZE for core in get_cores(text)
    )
    for segment_length in (20_000, 10_000_000):
        monkeypatch.setattr(chunking, "SEGMENT_LENGTH", segment_length)
        assert list(iter_blocks([text])) == blocks


@pytest.mark.parametrize("seed", range(5))
def test_whitespace_moves_no_boundary_and_a_prefix_only_the_first(seed):
    words = generate_words(20_000, seed)
    cores = get_cores(" ".join(words))
    assert len(cores) > 10
    assert get_cores(" " * 1777 + " \r\n".join(words)) == cores
    prefixed = get_cores(" ".join(generate_words(777, seed + 10) + words))
    assert prefixed[-len(cores) + 2 :] == cores[2:]


def test_a_short_text_is_one_block_and_a_blank_one_has_none():
    assert list(iter_blocks(["", " \n", " ab" * 2500])) == [(2, 1, 7500, 0, 7500)]


def test_leading_whitespace_changes_no_entity_and_a_prefix_only_those_near_it(ner):
    text = generate_text(1500)
    expected = ner(text)

    def predict_after(prefix):
        offset = len(prefix)
        return [
            entity | {"start": entity["start"] - offset, "end": entity["end"] - offset}
            for entity in ner(prefix + text)
        ]

    assert predict_after(" " * 1777) == predict_after("\n\n\t") == expected
    half = len(expected) // 2
    distant = [pytest.approx(entity, abs=1e-5) for entity in expected[-half:]]
    assert predict_after(generate_text(70, seed=1) + "\n")[-half:] == distant


def test_a_name_at_any_offset_from_a_boundary_is_found_once(ner, monkeypatch):
    text = "it rained . " * 600 + "Ada Lovelace left ." + " it rained ." * 600
    for boundary in range(4800 - 2, 4800 + 14):
        monkeypatch.setattr(
            chunking,
            "_find_next_boundary",
            lambda hashes, previous, boundary=boundary + 600: len(hashes) if previous else boundary,
        )
        assert get_words_and_labels(ner(text)) == [("Ada Lovelace", "PER")]


def test_a_tagger_tags_each_word_of_a_long_text_once(trained):
    sentences = generate_documents("tag", 700, seed=2)
    text = "\n".join(sentence.text for sentence in sentences)
    expected = [tag for sentence in sentences for tag in sentence.tags]
    starts = np.cumsum([0, *(len(sentence.text) + 1 for sentence in sentences)]).tolist()
    words = [
        (offset + start, offset + end)
        for sentence, offset in zip(sentences, starts, strict=False)
        for start, end in sentence.words
    ]
    documents = [
        Document(0, text, words=words),
        Document(1, text),
        Document(2, " ", words=[(0, 1)]),
    ]
    split, raw, blank = Runner(trained("tag")).predict(documents)
    assert np.mean(np.array(split.tags) == expected) > 0.98
    assert "".join(text[start:end] for start, end in raw.words) == "".join(text.split())
    assert (len(raw.tags), len(blank.tags)) == (len(raw.words), 1)


def test_a_classifier_pools_blocks_as_the_model_pools_the_whole_text(trained, monkeypatch):
    runner = Runner(trained("classify"), device="cpu")
    classify = FOFEClassificationPipeline(
        model=runner.model, tokenizer=runner.tokenizer, device="cpu"
    )
    texts = [generate_text(800), "Oslo", ""]
    with torch.no_grad():
        inputs = runner.tokenizer(texts, padding=True, return_tensors="pt")
        expected = runner.model(**inputs).logits.numpy()
    np.testing.assert_allclose(classify.predictor.score_texts(texts), expected, atol=1e-4)
    monkeypatch.setattr(classification, "MAX_UNSPLIT_SIZE", 5000)
    np.testing.assert_allclose(classify.predictor.score_texts(texts), expected, atol=0.1)
    labels = [runner.model.config.id2label[index] for index in expected.argmax(1)]
    assert [result["label"] for result in classify(texts, batch_size=2)] == labels


def test_a_distant_candidate_is_scored_without_encoding_the_whole_gap(trained, monkeypatch):
    resolve = pipeline("pronoun-resolution", trained("pronoun"))
    score_pairs = resolve.backend.score_pairs
    phrases = []

    def record_rows(rows, pairs):
        for row, row_pairs in zip(rows, pairs, strict=True):
            assert len(row.text) < 3 * MAX_BLOCK_SIZE
            phrases.extend(
                [
                    row.text[row.starts[first] : row.ends[stop - 1]]
                    for first, stop in (pair[:2], pair[2:])
                ]
                for pair in row_pairs
            )
        return score_pairs(rows, pairs)

    monkeypatch.setattr(resolve.backend, "score_pairs", record_rows)
    text = "Acme left . " + "some more words come here . " * 9000 + "José came , and then he left ."
    result = resolve(text, pronoun="he", candidates=["Acme", "José"])
    assert sorted(phrases) == [["Acme", "he"], ["José", "he"]]
    assert sum(candidate["score"] for candidate in result["candidates"]) == pytest.approx(1)


def test_the_command_classifies_a_long_text_without_torch(trained, tmp_path):
    texts = [generate_text(4000).replace("\n", " "), "it rained and it rained again ."]
    (tmp_path / "input.txt").write_text("\n".join(texts), "utf-8")
    arguments = ["predict", "--model", str(trained("classify")), "--format", "jsonl"]
    script = f"""
import sys
sys.modules["torch"] = None
from fofe_hf.cli import main
sys.exit(main({arguments!r} + ["--input", "input.txt"]))"""
    records = map(json.loads, run_python("-c", script, cwd=tmp_path).splitlines())
    classify = pipeline("text-classification", trained("classify"), backend="torch", device="cpu")
    assert [{"label": record["label"], "score": record["score"]} for record in records] == [
        pytest.approx(result, abs=1e-3) for result in classify(texts)
    ]
