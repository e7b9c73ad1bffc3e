"""The engine under batching, threads, forks and pickling, and its caches."""

import multiprocessing
import os
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from random import Random
from threading import Event

import numpy as np
import pytest
from test_engine import build_engine, build_random_model, score_in_engine

from fofe_hf import default_model
from fofe_hf.runtime.engine import Engine, disk_cache, encoder, word_cache
from fofe_hf.runtime.engine.compiler import get_compiler
from fofe_hf.runtime.engine.kernels import mixing


def build_texts(count, seed=0):
    """Return texts with many words outside any vocabulary."""
    random = Random(seed)

    def draw_name():
        return "".join(random.choices("aeioubdklmnrst", k=random.randint(3, 9))).title()

    templates = ["{} {} was born in {}.", "Oslo", "{} left {} and {} left Oslo. " * 6, ""]
    return [
        random.choice(templates).format(*(draw_name() for _ in range(18))) for _ in range(count)
    ]


def assert_same_spans(predicted, expected):
    assert len(expected.scores)
    for column, expected_column in zip(predicted, expected, strict=True):
        np.testing.assert_array_equal(column, expected_column)


@pytest.mark.parametrize("use_int8", [False, True])
def test_results_are_bit_identical_alone_and_in_a_batch(use_int8):
    texts = build_texts(400)
    batched = score_in_engine(Engine.from_directory(default_model(), use_int8=use_int8), texts)
    engine = Engine.from_directory(default_model(), use_int8=use_int8, use_disk_cache=False)
    alone = {
        (index, start, end): values
        for index, text in enumerate(texts)
        for (_, start, end), values in score_in_engine(engine, [text]).items()
    }
    assert alone == batched


def test_threads_share_a_cache_that_overflows(monkeypatch):
    model, tokenizer = build_random_model()
    batches = [build_texts(count, seed) for seed, count in enumerate([30] * 20 + [600])]
    reference = build_engine(model, tokenizer)
    monkeypatch.setattr(word_cache, "MAX_CACHE_BYTES", 1 << 20)
    engine = build_engine(model, tokenizer)
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda texts: engine.find_spans(texts, 0.0, threads=3), batches))
    for texts, result in zip(batches, results, strict=True):
        assert_same_spans(result, reference.find_spans(texts, 0.0))
    storage = engine._encoder._cache._storage
    assert storage.vectors.nbytes + storage.projections.accumulators.nbytes < 1.01 * (1 << 20)

    rows = tokenizer(batches[-1])["input_ids"]
    np.testing.assert_array_equal(
        engine.encode(rows, threads=3).states, reference.encode(rows).states
    )


def test_a_pickled_engine_gives_the_same_spans():
    engine = build_engine(*build_random_model())
    texts = build_texts(20)
    copy = pickle.loads(pickle.dumps(engine))
    assert_same_spans(copy.find_spans(texts, 0.0), engine.find_spans(texts, 0.0))


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_forks_work_while_another_thread_predicts():
    engine = build_engine(*build_random_model())
    texts = build_texts(300)
    expected = engine.find_spans(texts, 0.0, threads=2)
    stop = Event()

    def predict_until_stopped():
        while not stop.is_set():
            engine.find_spans(build_texts(5, seed=None), 0.0)

    def check_child():
        assert_same_spans(engine.find_spans(texts, 0.0, threads=2), expected)

    with ThreadPoolExecutor(1) as pool:
        background = pool.submit(predict_until_stopped)
        try:
            for _ in range(4):
                child = multiprocessing.get_context("fork").Process(target=check_child, daemon=True)
                child.start()
                child.join(60)
                assert child.exitcode == 0
        finally:
            stop.set()
        background.result()


def test_a_kernel_has_one_signature_for_each_precision():
    """Processes that compiled different signatures would race for Numba's cache index."""
    for use_int8 in (False, True):
        for settings in ({}, {"num_bigram_buckets": 7}):
            engine = build_engine(*build_random_model(**settings), use_int8=use_int8)
            engine.find_spans(build_texts(50), 0.0)
        for kernel in (mixing.apply_gates, mixing.scan_contexts, mixing.normalize_rows):
            assert len(get_compiler(use_int8)(kernel).signatures) == 1


def test_vocabulary_vectors_on_disk(tmp_path, monkeypatch):
    monkeypatch.setenv("FOFE_CACHE", str(tmp_path))
    monkeypatch.setattr(encoder, "MIN_PRECOMPUTED_VOCAB_SIZE", 0)
    monkeypatch.setattr(disk_cache, "MAX_FILE_COUNT", 2)
    model, tokenizer = build_random_model()
    texts = build_texts(20)

    def check_engine():
        expected = build_engine(model, tokenizer, use_disk_cache=False).find_spans(texts, 0.0)
        assert_same_spans(build_engine(model, tokenizer).find_spans(texts, 0.0), expected)
        return list(tmp_path.glob("*/*"))

    [path] = check_engine()
    content = path.read_bytes()
    assert check_engine() == [path]
    assert path.read_bytes() == content

    path.write_bytes(content[:1000])
    assert check_engine() == [path]
    assert path.read_bytes() == content

    for _ in range(2):
        model.fofe.embedding.affixes.table.weight.data += 0.1
        paths = check_engine()
    assert len(paths) == 2
    assert path not in paths

    monkeypatch.setenv("FOFE_CACHE", str(paths[0] / "below-a-file"))
    assert check_engine() == paths


@pytest.mark.parametrize("interpret", [False, True])
def test_a_process_needs_no_torch_and_no_writable_home(tmp_path, interpret):
    (tmp_path / "file").touch()
    script = f"""
import sys
from fofe_hf import default_model
from fofe_hf.runtime.engine import Engine
engine = Engine.from_directory(default_model(), interpret={interpret})
print(engine.find_spans(["Ada Lovelace was born in London."], 0.5).ends.tolist())
print([name for name in ("numba", "torch", "transformers") if name in sys.modules])
"""
    unwritable = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "FOFE_CACHE"], str(tmp_path / "file"))
    output = subprocess.check_output([sys.executable, "-c", script], env=os.environ | unwritable)
    assert output.decode().splitlines() == ["[12, 31]", "[]" if interpret else "['numba']"]


def test_kernels_compile_without_a_cache_directory(monkeypatch):
    monkeypatch.setattr("numba.config.CACHE_LOCATOR_CLASSES", "ZipCacheLocator")

    def add_one(value):
        return value + 1

    assert get_compiler(True)(add_one)(2) == 3
