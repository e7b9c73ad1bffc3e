"""Reads the benchmarks' training sets, which only the teachers learn from."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from corpora import CHINESE_PASSAGE_LENGTH, PASSAGE_LENGTH
from storage import Span

from fofe_hf.data import read_documents

TRAINING_FILES = {
    "en": ["ner/conll2003/eng.train.gz", "nested/ewt-nner/en_ewt_nn_train.conll.gz"],
    "es": ["ner/conll2002-es/esp.train.gz"],
    "zh": ["ner/msra/msra_train_bio.gz"],
}
# MSRA has no development set, so the last sentences of its training set serve as one.
MSRA_DEV_SENTENCE_COUNT = 3000

Example = tuple[str, list[Span]]


def _select_outer_mentions(mentions: Iterable[Span]) -> Iterator[Span]:
    """Yield the outermost mentions, with CoNLL's MISC for derived words such as "Italian"."""
    previous_end = 0
    for start, end, label in sorted(mentions, key=lambda span: (span[0], -span[1])):
        if start >= previous_end:
            yield start, end, "MISC" if label.endswith(("deriv", "part")) else label
            previous_end = end


def read_sentences(path: Path) -> list[Example]:
    """Return each line of a labelled file with its mentions."""
    return [
        (line.text.rstrip("\n"), list(_select_outer_mentions(m[:3] for m in line.mentions)))
        for document in read_documents(path)
        for line in document.split_lines()
    ]


def join_sentences(sentences: Iterable[Example], language: str) -> Iterator[Example]:
    """Join consecutive sentences into passages, with a sentence on each line."""
    max_length = CHINESE_PASSAGE_LENGTH if language == "zh" else PASSAGE_LENGTH
    text, mentions = "", []
    for sentence, spans in sentences:
        if text and len(text) + len(sentence) > max_length:
            yield text[:-1], mentions
            text, mentions = "", []
        mentions += [(start + len(text), end + len(text), label) for start, end, label in spans]
        text += sentence + "\n"
    if text:
        yield text[:-1], mentions


def read_training_examples(data_directory: Path, language: str) -> list[Example]:
    """Return the passages that the teacher of `language` is fine-tuned on."""
    paths = [data_directory / name for name in TRAINING_FILES[language]]
    sentences = [sentence for path in paths for sentence in read_sentences(path)]
    if language == "zh":
        # A few sentences contain remnants of the corpus's XML tags.
        sentences = [row for row in sentences[:-MSRA_DEV_SENTENCE_COUNT] if "<" not in row[0]]
    return list(join_sentences(sentences, language))
