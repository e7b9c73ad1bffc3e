"""Times `generate` at batch size 1, against a GPT-2 with a similar parameter count.

python benchmarks/generation.py MODEL

GPT-2's weights are random, which does not affect its speed.
"""

import statistics
import sys
import time
from itertools import pairwise

import torch
from transformers import AutoModelForCausalLM, GPT2Config, GPT2LMHeadModel

import fofe_hf  # noqa: F401

NEW_TOKEN_COUNT = 200
ROUND_COUNT = 7


class TimestampStreamer:
    """Records the time at which each token is generated."""

    def __init__(self) -> None:
        self.timestamps = []

    def put(self, token) -> None:
        self.timestamps.append(time.perf_counter())

    def end(self) -> None:
        pass


def measure_generation(model, position: int) -> tuple[float, int]:
    """Return the tokens per second around `position`, and the final cache size in bytes."""
    streamer = TimestampStreamer()
    prompt = torch.randint(3, model.config.vocab_size, (1, position - NEW_TOKEN_COUNT // 2))
    options = {"do_sample": False, "return_dict_in_generate": True, "eos_token_id": None}
    output = model.generate(prompt, max_new_tokens=NEW_TOKEN_COUNT, streamer=streamer, **options)
    layers = output.cache.layers
    if hasattr(layers[0], "recurrent_states"):
        cache_bytes = layers[0].recurrent_states[0].nbytes
    else:
        cache_bytes = sum(layer.keys.nbytes + layer.values.nbytes for layer in layers)
    intervals = (end - start for start, end in pairwise(streamer.timestamps))
    return 1 / statistics.median(intervals), cache_bytes


def build_matching_gpt2(model) -> GPT2LMHeadModel:
    """Return a GPT-2 with the width, vocabulary size and about the parameter count of `model`."""
    width = model.config.hidden_size
    vocab_size = model.config.vocab_size
    layer_count = max(round((model.num_parameters() - vocab_size * width) / (12 * width**2)), 1)
    shape = {"n_embd": width, "n_layer": layer_count, "n_head": 4}
    shape["n_positions"] = 1000 + NEW_TOKEN_COUNT
    config = GPT2Config(vocab_size=vocab_size, bos_token_id=2, eos_token_id=2, **shape)
    return GPT2LMHeadModel(config).eval()


def main(checkpoint: str) -> None:
    fofe = AutoModelForCausalLM.from_pretrained(checkpoint)
    gpt2 = build_matching_gpt2(fofe)
    print("model     weights  position  tokens/s  cache bytes")
    runs = [(fofe, 101), (fofe, 1000), (fofe, 10_000), (gpt2, 101), (gpt2, 1000)]
    rounds = [[measure_generation(*run) for run in runs] for _ in range(ROUND_COUNT)]
    for (model, position), results in zip(runs, zip(*rounds, strict=True), strict=True):
        rate, cache_bytes = statistics.median_high(results)
        name = model.config.model_type
        print(f"{name:6}{model.num_parameters():11,}{position:10,}{rate:10,.0f}{cache_bytes:13,}")


if __name__ == "__main__":
    main(*sys.argv[1:])
