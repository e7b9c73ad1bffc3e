"""Times the linking pipeline on raw text, or building and querying a synthetic knowledge base.

python benchmarks/link_speed.py MODEL --data DATA...
python benchmarks/link_speed.py MODEL --entities 5000000 --words CORPUS --work DIR
"""

import argparse
import json
import math
import re
import resource
import subprocess
import sys
from collections import Counter
from itertools import batched
from pathlib import Path
from random import Random

from timing import count_words, measure_seconds, time_call
from transformers import pipeline

from fofe_hf.data import read_documents
from fofe_hf.kb import KnowledgeBase

QUERY_COUNT = 10_000
MENTIONS_PER_TEXT = 10
MISSPELLING_PROBABILITY = 0.25


def write_entities(path: Path, count: int, corpus: list[str], random: Random) -> dict[str, str]:
    """Write entities made of the words of `corpus`, and return a sample as {id: name}."""
    text = "\n".join(document.text for document in read_documents(corpus, annotation=None))
    word_counts = Counter(re.findall(r"\b[A-Za-z]{3,}\b", text))
    name_words = [word for word in word_counts if word.istitle()]
    common_words = [word for word, _ in word_counts.most_common(20_000)]
    sample_stride = math.ceil(count / QUERY_COUNT)
    sample = {}
    with open(path, "w", encoding="utf-8") as file:
        for index in range(count):
            parts = random.choices(name_words, k=random.choice([2, 2, 3]))
            entity = {
                "id": f"Q{index}",
                "name": " ".join(parts),
                "aliases": [" ".join([f"{parts[0][0]}.", *parts[1:]])],
                "description": " ".join(random.choices(common_words, k=8)),
                "links": [f"Q{random.randrange(count)}" for _ in range(5)],
            }
            file.write(json.dumps(entity) + "\n")
            if index % sample_stride == 0:
                sample[entity["id"]] = entity["name"]
    return sample


def misspell_name(name: str, random: Random) -> str:
    """Delete one inner character, with the probability `MISSPELLING_PROBABILITY`."""
    index = random.randrange(1, len(name) - 1)
    return name[:index] + name[index + 1 :] if random.random() < MISSPELLING_PROBABILITY else name


def benchmark_large_kb(options: argparse.Namespace) -> None:
    random = Random(0)
    options.work.mkdir(parents=True, exist_ok=True)
    source = options.work / "entities.jsonl"
    kb = options.work / "entities.sqlite"
    sample = write_entities(source, options.entities, options.words, random)
    if not kb.exists():
        command = [sys.executable, "-m", "fofe_hf", "kb", "build", source, "--output", kb]
        seconds = measure_seconds(subprocess.run, command, check=True)
        peak_rss = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1e6
        file_size = kb.stat().st_size / 1e9
        print(f"built in {seconds:.0f} s, peak RSS {peak_rss:.1f} GB, file {file_size:.1f} GB")
    print(f"opened in {measure_seconds(KnowledgeBase, kb):.3f} s")
    link, seconds = time_call(pipeline, "entity-linking", model=options.model, kb=kb, device="cpu")
    print(f"pipeline loaded in {seconds:.2f} s")
    texts = [
        "".join(f"They saw {misspell_name(name, random)} there. " for name in names)
        for names in batched(sample.values(), MENTIONS_PER_TEXT, strict=False)
    ]
    mentions = [
        [match.span(1) for match in re.finditer(r"They saw (.+?) there\. ", text)] for text in texts
    ]
    results, seconds = time_call(link, texts, mentions=mentions)
    predicted_ids = [entity["kb_id"] for entities in results for entity in entities]
    correct = [actual == expected for actual, expected in zip(predicted_ids, sample, strict=True)]
    accuracy = sum(correct) / len(correct)
    print(f"{len(correct) / seconds:,.0f} distinct mentions/s, accuracy {accuracy:.1%}")


def benchmark_raw_text(options: argparse.Namespace) -> None:
    texts = [document.text for document in read_documents(options.data, annotation=None)]
    sentence = "Mutations in the ATP7B gene cause Wilson disease, an inherited disorder."
    for task in ("token-classification", "entity-linking"):
        predict = pipeline(task, model=options.model, device="cpu")
        predict("The first call initializes the backend.")
        results, seconds = time_call(predict, texts)
        rate = count_words(texts) / seconds
        print(f"{task}: {rate:,.0f} words/s, {sum(map(len, results)):,} mentions")
        latency = min(measure_seconds(predict, sentence) for _ in range(50))
        print(f"  one sentence: {1000 * latency:.1f} ms")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("--data", nargs="+")
    parser.add_argument("--entities", type=int)
    parser.add_argument("--words", nargs="+", help="the corpus that supplies the synthetic names")
    parser.add_argument("--work", type=Path)
    options = parser.parse_args()
    if options.entities:
        benchmark_large_kb(options)
    else:
        benchmark_raw_text(options)


if __name__ == "__main__":
    main()
