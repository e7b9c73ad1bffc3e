"""Times the FOFE pipeline, spaCy's NER and two BERT baselines, from raw text to entities.

python benchmarks/speed.py --models MODEL... --data DATA [--spacy en_core_web_sm]

Each system runs in a new process, pinned to one core and then to two (Linux only).
"""

import argparse
import json
import os
import re
import statistics
import subprocess
import sys
from itertools import accumulate, takewhile

from timing import count_words, measure_seconds, split_warm_up

SENTENCE_WORDS = 15
# The BERT baselines are slow, so they are timed on every nth sentence.
BERT_STRIDE = 40
DISTILBERT_STRIDE = 10


def split_sentences(texts: list[str]) -> list[str]:
    return [part for text in texts for part in re.split(r"(?<=[.!?])\s+(?=[A-Z])|\n", text) if part]


def measure_latencies(function, sentences: list[str]) -> dict:
    """Return the median milliseconds per sentence on the first call, and on a repeated call."""
    return {
        name: 1000 * statistics.median(measure_seconds(function, text) for text in sentences)
        for name in ("first", "repeated")
    }


def time_fofe(texts: list[str], sentences: list[str], options: argparse.Namespace) -> dict:
    from transformers import pipeline

    from fofe_hf.bundled import resolve_model

    model = resolve_model("en" if options.models == ["default"] else options.models[0])
    ner = pipeline("ner", model, dtype=options.dtype, backend=options.backend, device="cpu")
    warm_up_rate, rate = (
        count_words(part) / measure_seconds(ner, part) for part in split_warm_up(texts)
    )
    return {
        "rate": rate,
        **measure_latencies(ner, sentences),
        "details": f"{warm_up_rate:,.0f} while warming up",
    }


def time_spacy(texts: list[str], sentences: list[str], options: argparse.Namespace) -> dict:
    import spacy

    nlp = spacy.load(options.models[0])
    uses_tok2vec = "ner" in nlp.get_pipe("tok2vec").listening_components
    nlp.select_pipes(enable=["tok2vec", "ner"] if uses_tok2vec else ["ner"])

    def run_spacy(texts: list[str], **settings) -> list:
        docs = nlp.pipe(texts, **settings)
        return [
            [(span.label_, span.start_char, span.end_char) for span in doc.ents] for doc in docs
        ]

    warm_up, timed = split_warm_up(texts)
    run_spacy(warm_up)
    size = min(
        (4, 16, 64, 256), key=lambda size: measure_seconds(run_spacy, warm_up[::4], batch_size=size)
    )
    rate = count_words(timed) / measure_seconds(
        run_spacy, timed, batch_size=size, n_process=options.cores
    )
    details = f"batch size {size}, processes {options.cores}"
    return {"rate": rate, **measure_latencies(nlp, sentences), "details": details}


def time_transformer(ner, texts: list[str], sentences: list[str], stride: int) -> dict:
    warm_up, timed = (
        sorted(split_sentences(part)[::stride], key=len) for part in split_warm_up(texts)
    )
    ner(warm_up, batch_size=16)
    size = min((1, 8, 32), key=lambda size: measure_seconds(ner, warm_up, batch_size=size))
    rate = count_words(timed) / measure_seconds(ner, timed, batch_size=size)
    return {"rate": rate, **measure_latencies(ner, sentences[:30]), "details": f"batch size {size}"}


def time_bert(texts: list[str], sentences: list[str], options: argparse.Namespace) -> dict:
    from berts import build_bfloat16_pipeline

    return time_transformer(build_bfloat16_pipeline(options.bert), texts, sentences, BERT_STRIDE)


def time_distilbert(texts: list[str], sentences: list[str], options: argparse.Namespace) -> dict:
    from berts import build_int8_pipeline

    ner = build_int8_pipeline(options.distilbert, options.cores)
    return time_transformer(ner, texts, sentences, DISTILBERT_STRIDE)


SYSTEMS = {"fofe": time_fofe, "spacy": time_spacy, "bert": time_bert, "distilbert": time_distilbert}


def read_texts(data: list[str], word_count: int) -> tuple[list[str], list[str]]:
    """Return texts with up to `word_count` words, and sentences for latency from the rest."""
    from fofe_hf.data import read_documents

    texts = [document.text for document in read_documents(data, annotation=None)]
    totals = accumulate(len(text.split()) for text in texts)
    count = len(list(takewhile(lambda total: total <= word_count, totals)))
    sentences = [
        text for text in split_sentences(texts[count:]) if len(text.split()) == SENTENCE_WORDS
    ]
    return texts[:count], sentences[:300]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", default=["default"])
    parser.add_argument(
        "--data", nargs="+", required=True, help="must have more words than --words"
    )
    parser.add_argument("--words", type=int, default=260_000)
    parser.add_argument("--dtype", default="auto", help="for the FOFE models")
    parser.add_argument("--backend", default="auto", help="for the FOFE models")
    parser.add_argument("--spacy", nargs="+", default=["en_core_web_sm"])
    parser.add_argument("--bert", default="dslim/bert-base-NER")
    parser.add_argument("--distilbert", default="dslim/distilbert-NER")
    parser.add_argument("--systems", nargs="+", choices=SYSTEMS, default=list(SYSTEMS))
    parser.add_argument("--cores", type=int, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.cores:
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: options.cores])
        print(json.dumps(SYSTEMS[options.systems[0]](*json.load(sys.stdin), options)))
        return

    texts, sentences = read_texts(options.data, options.words)
    print(f"{len(texts):,} texts, {count_words(texts):,} whitespace-delimited words")
    print("system       cores   words/s  ms per sentence: first call, repeated call")
    models = {"fofe": options.models, "spacy": options.spacy}
    runs = [(system, name) for system in options.systems for name in models.get(system, [system])]
    for cores in (1, 2):
        thread_variables = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "RAYON_NUM_THREADS")
        for system, model in runs:
            flags = ["--systems", system, "--models", model, "--cores", str(cores)]
            process = subprocess.run(
                [sys.executable, *sys.argv, *flags],
                input=json.dumps([texts, sentences]),
                stdout=subprocess.PIPE,
                text=True,
                check=True,
                env=os.environ | dict.fromkeys(thread_variables, str(cores)),
            )
            results = json.loads(process.stdout)
            columns = "{rate:10,.0f}{first:8.2f}{repeated:8.2f}  ({details})".format(**results)
            print(f"{os.path.basename(model):13.13}{cores:5}{columns}", flush=True)


if __name__ == "__main__":
    main()
