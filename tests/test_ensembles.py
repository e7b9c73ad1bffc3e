"""Combining and training ensembles."""

import json
from collections import Counter
from dataclasses import replace

import pytest
import torch
from heads import HEADS
from support import (
    ROOT,
    SMALL_SETTINGS,
    assert_same_weights,
    create_untrained_model,
    generate_documents,
    run_python,
    write_jsonl,
)
from transformers import AutoModel, pipeline

from fofe_hf import FOFEForTokenSpanClassification
from fofe_hf.data import InputError, Mention
from fofe_hf.embeddings import WordVectors
from fofe_hf.tasks import TASKS
from fofe_hf.training import combine_models, train, train_ensemble

TEXTS = ["Ada Lovelace left Zanzibar , Oslo .", "", "Blue River Bank hired José today"]
SHORT_RUN = {"settings": SMALL_SETTINGS, "max_steps": 30, "learning_rate": 0.01, "eval_steps": 0.9}


@pytest.fixture(scope="module")
def members(tmp_path_factory):
    """Return the directories of three random span models, which propose different spans."""
    directories = []
    for layer_count in (1, 2, 3):
        model, tokenizer = create_untrained_model(
            FOFEForTokenSpanClassification, num_hidden_layers=layer_count
        )
        model.head.proposer.bias.data += 0.1
        model.head.classifier[-1].weight.data *= 100
        model.head.classifier[-1].bias.data *= 0
        directory = tmp_path_factory.mktemp("member")
        model.save_pretrained(directory)
        tokenizer.save_pretrained(directory)
        directories.append(directory)
    return directories


def compute_probabilities(directory):
    model, tokenizer = HEADS[0].load(directory)
    output = model(**tokenizer(TEXTS, padding=True, return_tensors="pt"))
    return {
        (row, start, end): logits.softmax(0)[1:]
        for row in range(len(TEXTS))
        for (start, end), logits in zip(output.spans[row].tolist(), output.logits[row], strict=True)
        if start >= 0
    }


def predict_mention_scores(directory):
    results = pipeline("ner", model=directory, dtype="float32")(TEXTS)
    return {
        (row, entity["start"], entity["end"], entity["entity_group"]): entity["score"]
        for row, entities in enumerate(results)
        for entity in entities
    }


def test_averaging_gives_the_mean_of_the_members(members, tmp_path):
    combine_models(members, output=tmp_path)
    outputs = list(map(compute_probabilities, members))
    assert outputs[0].keys() != outputs[1].keys()
    expected = {
        span: sum(output.get(span, 0) for output in outputs) / 3 for span in set().union(*outputs)
    }
    torch.testing.assert_close(compute_probabilities(tmp_path), expected, atol=1e-4, rtol=0)


@pytest.mark.parametrize("size", [2, 3])
def test_voting_gives_the_share_of_the_members(size, members, tmp_path):
    voters = [*members[: size - 1], members[0]]
    combine_models(voters, output=tmp_path, combination="vote")
    votes = Counter(span for voter in voters for span in predict_mention_scores(voter))
    expected = {span: count / size for span, count in votes.items() if 2 * count >= size}
    assert expected
    assert predict_mention_scores(tmp_path) == pytest.approx(expected, abs=1e-4)


def test_linkers_are_refused(trained, fofe, tmp_path):
    status, _, errors = fofe("ensemble", "--models", *[trained("link")] * 2, "--output", tmp_path)
    assert status == 1
    assert "a linker" in errors


@pytest.mark.parametrize(
    "head",
    [head for head in HEADS if TASKS[head.task].supports_ensembles],
    ids=lambda head: head.task,
)
def test_an_ensemble_is_used_like_one_model(head, trained, fofe, tmp_path):
    data = write_jsonl(tmp_path / "data.jsonl", generate_documents(head.task, 100))
    output = tmp_path / "ensemble"
    flags = ["--task", head.task, "--train", data, "--init", trained(head.task), "--max_steps", 2]
    assert fofe("ensemble", "--seeds", 2, *flags, "--output", output)[0] == 0
    assert json.loads(fofe("evaluate", "--model", output, "--data", data, "--json")[1])["f1"] > 0.9
    model, tokenizer = head.load(output)
    assert type(model) is head.model_class
    assert_same_weights(model.members[0].head, head.load(output / "members/2")[0].head)
    backbone, loading_info = AutoModel.from_pretrained(output, output_loading_info=True)
    assert not any(loading_info.values())
    assert_same_weights(backbone, model.fofe)

    initial_weight = model.members[0].fofe.norm.weight.clone()
    head.stock_trainer(model, tokenizer, tmp_path, max_steps=2).train()
    assert not torch.equal(model.members[0].fofe.norm.weight, initial_weight)
    result = train(head.task, data, output=tmp_path / "single", init=output, max_steps=1)
    assert not result.model.members


def test_an_ensemble_runs_as_remote_code(members, tmp_path, hub):
    result = combine_models([*members, *members[:1] * 3], output=tmp_path / "model")
    repo_id = result.push_to_hub("ensemble")
    job = {"auto_class": "AutoModelForTokenClassification", "task": "ner", "repo_id": repo_id}
    jobs = [job | {"directory": str(tmp_path / "model"), "options": {}, "extra_inputs": {}}]
    script = ROOT / "tests/scripts/remote.py"
    [remote_result] = json.loads(run_python(script, TEXTS[0], json.dumps(jobs), cwd=tmp_path))
    assert remote_result["by_id"] == pipeline("ner", model=repo_id)(TEXTS[0]) != []


def test_folds_share_vectors_keep_rare_labels_and_resume(tmp_path):
    documents = generate_documents("ner", 90)
    documents[7] = replace(documents[7], text="Ωმ left", mentions=[Mention(0, 2, "RARE")])
    vectors = WordVectors(["Oslo", "left"], torch.eye(2))
    options = {"output": tmp_path, "size": 3, "folds": True, "vectors": vectors, **SHORT_RUN}
    model = train_ensemble("ner", documents, **options).model
    assert "RARE" in model.config.label2id
    assert sum(name.endswith("vectors.values") for name in model.state_dict()) == 1
    assert "3 folds" in (tmp_path / "README.md").read_text()
    with pytest.raises(InputError, match="--resume"):
        train_ensemble("ner", documents, **options)

    (tmp_path / "members/3").rename(tmp_path / "removed")
    first_weights = tmp_path / "members/1/model.safetensors"
    modification_time = first_weights.stat().st_mtime_ns
    assert_same_weights(train_ensemble("ner", documents, resume=True, **options).model, model)
    assert first_weights.stat().st_mtime_ns == modification_time


def test_models_of_different_tasks_are_refused(trained, tmp_path):
    with pytest.raises(InputError, match="architectures"):
        combine_models([trained("ner"), trained("tag")], output=tmp_path)
