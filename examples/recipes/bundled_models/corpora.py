"""Reads the openly licensed text of the data directory as passages."""

import gzip
import json
import lzma
import re
import tarfile
import unicodedata
from collections.abc import Iterable, Iterator
from pathlib import Path
from random import Random

PASSAGE_LENGTH, CHINESE_PASSAGE_LENGTH = 1200, 380
SENTENCE_BOUNDARY = re.compile(
    r"(?<=[a-z0-9)]{2}[.?!]) (?=[A-Z\"¿])|(?<=[\u3002\uff01\uff1f])(?!”)"
)
# English paragraphs with few capitalised words teach little, so only a sample of them is kept.
MIN_CAPITALISED_SHARE, SPARSE_PARAGRAPH_RATE = 0.05, 0.2


def read_gzip(path: Path) -> str:
    return gzip.decompress(path.read_bytes()).decode()


def split_passages(lines: Iterable[str], max_length: int) -> Iterator[str]:
    """Join the lines of one document into passages, splitting long lines between sentences."""
    passage = ""
    for raw_line in lines:
        line = unicodedata.normalize("NFC", " ".join(raw_line.split()))
        separator = "\n"
        for part in [line] if len(line) <= max_length else SENTENCE_BOUNDARY.split(line):
            if not 0 < len(part) <= max_length:
                continue
            if passage and len(passage) + len(part) >= max_length:
                yield passage
                passage = ""
            passage += separator + part if passage else part
            separator = "" if max_length == CHINESE_PASSAGE_LENGTH else " "
    if passage:
        yield passage


def _read_wikipedia(data_directory: Path) -> Iterator[list[str]]:
    """Yield the articles, and then the lead paragraphs of further articles."""
    article_ids = set()
    for path in sorted(data_directory.glob("lm/enwiki/*.gz")):
        for article_id, body in re.findall(
            r'(?s)<doc id="(\d+)[^\n]*\n(.*?)</doc>', read_gzip(path)
        ):
            article_ids.add(article_id)
            yield body.split("\n")
    for row in read_gzip(data_directory / "el/enwiki-leads/leads.tsv.gz").split("\n"):
        article_id, *fields = row.split("\t")
        if article_id not in article_ids:
            yield fields[1:]


def _read_everyday_text(data_directory: Path) -> Iterator[list[str]]:
    """Yield fiction, voice commands and short everyday sentences."""
    with tarfile.open(data_directory / "nested/litbank/entities-tsv.tar.gz") as archive:
        for member in archive:
            if member.isfile():
                sentences = archive.extractfile(member).read().decode().split("\n\n")
                yield [" ".join(re.findall(r"(?m)^[^\t\n]+", rows)) for rows in sentences]
    for line in read_gzip(data_directory / "semparse/snips/train.seq.in.gz").splitlines():
        yield [line]
    relations = read_gzip(data_directory / "relation/semeval2010-task8/TRAIN_FILE.TXT.gz")
    for sentence in re.findall(r'(?m)^\d+\t"(.*)"', relations):
        yield [re.sub(r"</?e[12]>", "", sentence)]


def _read_documents(data_directory: Path, corpus: str) -> Iterator[list[str]]:
    if corpus == "enwiki":
        yield from _read_wikipedia(data_directory)
    elif corpus == "everyday":
        yield from _read_everyday_text(data_directory)
    else:
        paths = sorted(data_directory.glob(f"raw/{corpus}-*.jsonl.xz"))
        if not paths:
            raise FileNotFoundError(f"no file matches {data_directory}/raw/{corpus}-*.jsonl.xz")
        for path in paths:
            with lzma.open(path, "rt", encoding="utf-8", newline="\n") as file:
                yield from (json.loads(line)["text"].split("\n") for line in file)


def _has_many_names(line: str) -> bool:
    return len(re.findall(r"[a-z,] [A-Z]", line)) >= MIN_CAPITALISED_SHARE * line.count(" ")


def read_passages(data_directory: Path, corpus: str) -> Iterator[str]:
    """Yield the passages of `corpus`."""
    random = Random(0)
    max_length = CHINESE_PASSAGE_LENGTH if corpus == "zhwiki" else PASSAGE_LENGTH
    for lines in _read_documents(data_directory, corpus):
        if corpus in ("enwiki", "oanc"):
            lines = [
                line
                for line in lines
                if _has_many_names(line) or random.random() < SPARSE_PARAGRAPH_RATE
            ]
        yield from split_passages(lines, max_length)
