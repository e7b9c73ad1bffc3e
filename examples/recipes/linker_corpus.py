"""Writes the passages that the general linker is trained on, from Wikipedia and GUM.

python examples/recipes/linker_corpus.py DATA OUTPUT.jsonl

A span model finds the mentions, so that their labels have realistic errors. Wikipedia links a name
only once, so rules extend its links to later and shorter mentions. A mention whose entity remains
unknown has no `kb_id`: it is context, and adds no loss.
"""

import json
import lzma
import re
import sys
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote

from linker_words import is_benchmark_article
from recipe_files import read_tar_texts, write_jsonl
from wikipedia_links import is_held_out, normalize_title, read_anchor_counts, read_articles

from fofe_hf.bundled import resolve_model
from fofe_hf.core.decoding import ScoredSpan, decode_spans
from fofe_hf.core.document import Document, Mention
from fofe_hf.core.name_keys import strip_qualifier
from fofe_hf.linking.mention_forms import find_abbreviations
from fofe_hf.runtime.engine import Engine

MAX_ARTICLE_CHARACTERS = 12_000
PASSAGE_CHARACTERS = 2_000
OPEN_GUM_GENRES = ("academic", "bio", "court", "interview", "news", "voyage")
# The id prefix of a GUM entity that has no Wikipedia article.
UNLISTED_PREFIX = "unlisted:"


class Tagger:
    """Finds mentions with the bundled English model."""

    def __init__(self) -> None:
        directory = Path(resolve_model("en"))
        self.engine = Engine.from_directory(directory)
        self.labels = json.loads((directory / "config.json").read_text())["id2label"]

    def find_mentions(self, text: str) -> list[Mention]:
        _, *columns = self.engine.find_spans([text], threshold=0.5)
        spans = map(ScoredSpan, *(column.tolist() for column in columns))
        return [
            Mention(span.start, span.end, self.labels[str(span.label)])
            for span in decode_spans(spans, "highest-first", nested=False)
        ]


def find_dominant_targets(anchor_counts: dict[str, Counter[str]]) -> dict[str, str]:
    """Return the target of each link text that mostly has one, or that is itself a title."""
    targets = defaultdict(Counter)
    for title, anchors in anchor_counts.items():
        for anchor, count in anchors.items():
            targets[anchor][title] += count
    dominant = {}
    for anchor, counts in targets.items():
        title, count = counts.most_common(1)[0]
        if anchor in counts or (count >= 3 and count >= 0.7 * counts.total()):
            dominant[anchor] = anchor if anchor in counts else title
    return dominant


def merge_links(links: list[Mention], predictions: list[Mention]) -> list[Mention]:
    """Return the links, labelled where a prediction has their span, and the other predictions."""
    labels = {mention.span: mention.label for mention in predictions}
    linked_offsets = {offset for link in links for offset in range(link.start, link.end)}
    mentions = [link._replace(label=labels.get(link.span, "")) for link in links]
    mentions += [item for item in predictions if linked_offsets.isdisjoint(range(*item.span))]
    return sorted(mentions, key=lambda mention: mention.span)


def extend_links(article: Document, dominant_targets: dict[str, str]) -> None:
    """Link unlinked mentions, assuming that a name denotes one entity throughout an article."""
    text = article.text
    targets = defaultdict(set)
    short_targets = defaultdict(set)
    targets[strip_qualifier(article.id)].add(article.id)
    for mention in article.mentions:
        name = text[mention.start : mention.end]
        if mention.kb_id:
            targets[name].add(mention.kb_id)
        words = name.split()
        target = mention.kb_id or (article.id if name == strip_qualifier(article.id) else None)
        if len(words) > 1 and mention.label == "PER":
            short_targets["PER", words[-1]].add(target)
        elif len(words) > 1 and mention.label == "ORG" and "of" not in words:
            for count in range(1, len(words)):
                short_targets["ORG", " ".join(words[:count])].add(target)
    for abbreviation, expansion in find_abbreviations(text, article.mentions).items():
        targets[abbreviation] = targets[abbreviation] or targets[expansion]
    for index, mention in enumerate(article.mentions):
        name = text[mention.start : mention.end]
        options = targets[name] or short_targets[mention.label, name]
        if not options and (mention.label != "PER" or " " in name):
            options = {dominant_targets.get(name)}
        if not mention.kb_id and len(options) == 1:
            article.mentions[index] = mention._replace(kb_id=next(iter(options)))


