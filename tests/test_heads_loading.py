"""Loading, saving and sharing, for every head."""

import json
import os
import re
import shutil

import pytest
import torch
from heads import BIDIRECTIONAL_HEADS, HEADS, TEXT
from huggingface_hub import ModelCard
from support import (
    ROOT,
    SMALL_SETTINGS,
    assert_same_weights,
    generate_documents,
    run_python,
    write_jsonl,
)
from transformers import (
    AutoConfig,
    AutoModel,
    AutoModelForTokenClassification,
    BertConfig,
    BertForTokenClassification,
    TokenClassificationPipeline,
    pipeline,
)

from fofe_hf import FOFEConfig, FOFEForTokenSpanClassification, FOFEModel
from fofe_hf.embeddings.word_tokenizer import build_tokenizer

each_head = pytest.mark.parametrize("head", HEADS, ids=lambda head: head.task)


@each_head
def test_auto_classes_load_without_missing_or_unexpected_keys(head, trained, caplog):
    directory = trained(head.task)
    assert type(AutoConfig.from_pretrained(directory)) is FOFEConfig
    model, tokenizer = head.load(directory)
    assert type(model) is head.model_class
    backbone, report = AutoModel.from_pretrained(directory, output_loading_info=True)
    assert type(backbone) is FOFEModel
    assert not any(report.values())
    assert_same_weights(backbone, model.fofe)
    inputs = tokenizer(TEXT, return_tensors="pt")
    assert backbone(**inputs).last_hidden_state.shape == (*inputs.input_ids.shape, 48)
    suffixes = {file.suffix for file in directory.iterdir()} - {".sqlite"}
    assert suffixes == {"", ".json", ".md", ".py", ".safetensors"}


@each_head
def test_padding_on_either_side_changes_nothing(head, trained):
    model, tokenizer = head.load(trained(head.task))
    alone = model.fofe(**tokenizer(TEXT, return_tensors="pt")).last_hidden_state[0]
    for side in ("left", "right"):
        batch = tokenizer(
            [TEXT, TEXT * 9, ""], padding=True, padding_side=side, return_tensors="pt"
        )
        states = model.fofe(**batch).last_hidden_state[0, batch.attention_mask[0].bool()]
        torch.testing.assert_close(states, alone)
        texts = [TEXT, TEXT * 9, TEXT if head.extra_inputs else ""]
        batch = head.encode(tokenizer, texts, padding=True, padding_side=side)
        assert model(**batch).logits.isfinite().all()


@each_head
def test_loading_in_bfloat16_keeps_the_factors_exact(head, trained):
    exact, tokenizer = head.load(trained(head.task), dtype="float32")
    half, _ = head.load(trained(head.task), dtype="bfloat16")
    assert torch.equal(half.fofe.layers[0].alpha, exact.fofe.layers[0].alpha)
    inputs = tokenizer(TEXT, return_tensors="pt")
    with torch.no_grad():
        torch.testing.assert_close(
            half.fofe(**inputs)[0].float(), exact.fofe(**inputs)[0], atol=0.2, rtol=0
        )
        assert half(**head.encode(tokenizer, TEXT)).logits.isfinite().all()


@each_head
def test_pickled_weights_are_never_read(head, trained, tmp_path):
    directory = shutil.copytree(trained(head.task), tmp_path / "copy")
    torch.save({"weight": torch.ones(1)}, directory / "pytorch_model.bin")
    (directory / "model.safetensors").unlink()
    with pytest.raises(OSError, match="safetensors"):
        head.load(directory)


@pytest.mark.parametrize("head", BIDIRECTIONAL_HEADS, ids=lambda head: head.task)
def test_one_heads_checkpoint_initializes_another(head, trained):
    other = HEADS[2 if head.task != "classify" else 0]
    model = head.model_class.from_pretrained(trained(other.task), num_labels=5, problem_type=None)
    assert_same_weights(model.fofe, other.load(trained(other.task))[0].fofe)
    assert all(weight.abs().max() < 10 for weight in model.head.parameters())


def test_from_config_gives_the_span_head():
    model = AutoModelForTokenClassification.from_config(FOFEConfig(**SMALL_SETTINGS))
    assert type(model) is FOFEForTokenSpanClassification
    assert model(torch.tensor([[1, 0]])).logits.isfinite().all()


def test_other_architectures_keep_the_stock_pipeline():
    tokenizer = build_tokenizer(["Oslo"])
    sizes = {"hidden_size": 12, "num_hidden_layers": 1, "intermediate_size": 8}
    model = BertForTokenClassification(BertConfig(vocab_size=len(tokenizer), **sizes)).eval()
    tagger = pipeline("ner", model=model, tokenizer=tokenizer)
    assert type(tagger) is TokenClassificationPipeline
    assert tagger("Oslo") == TokenClassificationPipeline(model=model, tokenizer=tokenizer)("Oslo")


