"""Times entity prediction beside spaCy's NER: throughput, latency, start-up and a large file.

python benchmarks/engine.py --data FILE [--models en en-ontonotes] [--spacy en_core_web_sm]

Each measurement has a new process, pinned to one core or two (Linux only), and is taken on text
that the process has not seen. The systems alternate, and each figure is the median of the runs.
"""

import argparse
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from itertools import cycle
from pathlib import Path

SENTENCE = "Ada Lovelace was born in London and worked with Charles Babbage on his engine."
SENTENCE_WORD_COUNT = 15
SENTENCE_COUNT = 300
# spaCy keeps no cache that more text would warm up, so it reads every nth text.
SPACY_STRIDE = 4
# A Han character counts as a word.
WORD = re.compile(r"[\u4e00-\u9fff]|[^\s\u4e00-\u9fff]+")
THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "RAYON_NUM_THREADS")


def count_words(texts: list[str]) -> int:
    return sum(len(WORD.findall(text)) for text in texts)


def get_instruction_set() -> str:
    flags = Path("/proc/cpuinfo").read_text().split()
    names = ("amx_int8", "avx512_vnni", "avx_vnni", "avx512bw", "avx2", "i8mm", "asimddp")
    return ", ".join(name for name in names if name in flags)


def read_texts(path: str, word_count: int) -> tuple[list[str], list[str]]:
    """Return texts of `word_count` words in all, and short sentences from the texts after them."""
    from fofe_hf.data import read_documents

    texts, sentences = [], []
    for document in read_documents(path, annotation=None):
        if word_count > 0:
            texts.append(document.text)
            word_count -= count_words([document.text])
        elif len(sentences) < SENTENCE_COUNT:
            parts = re.split(r"(?<=[.!?])\s+(?=[A-Z])|\n", document.text)
            sentences += [part for part in parts if len(part.split()) == SENTENCE_WORD_COUNT]
        else:
            break
    return texts, sentences


