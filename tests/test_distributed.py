"""Training and prediction in two processes."""

import json
import os
import socket

import pytest
import torch
from heads import HEADS
from support import ROOT, assert_same_weights, generate_documents, run_python, write_jsonl

PYTHON_PATH = os.pathsep.join([str(ROOT), str(ROOT / "tests")])
ENVIRONMENT = os.environ | {"PYTHONPATH": PYTHON_PATH, "CUDA_VISIBLE_DEVICES": ""}


def find_free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def build_torchrun_arguments():
    address_flags = ["--master_addr", "127.0.0.1", "--master_port", find_free_port()]
    return ["-m", "torch.distributed.run", "--nproc_per_node", 2, *address_flags]


def build_accelerate_arguments():
    flags = ["--multi_gpu", "--num_processes", 2, "--main_process_port", find_free_port()]
    return ["-m", "accelerate.commands.launch", *flags]


def test_two_processes_give_the_gradients_and_metrics_of_one(trained, tmp_path):
    script = ROOT / "tests/scripts/global_batch.py"
    model_directories = json.dumps({head.task: str(trained(head.task)) for head in HEADS})
    outputs = [tmp_path / "single", tmp_path / "distributed"]
    for output, launcher in zip(outputs, [[], build_torchrun_arguments()], strict=True):
        run_python(*launcher, script, output, model_directories, env=ENVIRONMENT)
    expected = json.loads(
        (tmp_path / "single/results.json").read_text(),
        parse_float=lambda number: pytest.approx(float(number), abs=1e-5),
    )
    actual = json.loads((tmp_path / "distributed/results.json").read_text())
    for head in HEADS:
        assert expected[head.task].pop("world_size") == 1
        assert actual[head.task].pop("world_size") == 2
        assert actual[head.task] == expected[head.task]
        torch.testing.assert_close(*(torch.load(output / f"{head.task}.pt") for output in outputs))
        subdirectory = "multitask" if head.task == "ner" else f"multitask/tasks/{head.task}"
        models = [head.load(output / subdirectory)[0] for output in outputs]
        assert_same_weights(*models, atol=1e-5, rtol=0)


def test_the_commands_run_under_launchers(trained, fofe, tmp_path):
    data = write_jsonl(tmp_path / "data.jsonl", generate_documents("ner", 201))
    model = tmp_path / "model"
    flags = ["--init", trained("ner"), "--max_steps", 2, "--output", model]
    train_command = ["-m", "fofe_hf", "train", "ner", "--train", data, *flags]
    output = run_python(*build_accelerate_arguments(), *train_command, env=ENVIRONMENT)
    assert output.count("Dev scores") == 1
    assert (model / "checkpoint-2" / "rng_state_1.pth").is_file()

    predict_arguments = ["predict", "--model", model, "--input", data, "--format", "conll"]
    predict_command = ["-m", "fofe_hf", *predict_arguments, "--output", tmp_path / "out"]
    run_python(*build_torchrun_arguments(), *predict_command, env=ENVIRONMENT)
    assert (tmp_path / "out").read_text() == fofe(*predict_arguments)[1]
