"""Writes open text for the bundled model: two samples to label, and all the articles' leads.

python examples/recipes/open_text.py DATA SAMPLE LEADS MORE
"""

import gzip
import json
import re
import sys
from pathlib import Path
from random import Random

from fofe_hf.data import read_documents

LEAD_WORDS, PARAGRAPH_WORDS, WEB_WORDS = 170_000, 320_000, 60_000
SPORT_WORDS, QUOTING_WORDS, TWEET_WORDS = 110_000, 70_000, 90_000

data, output, all_leads, more = map(Path, sys.argv[1:])
random = Random(0)


def lines(*paths: Path) -> list[str]:
    texts = [gzip.decompress(path.read_bytes()).decode() for path in paths]
    return [line for text in texts for line in text.split("\n")]


def sample(texts: list[str], words: int, name_share: float) -> list[str]:
    """Draw texts in which at least this share of the words are capitalised within a sentence."""
    drawn = []
    for text in random.sample(texts, len(texts)):
        size = len(text.split())
        if 3 <= size <= 120 and len(re.findall(r"[a-z,] [A-Z]", text)) >= name_share * size:
            drawn.append(text)
            if (words := words - size) <= 0:
                break
    return drawn


leads = [line.split("\t")[-1] for line in lines(data / "el/enwiki-leads/leads.tsv.gz")]
wikipedia = [line for line in lines(*sorted(data.glob("lm/enwiki/*"))) if line[:1] != "<"]
# Paragraphs on the last decades, which read most like news.
recent = [line for line in wikipedia if re.search(r"\b(19[89]\d|20[01]\d|said)\b", line)]
treebank = read_documents(data / "parsing/ud-en-ewt/en_ewt-ud-train.conllu.gz", annotation=None)
web = [
    "\n".join(sentences[start : start + 3])
    for sentences in (document.text.split("\n") for document in treebank)
    for start in range(0, len(sentences), 3)
]
texts = [
    *sample(leads, LEAD_WORDS, 0.12),
    *sample(recent, PARAGRAPH_WORDS * 7 // 8, 0.12),
    *sample(wikipedia, PARAGRAPH_WORDS // 8, 0.02),
    *sample(web, WEB_WORDS, 0.04),
]
random.shuffle(texts)
all_leads.write_text("".join(json.dumps({"text": text}) + "\n" for text in leads if text))
output.write_text("".join(json.dumps({"text": text}) + "\n" for text in texts))

# For the second stage: sport, reported speech and business, and tweets.
rest = sorted(set(wikipedia) - set(texts))
sport = r"\b(beat|defeat(ed|ing)|scored|League|Cup|coach|manager|season|[Cc]hampionships?)\b"
quoting = r"\b(said|told|announced|spokes\w+|shares|percent)\b"
tweets = [data / f"ner/btc/{section}.conll.gz" for section in "abegh"]
tweets = read_documents([*tweets, data / "ner/wnut17/wnut17train.conll.gz"], annotation=None)
texts = [
    *sample([line for line in rest if len(re.findall(sport, line)) > 1], SPORT_WORDS, 0.08),
    *sample([line for line in rest if re.search(quoting, line)], QUOTING_WORDS, 0.1),
    *sample([tweet.text for tweet in tweets], TWEET_WORDS, 0.01),
]
more.write_text("".join(json.dumps({"text": text}) + "\n" for text in texts))
