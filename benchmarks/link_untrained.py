"""Scores the general linker on gold mentions, beside a rule that needs no training either.

python benchmarks/link_untrained.py KB DATA [--interval N]

DATA is linked text, or with `--wikipedia` the articles of which examples/recipes/wikipedia_kb.py
held a tenth out. The rule selects the most common target of the mention's text, or else the entity
with the most similar name. Only mentions with a link are scored, so `link_threshold` is 0.
"""

import argparse
import sys
from collections import Counter
from pathlib import Path

from fofe_hf.core.name_keys import fold_name
from fofe_hf.data import Document, read_documents
from fofe_hf.kb import KnowledgeBase, open_kb
from fofe_hf.linking.mention_forms import find_mention_forms
from fofe_hf.runtime.loading import find_model_directory, load_predictor


def read_held_out_articles(path: Path) -> list[Document]:
    sys.path.append(str(Path(__file__).parents[1] / "examples/recipes"))
    from wikipedia_links import is_held_out, read_articles

    return [article for article in read_articles(path) if is_held_out(article.id)]


def apply_rule(kb: KnowledgeBase, name: str) -> str | None:
    key = fold_name(name)
    aliases = kb.get_aliases(key)
    if not aliases and (matches := kb.name_index.search(key)):
        aliases = kb.get_aliases(matches[0].key)
    best = max(aliases, key=lambda item: (item.text == name, item.uses, item.kind), default=None)
    return best.id if best else None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kb")
    parser.add_argument("data", type=Path)
    parser.add_argument("--wikipedia", action="store_true")
    parser.add_argument("--interval", type=int, default=1, help="score every Nth document")
    parser.add_argument("--offset", type=int, default=0, help="the first document to score")
    options = parser.parse_args()
    kb = open_kb(options.kb)
    read = read_held_out_articles if options.wikipedia else read_documents
    documents = read(options.data)[options.offset :: options.interval]
    predictor = load_predictor(find_model_directory("en"), kb)
    predictions = predictor.predict_from_mentions(documents, top_k=None, link_threshold=0)
    counts = Counter()
    for document, prediction in zip(documents, predictions, strict=True):
        forms = find_mention_forms(document.text, document.mentions)
        for gold, mention, form in zip(document.mentions, prediction.mentions, forms, strict=True):
            if gold.kb_id:
                gold_ids = kb.resolve(gold.kb_id)
                best_link = max(mention.ranked_links, key=lambda link: link.link_score)
                counts["mentions"] += 1
                counts["in the base"] += bool(gold_ids)
                counts["candidate"] += any(link.kb_id in gold_ids for link in mention.ranked_links)
                counts["rule"] += apply_rule(kb, form.first) in gold_ids
                counts["linker"] += mention.kb_id in gold_ids
                counts["linker, NIL allowed"] += best_link.kb_id in gold_ids
    for name, count in counts.items():
        print(f"{name:20}{count:7,}{100 * count / counts['mentions']:7.1f}")


if __name__ == "__main__":
    main()