def iter_wikipedia_documents(data: Path, tagger: Tagger) -> Iterator[Document]:
    directory = data / "el/enwiki-links"
    dominant = find_dominant_targets(read_anchor_counts(directory / "derived-anchors.tsv.gz"))
    for article in read_articles(directory / "articles.txt.xz"):
        if not is_held_out(article.id):
            article.text = article.text[: article.text.rfind("\n", 0, MAX_ARTICLE_CHARACTERS)]
            links = [link for link in article.mentions if link.end <= len(article.text)]
            article.mentions = merge_links(links, tagger.find_mentions(article.text))
            extend_links(article, dominant)
            yield article


def parse_gum(name: str, conllu: str) -> tuple[str, dict[int, str]]:
    """Return a GUM document's text, and the entity id at the offset of each proper-noun head."""
    text = ""
    entity_by_offset = {}
    for sentence in conllu.strip().split("\n\n"):
        rows = [line.split("\t") for line in sentence.split("\n") if re.match(r"\d+\t", line)]
        offsets = []
        for _, form, *_, misc in rows:
            offsets.append(len(text))
            text += form if "SpaceAfter=No" in misc else f"{form} "
        text = text.rstrip() + "\n"
        for index, row in enumerate(rows):
            annotation = re.search(r"Entity=([^|]*)", row[-1])
            for opening in re.findall(r"\(([^()]+)", annotation[1]) if annotation else ():
                group, _, _, _, _, heads, _, *identity = opening.split("-", 7)
                head = index + int(heads.split(",")[0]) - 1
                if head < len(rows) and rows[head][3] == "PROPN":
                    title = normalize_title(unquote(identity[0])) if identity else ""
                    entity_by_offset[offsets[head]] = title or f"{UNLISTED_PREFIX}{name}:{group}"
    return text, entity_by_offset


def iter_gum_documents(data: Path, tagger: Tagger) -> Iterator[Document]:
    """Yield GUM's openly licensed documents, except Wikinews articles of the benchmark."""
    with lzma.open(data / "raw/wikinews-0.jsonl.xz") as file:
        articles = [item for item in map(json.loads, file) if is_benchmark_article(item["id"])]
    headlines = {re.sub(r"\W", "", item["text"].partition("\n")[0]) for item in articles}
    for name, conllu in sorted(read_tar_texts(data / "nested/gum/dep.tar.gz").items()):
        if name.split("_")[1] not in OPEN_GUM_GENRES:
            continue
        text, entity_by_offset = parse_gum(name, conllu)
        if re.sub(r"\W", "", text.partition("\n")[0]) not in headlines:
            mentions = []
            for mention in tagger.find_mentions(text):
                ids = [entity_by_offset[i] for i in range(*mention.span) if i in entity_by_offset]
                mentions.append(mention._replace(kb_id=ids[0] if len(ids) == 1 else None))
            yield Document(name, text, mentions)


def iter_passages(document: Document) -> Iterator[dict]:
    """Yield passages of about the length of a news article, which often lack a full name."""
    offsets = [0]
    for match in re.finditer("\n", document.text):
        is_inside = any(item.start < match.end() <= item.end for item in document.mentions)
        if match.end() - offsets[-1] > PASSAGE_CHARACTERS and not is_inside:
            offsets.append(match.end())
    for passage in document.split(sorted({*offsets, len(document.text)})):
        mentions = [[item.start, item.end, item.label, item.kb_id] for item in passage.mentions]
        yield {"id": document.id, "text": passage.text, "mentions": mentions}


def main(data: Path, output: Path) -> None:
    tagger = Tagger()
    documents = [*iter_gum_documents(data, tagger), *iter_wikipedia_documents(data, tagger)]
    write_jsonl(output, (passage for item in documents for passage in iter_passages(item)))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
