"""Scores linking with no training, on Wikinews against the lists of names in name_lists/.

python benchmarks/link_names.py DATA/raw/wikinews-0.jsonl.xz [--split dev] [--model MODEL]

Each `LIST.links.csv` has the article id, offsets and entity of sampled mentions, which are
model-labelled; an empty `kb_id` is NIL. The pipeline reads whole articles, and a sampled mention
gets the link of the predicted mention that overlaps it most. rapidfuzz, if `--rapidfuzz` is set, is
given the exact mention text, and its scorer and threshold are the best for the reported split.
"""

import argparse
import csv
import json
import lzma
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory
from typing import NamedTuple

LIST_DIRECTORY = Path(__file__).with_name("name_lists")
LIST_NAMES = ("companies", "people", "places")


class GoldLink(NamedTuple):
    article: str
    start: int
    end: int
    kb_id: str | None


class Scores(NamedTuple):
    f1: float
    precision: float
    recall: float

    def __str__(self) -> str:
        return f"precision {self.precision:5.1f}  recall {self.recall:5.1f}  F1 {self.f1:5.1f}"


def read_csv(path: Path) -> list[dict[str, str]]:
    with open(path, encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def read_gold_links(list_name: str, split: str) -> list[GoldLink]:
    return [
        GoldLink(row["article"], int(row["start"]), int(row["end"]), row["kb_id"] or None)
        for row in read_csv(LIST_DIRECTORY / f"{list_name}.links.csv")
        if row["split"] == split
    ]


def compute_scores(links: list[GoldLink], predicted_ids: list[str | None]) -> Scores:
    """Score the links to entities; a correct NIL earns nothing."""
    pairs = zip(links, predicted_ids, strict=True)
    correct_count = sum(bool(kb_id) and kb_id == link.kb_id for link, kb_id in pairs)
    predicted_count = sum(map(bool, predicted_ids))
    gold_count = sum(bool(link.kb_id) for link in links)
    return Scores(
        f1=200 * correct_count / (predicted_count + gold_count),
        precision=100 * correct_count / max(predicted_count, 1),
        recall=100 * correct_count / gold_count,
    )


def find_entity(link: GoldLink, entities: list[dict]) -> dict:
    """Return the predicted entity that overlaps the sampled mention most, or {}."""
    overlaps = [min(item["end"], link.end) - max(item["start"], link.start) for item in entities]
    best_overlap = max(overlaps, default=0)
    return entities[overlaps.index(best_overlap)] if best_overlap > 0 else {}


def score_pipeline(
    options: argparse.Namespace, source: Path, links: list[GoldLink], texts: dict[str, str]
) -> str:
    from transformers import pipeline

    import fofe_hf
    from fofe_hf.kb import build_kb

    ids = sorted({link.article for link in links})
    with TemporaryDirectory() as directory:
        kb = build_kb(source, directory)
        settings = {"link_threshold": options.link_threshold} if options.link_threshold else {}
        model = options.model or fofe_hf.default_model()
        linker = pipeline("entity-linking", model=model, kb=kb.path, **settings)
        entities = dict(zip(ids, linker([texts[key] for key in ids]), strict=True))
    predictions = [find_entity(link, entities[link.article]) for link in links]
    scores = compute_scores(links, [entity.get("kb_id") for entity in predictions])
    mean_score = fmean(entity["link_score"] for entity in predictions if entity.get("kb_id"))
    return f"{scores}  (mean link_score {mean_score:.3f})"


def score_rapidfuzz(source: Path, links: list[GoldLink], texts: dict[str, str]) -> str:
    from rapidfuzz import fuzz, process, utils

    from fofe_hf.linking.general.names import parse_name

    names = {row["id"]: row["name"] for row in read_csv(source)}
    mentions = [texts[link.article][link.start : link.end] for link in links]
    processors = {
        "names as listed": utils.default_process,
        "legal forms removed": lambda name: parse_name(name).core_key,
    }
    lines = []
    for description, processor in processors.items():
        results = []
        for scorer in (fuzz.ratio, fuzz.WRatio, fuzz.token_set_ratio, fuzz.token_sort_ratio):
            matches = [
                process.extractOne(mention, names, scorer=scorer, processor=processor)
                for mention in mentions
            ]
            for threshold in range(30, 101):
                ids = [key if score >= threshold else None for _, score, key in matches]
                results.append((compute_scores(links, ids), scorer.__name__, threshold))
        scores, scorer_name, threshold = max(results)
        lines.append(f"  rapidfuzz  {scores}  ({scorer_name} >= {threshold}, {description})")
    return "\n".join(lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("wikinews", type=Path)
    parser.add_argument("--split", choices=["dev", "test"], default="test")
    parser.add_argument("--model", help="by default the bundled English model")
    parser.add_argument("--link-threshold", type=float)
    parser.add_argument("--rapidfuzz", action="store_true", help="score rapidfuzz instead")
    options = parser.parse_args()
    with lzma.open(options.wikinews) as file:
        texts = {record["id"]: record["text"] for record in map(json.loads, file)}
    for list_name in LIST_NAMES:
        links = read_gold_links(list_name, options.split)
        source = LIST_DIRECTORY / f"{list_name}.csv"
        print(f"{list_name}: {len(links)} mentions, {sum(not item.kb_id for item in links)} NIL")
        if options.rapidfuzz:
            print(score_rapidfuzz(source, links, texts))
        else:
            print(f"  fofe-hf    {score_pipeline(options, source, links, texts)}")


if __name__ == "__main__":
    main()
