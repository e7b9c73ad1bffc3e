"""Profiles the engine's stages on one core, and compares its products with the int8 peak.

python benchmarks/engine_stages.py --data FILE... [--model en] [--words 200000]

Times are CPU times. The peak is the rate of one large product whose operands stay in the CPU cache.
"""

import argparse
import time
from collections import Counter
from collections.abc import Callable
from functools import cache
from unittest.mock import patch

import numpy as np
from engine import count_words, get_instruction_set, read_texts, split_warm_up

from fofe_hf.bundled import resolve_model
from fofe_hf.runtime.engine import Engine
from fofe_hf.runtime.engine.compiler import get_compiler
from fofe_hf.runtime.engine.linear import Linear

seconds: Counter[str] = Counter()
multiply_adds: Counter[str] = Counter()


def add_timer(name: str, function: Callable) -> Callable:
    def run_timed(*arguments: object) -> object:
        start = time.thread_time()
        result = function(*arguments)
        seconds[name] += time.thread_time() - start
        return result

    return run_timed


def multiply_timed(linear: Linear, inputs: np.ndarray, multiply: Callable = Linear.__call__):
    shape = inputs.shape[1], len(linear.column_scales)
    name = "product {} x {}".format(*shape)
    multiply_adds[name] += inputs.size * shape[1]
    quantizing = seconds["quantize_rows"]
    product = add_timer(name, multiply)(linear, inputs)
    seconds[name] -= seconds["quantize_rows"] - quantizing
    return product


def measure_peak(compiler: Callable) -> float:
    """Return multiply-adds per second."""
    linear = Linear(np.ones((256, 448), np.float32), True, compiler)
    rates = []
    for _ in range(50):
        seconds.clear()
        multiply_adds.clear()
        linear(np.ones((256, 448), np.float32))
        [(name, count)] = multiply_adds.items()
        rates.append(count / seconds[name])
    return max(rates)


def print_profile(engine: Engine, texts: list[str], peak: float) -> None:
    warm_up, timed = split_warm_up(texts)
    engine.find_spans(warm_up, 0.5)
    seconds.clear()
    multiply_adds.clear()
    start = time.thread_time()
    engine.find_spans(timed, 0.5)
    total = time.thread_time() - start
    seconds["Python, copies into the cache"] = total - seconds.total()
    seconds["total"] = total
    multiply_adds["total"] = multiply_adds.total()
    print(f"{'stage':32}microseconds a word   share of the peak")
    for name, duration in seconds.most_common():
        share = f"{multiply_adds[name] / duration / peak:20.0%}" if multiply_adds[name] else ""
        print(f"{name:32}{1e6 * duration / count_words(timed):19.3f}{share}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", nargs="+", required=True, help="each file is profiled")
    parser.add_argument("--model", default="en")
    parser.add_argument("--words", type=int, default=200_000)
    options = parser.parse_args()
    compiler = cache(lambda kernel: add_timer(kernel.__name__, get_compiler(True)(kernel)))
    with (
        patch("fofe_hf.runtime.engine.engine.get_compiler", return_value=compiler),
        patch.object(Linear, "__call__", multiply_timed),
    ):
        peak = measure_peak(compiler)
        print(f"{get_instruction_set()}; int8 peak {peak / 1e9:.0f} G multiply-adds a second")
        for path in options.data:
            print(f"\n{path}")
            engine = Engine.from_directory(resolve_model(options.model))
            print_profile(engine, read_texts(path, options.words)[0], peak)


if __name__ == "__main__":
    main()
