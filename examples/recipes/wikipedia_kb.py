"""Builds a knowledge base from a Wikipedia dump's links. Any span model links to it untrained.

python examples/recipes/wikipedia_kb.py OUTPUT.sqlite ARTICLES... [--anchors TSV] [--leads TSV]
fofe predict --kb OUTPUT.sqlite "Lovelace met Babbage in London."

ARTICLES are files from `python -m wikiextractor.WikiExtractor --links DUMP.xml.bz2`. Each link's
target is an entity, and its text a counted alias. An article also gives its own entity a
description and links. The counts are kept in memory.
"""

import argparse
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path

from wikipedia_links import is_held_out, read_anchor_counts, read_articles, read_leads

from fofe_hf.data.offsets import parse_link_id
from fofe_hf.kb import build_kb

MAX_LINKS = 100


def iter_entities(options: argparse.Namespace) -> Iterator[dict]:
    anchor_counts = read_anchor_counts(options.anchors) if options.anchors else defaultdict(Counter)
    descriptions = read_leads(options.leads) if options.leads else {}
    links = {}
    for article in (item for path in options.articles for item in read_articles(path)):
        if options.hold_out and is_held_out(article.id):
            continue
        for mention in article.mentions:
            anchor_counts[mention.kb_id][article.text[mention.start : mention.end]] += 1
        # The first line repeats the title.
        descriptions[article.id] = article.text.partition("\n")[2].strip().partition("\n")[0]
        links[article.id] = list(dict.fromkeys(item.kb_id for item in article.mentions))[:MAX_LINKS]
    # A title such as "Nil" cannot be an id.
    titles = set(filter(parse_link_id, anchor_counts.keys() | descriptions.keys()))
    for title in sorted(titles):
        yield {
            "id": title,
            "name": title,
            "aliases": anchor_counts[title],
            "popularity": anchor_counts[title].total(),
            "description": descriptions.get(title, ""),
            "links": [target for target in links.get(title, ()) if target in titles],
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path)
    parser.add_argument("articles", type=Path, nargs="+")
    parser.add_argument("--anchors", type=Path, help="more counts: link text, target and count")
    parser.add_argument("--leads", type=Path, help="more descriptions: page id, title and text")
    parser.add_argument("--hold-out", action="store_true", help="skip a tenth of the articles")
    options = parser.parse_args()
    kb = build_kb(iter_entities(options), options.output)
    print(f"{kb.path} holds {len(kb):,} entities")


if __name__ == "__main__":
    main()
