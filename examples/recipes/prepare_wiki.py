"""Splits Wikipedia's articles into plain text for a language model.

python examples/recipes/prepare_wiki.py WIKI OUTPUT [TRAINING_WORDS]
"""

import gzip
import re
import sys
from pathlib import Path
from random import Random

wiki, output = map(Path, sys.argv[1:3])
training_words = int(sys.argv[3]) if sys.argv[3:] else 10_000_000
word_counts = {"test": 100_000, "dev": 20_000, "train": training_words}
text = "".join(gzip.decompress(path.read_bytes()).decode() for path in sorted(wiki.glob("*.gz")))
articles = re.findall(r"<doc [^\n]*\n(.*?)</doc>", text, re.DOTALL)
Random(0).shuffle(articles)
output.mkdir(parents=True, exist_ok=True)
for split, remaining_words in word_counts.items():
    with open(output / f"{split}.txt", "w", encoding="utf-8") as file:
        while remaining_words > 0 and articles:
            remaining_words -= len(articles[-1].split())
            file.write(articles.pop())