def test_without_the_package_every_head_loads_tunes_and_saves(trained, tmp_path, hub):
    jobs = []
    for head in HEADS:
        model, tokenizer = head.load(trained(head.task))
        model.push_to_hub(f"remote-{head.task}")
        tokenizer.push_to_hub(f"remote-{head.task}")
        directory = shutil.copytree(trained(head.task), tmp_path / head.task)
        jobs.append(
            {
                "auto_class": head.auto_class,
                "task": head.pipeline,
                "directory": str(directory),
                "repo_id": f"tester/remote-{head.task}",
                "options": head.options,
                "extra_inputs": head.extra_inputs,
            }
        )
    results = run_python(ROOT / "tests/scripts/remote.py", TEXT, json.dumps(jobs), cwd=tmp_path)
    for head, job, result in zip(HEADS, jobs, json.loads(results), strict=True):
        model, tokenizer = head.load(trained(head.task))
        assert result["logits"] == model(**head.encode(tokenizer, TEXT)).logits.tolist()
        # Remote code runs in torch, whose rounding differs from that of the installed CPU engine.
        expected = json.loads(
            json.dumps(head.run_pipeline(job["repo_id"]), default=float),
            parse_float=lambda text: pytest.approx(float(text), abs=0.02),
        )
        assert result["by_directory"] == result["by_id"] == expected != []
        assert not os.path.exists(job["directory"])
        assert type(head.load(f"{job['directory']}-tuned")[0]) is head.model_class


def test_a_copied_directory_loads_offline_with_an_empty_cache(trained, tmp_path):
    directories = [shutil.copytree(trained(head.task), tmp_path / head.task) for head in HEADS]
    jobs = [
        (head.pipeline, head.options, str(path))
        for head, path in zip(HEADS, directories, strict=True)
    ]
    script = f"""
import evaluate, fofe_hf.metrics, transformers
evaluate.load(fofe_hf.metrics.SPAN_F1)
for task, options, directory in {jobs}:
    print(transformers.pipeline(task, model=directory)({TEXT!r}, **options))"""
    offline = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HOME": str(tmp_path / "cache")}
    expected = [str(head.run_pipeline(trained(head.task))) for head in HEADS]
    assert run_python("-c", script, env=offline).splitlines() == expected


@each_head
def test_the_stock_trainer_pushes(head, trained, tmp_path, hub):
    model, tokenizer = head.load(trained(head.task))
    name = f"tester/trainer-{head.task}"
    trainer = head.stock_trainer(model, tokenizer, tmp_path, max_steps=1, hub_model_id=name)
    trainer.train()
    trainer.push_to_hub(license="mit")
    assert_same_weights(head.load(name)[0], model)
    assert ModelCard(hub.repos[name].files["README.md"].decode()).data.license == "mit"


@each_head
def test_the_command_pushes_a_private_model_with_its_card(
    head, trained, fofe, tmp_path, hub, capsys
):
    data = write_jsonl(tmp_path / "train.jsonl", generate_documents(head.task, 30))
    name = f"tester/command-{head.task}"
    output = tmp_path / "out"
    output.mkdir()
    (output / "notes.txt").write_text("not for sharing")
    flags = ["--push_to_hub", "--hub_model_id", name, "--license", "mit", "--max_steps", 1]
    start = ["--init", trained(head.task)]
    assert fofe("train", head.task, "--train", data, "--output", output, *start, *flags)[0] == 0

    repo = hub.repos[name]
    assert repo.private
    assert not [file for file in repo.files if re.search(r"checkpoint-|\.bin|notes", file)]
    assert not [
        file for file, content in repo.files.items() if str(tmp_path.parent).encode() in content
    ]
    with pytest.raises(OSError, match=name):
        AutoConfig.from_pretrained(name, token=False)
    model = head.load(name)[0]
    assert_same_weights(model, head.load(output)[0])
    card = ModelCard(repo.files["README.md"].decode())
    assert (card.data.license, card.data.pipeline_tag) == ("mit", head.pipeline)
    assert {head.metric, "perplexity"} & {result.metric_type for result in card.data.eval_results}
    assert all(
        f"`{word}`" in card.text for word in ["train.jsonl", *[*model.config.id2label.values()][1:]]
    )
    exec(re.search(r"```python\n(.*?)```", card.text, re.DOTALL)[1], {})
    assert re.search("score|deprel|generated_text", capsys.readouterr().out)


def test_an_invalid_token_is_reported_before_training(fofe, tmp_path):
    data = write_jsonl(tmp_path / "train.jsonl", generate_documents("ner", 30))
    flags = ["--output", tmp_path / "out", "--push_to_hub", "--hub_token", "wrong"]
    status, _, errors = fofe("train", "ner", "--train", data, *flags)
    assert (status, list((tmp_path / "out").iterdir())) == (1, [])
    assert "401" in errors