def split_warm_up(texts: list[str]) -> tuple[list[str], list[str]]:
    return texts[: len(texts) // 8], texts[len(texts) // 8 :]


def measure_seconds(function: Callable, *arguments: object, **options: object) -> float:
    start = time.perf_counter()
    function(*arguments, **options)
    return time.perf_counter() - start


def load_system(system: str, model: str) -> tuple[Callable, Callable]:
    """Return the functions that tag a list of texts and a single text."""
    if system == "spacy":
        import spacy

        nlp = spacy.load(model, enable=["ner"])

        def tag_texts(texts: list[str]) -> list:
            documents = nlp.pipe(texts, batch_size=64)
            return [[(s.label_, s.start_char, s.end_char) for s in d.ents] for d in documents]

        return tag_texts, nlp

    import fofe_hf
    from fofe_hf.bundled import resolve_model

    if system == "tagger":
        tag = fofe_hf.EntityTagger(model)
    else:
        from transformers import pipeline

        tag = pipeline("token-classification", resolve_model(model), device="cpu")
    return tag, tag


def measure_system(system: str, model: str, texts: list[str], sentences: list[str]) -> list[float]:
    """Return words per second, and the median seconds for a new sentence."""
    tag_texts, tag_text = load_system(system, model)
    warm_up, timed = split_warm_up(texts[:: SPACY_STRIDE if system == "spacy" else 1])
    tag_texts(warm_up)
    rate = count_words(timed) / measure_seconds(tag_texts, timed)
    return [rate, statistics.median(measure_seconds(tag_text, text) for text in sentences)]


def run_python(core_count: int, *arguments: str, stdin: str = "", **variables: str) -> str:
    cores = sorted(os.sched_getaffinity(0))[:core_count]
    return subprocess.check_output(
        ["taskset", "-c", ",".join(map(str, cores)), sys.executable, *arguments],
        input=stdin,
        text=True,
        env=os.environ | dict.fromkeys(THREAD_VARIABLES, str(core_count)) | variables,
    )


def report_throughput(options: argparse.Namespace) -> None:
    texts, sentences = read_texts(options.data, options.words)
    cases = [("spacy", options.spacy, 1)]
    for model in options.models:
        cases += [(system, model, cores) for system in ("pipeline", "tagger") for cores in (1, 2)]
    results: dict[tuple, list] = {case: [] for case in cases}
    for _ in range(options.runs):
        for system, model, core_count in cases:
            request = json.dumps([system, model, texts, sentences])
            output = run_python(core_count, __file__, "--worker", stdin=request)
            results[system, model, core_count].append(json.loads(output))
    print(f"{count_words(texts):,} words in {len(texts):,} texts; {len(sentences)} sentences")
    print(f"{'':28}cores   words/s  x spaCy  ms a sentence  x faster")
    medians = [list(map(statistics.median, zip(*results[case], strict=True))) for case in cases]
    spacy_rate, spacy_latency = medians[0]
    for (system, model, core_count), (rate, latency) in zip(cases, medians, strict=True):
        print(
            f"{system:9}{Path(model).name:19.19}{core_count:5}{rate:10,.0f}{rate / spacy_rate:9.1f}"
            f"{1000 * latency:15.3f}{spacy_latency / latency:10.1f}"
        )


def report_start_up(options: argparse.Namespace) -> None:
    model = options.models[0]
    commands = {
        "spaCy": ["-c", f"import spacy; print(spacy.load({options.spacy!r})({SENTENCE!r}).ents)"],
        "fofe predict": ["-m", "fofe_hf", "predict", "--model", model, SENTENCE],
        "EntityTagger": ["-c", f"import fofe_hf; fofe_hf.EntityTagger({model!r})({SENTENCE!r})"],
    }
    print("seconds for one sentence   with empty caches   later")
    for name, command in commands.items():
        with tempfile.TemporaryDirectory() as directory:
            caches = {"FOFE_CACHE": directory, "NUMBA_CACHE_DIR": directory}
            first, *later = (
                measure_seconds(run_python, 2, *command, **caches) for _ in range(1 + options.runs)
            )
        print(f"{name:27}{first:17.2f}{statistics.median(later):8.2f}")


def report_large_file(options: argparse.Namespace) -> None:
    source = options.large_data or options.data
    texts = read_texts(source, options.megabytes * 1_000_000 // 5)[0]
    model = options.models[0]
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "input.jsonl")
        written = []
        with path.open("w") as file:
            size = 0
            for text in cycle(texts):
                written.append(text)
                size += file.write(json.dumps({"text": text}) + "\n")
                if size >= options.megabytes * 1_000_000:
                    break
        flags = ["--model", model, "--input", str(path), "--output", f"{directory}/output.jsonl"]
        duration = measure_seconds(run_python, 2, "-m", "fofe_hf", "predict", *flags)
    request = json.dumps(["pipeline", model, written[: len(written) // 4], [SENTENCE]])
    pipeline_rate, _ = json.loads(run_python(2, __file__, "--worker", stdin=request))
    rate = count_words(written) / duration
    print(
        f"fofe predict on {options.megabytes} MB, two cores, with start-up: {rate:,.0f} words/s,"
        f" {rate / pipeline_rate:.0%} of the pipeline's {pipeline_rate:,.0f}"
    )


REPORTS = {"throughput": report_throughput, "start-up": report_start_up, "file": report_large_file}


def main() -> None:
    if sys.argv[1:] == ["--worker"]:
        print(json.dumps(measure_system(*json.load(sys.stdin))))
        return
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", required=True, help="more words than --words")
    parser.add_argument("--large-data", help="for the large file; repeated if it is too short")
    parser.add_argument("--models", nargs="+", default=["en"])
    parser.add_argument("--spacy", default="en_core_web_sm")
    parser.add_argument("--words", type=int, default=260_000)
    parser.add_argument("--megabytes", type=int, default=100)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--reports", nargs="+", choices=REPORTS, default=list(REPORTS))
    options = parser.parse_args()
    print(f"Instruction set: {get_instruction_set()}")
    for name in options.reports:
        print(flush=True)
        REPORTS[name](options)


if __name__ == "__main__":
    main()
