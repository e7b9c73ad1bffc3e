"""Times `fofe predict` and the pipeline on a large text file, and start-up (Linux only).

python benchmarks/large_file.py FILE [MODEL]
"""

import os
import subprocess
import sys
import tempfile
import time
from collections import deque
from itertools import islice
from pathlib import Path

from timing import measure_seconds
from transformers import pipeline

import fofe_hf

BASELINES = ("import torch, transformers", "import torch; from transformers import pipeline")


def measure_process(*arguments: str) -> tuple[float, float]:
    """Return the wall-clock seconds and the peak RSS in MB of a new Python process."""
    start = time.perf_counter()
    process = subprocess.Popen([sys.executable, *arguments], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    return time.perf_counter() - start, usage.ru_maxrss / 1024


def main(path: str, model: str = fofe_hf.default_model()) -> None:
    command = "-m", "fofe_hf", "predict", "--model", model
    for arguments in [*(("-c", code) for code in BASELINES), (*command, "Ada left London.")]:
        seconds, _ = min(measure_process(*arguments) for _ in range(3))
        print(f"{seconds:6.2f} s  {arguments[-1]}")

    with open(path, encoding="utf-8") as file, tempfile.TemporaryDirectory() as directory:
        word_counts = [len(line.split()) for line in file]
        file.seek(0)
        sample_size = len(word_counts) // 10
        sample_path = Path(directory, "sample.txt")
        sample_path.write_text("".join(islice(file, sample_size)), "utf-8")
        runs = [(str(sample_path), sum(word_counts[:sample_size])), (path, sum(word_counts))]
        for input_path, word_count in runs:
            flags = ["--input", input_path, "--output", f"{directory}/{word_count}.jsonl"]
            seconds, megabytes = measure_process(*command, *flags)
            rate = word_count / seconds
            print(f"command  {word_count:11,} words {rate:9,.0f} words/s, {megabytes:,.0f} MB")
        file.seek(0)
        predictions = pipeline("ner", model)(line.strip("\n") for line in file)
        rate = sum(word_counts) / measure_seconds(deque, predictions, maxlen=0)
        print(f"pipeline {sum(word_counts):11,} words {rate:9,.0f} words/s")


if __name__ == "__main__":
    main(*sys.argv[1:])
