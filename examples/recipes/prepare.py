"""Converts the corpora whose published format no reader supports, and writes some samples.

python examples/recipes/prepare.py DATA OUTPUT
"""

import csv
import re
import sys
from collections import Counter
from pathlib import Path
from random import Random

from recipe_files import read_gzip_lines, read_tar_texts, write_jsonl

from fofe_hf.data import read_documents

# A sentence is rich in names if it has this many mid-sentence capitals per word.
MIN_CAPITALS_PER_WORD = 0.13

data, output = map(Path, sys.argv[1:])
output.mkdir(parents=True, exist_ok=True)

# Weibo appends to each character its position in its word.
for split in ("train", "dev", "test"):
    lines = read_gzip_lines(data / f"ner/weibo/weiboNER_2nd_conll.{split}.gz")
    rows = [f"{line[0]}\t{line.split()[-1]}\n" if line.strip() else "\n" for line in lines]
    (output / f"weibo-{split}.conll").write_text("".join(rows), "utf-8")

# LitBank has no official split. Sorted by name, 80 books are train, 10 dev and 10 test.
files = read_tar_texts(data / "nested/litbank/entities-tsv.tar.gz")
for index, name in enumerate(sorted(name for name in files if name.endswith(".tsv"))):
    directory = output / f"litbank-{'train' if index < 80 else 'dev' if index < 90 else 'test'}"
    directory.mkdir(exist_ok=True)
    (directory / Path(name).name).write_text(files[name], "utf-8", newline="")

# Each line of TREC is "COARSE:fine question".
for split in ("train", "test"):
    lines = read_gzip_lines(data / f"classification/trec/TREC.{split}.gz", "latin-1")
    rows = [{"text": line.split(" ", 1)[1].strip(), "label": line.split(":")[0]} for line in lines]
    write_jsonl(output / f"trec-{split}.jsonl", rows)

# 500 sentences of CoNLL-2003 for fine-tuning.
conll_path = data / "ner/conll2003/eng.train.gz"
blocks = "".join(read_gzip_lines(conll_path)).split("\n\n")
sentences = [block for block in blocks if block.strip() and "-DOCSTART-" not in block]
(output / "conll-500.conll").write_text("\n\n".join(Random(0).sample(sentences, 500)) + "\n")

# Half of the names in CoNLL-2003's training set, each with its most frequent type.
mention_counts = Counter(
    (document.text[mention.start : mention.end], mention.label)
    for document in read_documents(conll_path)
    for mention in document.mentions
)
names = sorted({name: label for (name, label), _ in reversed(mention_counts.most_common())}.items())
rows = [f"{name}\t{label}\n" for name, label in Random(0).sample(names, len(names) // 2)]
(output / "conll-names.tsv").write_text("".join(rows))

# News: 1.5 million words for pretraining, and 1 million that are rich in names for distillation.
news = read_gzip_lines(next(data.glob("lm/1bw-heldout/*")))
(output / "news.txt").write_text("".join(news[:60_000]), "utf-8")
lines = [
    line
    for line in news
    if len(re.findall(r"[a-z,(] [A-Z]", line)) >= MIN_CAPITALS_PER_WORD * len(line.split())
]
(output / "news-names.txt").write_text("".join(lines[:42_000]), "utf-8")

# AG News, one story per line, for the speed benchmarks. No recipe trains on it.
rows = csv.reader(read_gzip_lines(data / "classification/ag-news/test.csv.gz"))
stories = [f"{title}. {story}\n".replace("\\", " ") for _, title, story in rows]
(output / "stories.txt").write_text("".join(stories), "utf-8")
