"""Times each task and interface on one core: a sentence, a sample, and a sample 10x larger.

python benchmarks/interfaces.py --models MODEL... --texts NAME=FILE... [--words 5000]

Each measurement runs in a separate process, forked after the imports (Linux only). Start-up time
covers loading and the first prediction; memory is the peak RSS minus the RSS after the imports.
"""

import argparse
import json
import multiprocessing
import os
import re
import resource
import statistics
import tempfile
from contextlib import redirect_stderr, redirect_stdout
from itertools import cycle

import datasets
import torch
import transformers
from timing import measure_seconds, time_call

from fofe_hf.cli import main as fofe
from fofe_hf.core.tokenization import WordSplitter
from fofe_hf.data import read_documents
from fofe_hf.tasks.loading import load_config
from fofe_hf.tasks.registry import get_task, load_task_model

SENTENCE = (
    "Ada Lovelace was born in London and worked with Charles Babbage on his Analytical Engine."
)
BATCH_SIZE = 32
# A Han character counts as a word.
WORD = re.compile(r"[\u4e00-\u9fff]|[^\s\u4e00-\u9fff]+")


def build_question(text: str) -> dict:
    words = WordSplitter().find_word_spans(text)
    return {"text": text, "pronoun": words[-1], "candidates": [words[0], words[len(words) // 2]]}


def build_model_runner(checkpoint: str):
    task, model, tokenizer = load_task_model(checkpoint)
    tokenizer.padding_side = "right"

    @torch.inference_mode()
    def predict_texts(texts: list[str]) -> None:
        texts = sorted(texts, key=len)
        for start in range(0, len(texts), BATCH_SIZE):
            batch = tokenizer(texts[start : start + BATCH_SIZE], padding=True, return_tensors="pt")
            if task.name == "pronoun":
                batch["pairs"] = torch.tensor([0, 1, 0, 1]).expand(len(batch.input_ids), 2, 4)
            model(**batch)

    return predict_texts


def build_pipeline_runner(checkpoint: str):
    task = get_task(load_config(checkpoint))
    predict = transformers.pipeline(task.pipeline, checkpoint, batch_size=BATCH_SIZE)
    return lambda texts: predict(
        list(map(build_question, texts)) if task.name == "pronoun" else texts
    )


def build_map_runner(checkpoint: str):
    predict = build_pipeline_runner(checkpoint)

    def label_batch(batch: dict) -> dict:
        return {"prediction": predict(batch["text"])}

    # An explicit fingerprint stops `map` from hashing the model.
    options = {"batched": True, "new_fingerprint": "labelled"}
    return lambda texts: datasets.Dataset.from_dict({"text": texts}).map(label_batch, **options)


def build_trainer_runner(checkpoint: str):
    _, model, tokenizer = load_task_model(checkpoint)
    directory = tempfile.TemporaryDirectory()
    arguments = transformers.TrainingArguments(
        directory.name, per_device_eval_batch_size=BATCH_SIZE
    )
    trainer = transformers.Trainer(model, arguments, processing_class=tokenizer)
    trainer.temporary_directory = directory  # Keeps it alive as long as the trainer.
    return lambda texts: trainer.predict([tokenizer(text) for text in sorted(texts, key=len)])


def build_command_runner(checkpoint: str):
    is_pronoun_task = get_task(load_config(checkpoint)).name == "pronoun"

    def predict_texts(texts: list[str]) -> None:
        with tempfile.TemporaryDirectory() as directory:
            with open(f"{directory}/in.jsonl", "w") as file:
                records = map(build_question, texts) if is_pronoun_task else texts
                file.writelines(json.dumps(record) + "\n" for record in records)
            flags = ["--input", f"{directory}/in.jsonl", "--output", f"{directory}/out.jsonl"]
            assert fofe(["predict", "--model", checkpoint, *flags]) == 0

    return predict_texts


INTERFACES = {
    "model": build_model_runner,
    "pipeline": build_pipeline_runner,
    "map": build_map_runner,
    "trainer": build_trainer_runner,
    "command": build_command_runner,
}
# A language model's pipeline generates text, and Trainer would gather all its logits.
UNSUPPORTED_INTERFACES = {"lm": ("pipeline", "map", "trainer"), "pronoun": ("trainer",)}


def count_words(texts: list[str]) -> int:
    return sum(len(WORD.findall(text)) for text in texts)


def measure_interface(interface: str, checkpoint: str, small: list[str], large: list[str]) -> str:
    """Return the measurements as columns of the table."""
    initial_rss = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    is_command = interface == "command"
    with open(os.devnull, "w") as devnull, redirect_stderr(devnull), redirect_stdout(devnull):
        predict, start_up = time_call(INTERFACES[interface], checkpoint)
        start_up += measure_seconds(predict, [SENTENCE])
        repeat_count = 1 if is_command else 15
        latency = statistics.median(
            measure_seconds(predict, [SENTENCE]) for _ in range(repeat_count)
        )
        # Each call of the command loads the model, which is excluded from its throughput.
        overhead = latency if is_command else 0
        small_rate = count_words(small) / (measure_seconds(predict, small) - overhead)
        large_rate = count_words(large) / (measure_seconds(predict, large) - overhead)
    megabytes = (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - initial_rss) / 1024
    time_ratio = 10 * small_rate / large_rate
    return (
        f"{start_up:8.2f}{1000 * latency:10.2f}{large_rate:10,.0f}{time_ratio:8.1f}{megabytes:7.0f}"
    )


def read_samples(path: str, word_count: int, join_lines: bool) -> list[list[str]]:
    """Return a sample of lines with `word_count` words, and the next with ten times as many."""
    texts = [document.text for document in read_documents(path, annotation=None)]
    lines = cycle(line for text in texts for line in text.splitlines() if WORD.search(line))
    samples = []
    for remaining_words in (word_count, 10 * word_count):
        sample = []
        while remaining_words > 0:
            sample.append(next(lines))
            remaining_words -= count_words(sample[-1:])
        samples.append(["\n".join(sample)] if join_lines else sample)
    return samples


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", required=True)
    parser.add_argument("--texts", nargs="+", required=True, help="whole=FILE joins the lines")
    parser.add_argument("--words", type=int, default=5000)
    parser.add_argument("--interfaces", nargs="+", choices=INTERFACES, default=list(INTERFACES))
    options = parser.parse_args()
    os.environ["TOKENIZERS_PARALLELISM"] = "false"
    torch.set_num_threads(1)
    transformers.Trainer, transformers.AutoTokenizer  # noqa: B018  Resolves the lazy imports.
    print("task     text     interface  start s  short ms   words/s  10x in     MB")
    for text_name, path in (argument.split("=", 1) for argument in options.texts):
        samples = read_samples(path, options.words, join_lines=text_name == "whole")
        for checkpoint in options.models:
            task = get_task(load_config(checkpoint)).name
            for interface in options.interfaces:
                if interface in UNSUPPORTED_INTERFACES.get(task, ()):
                    continue
                with multiprocessing.get_context("fork").Pool(1) as pool:
                    columns = pool.apply(measure_interface, (interface, checkpoint, *samples))
                print(f"{task:9}{text_name:9}{interface:10}{columns}", flush=True)


if __name__ == "__main__":
    main()
