"""The stock Trainer and `fofe train`, for every head."""

import math
import shutil
from dataclasses import replace

import pytest
import torch
from heads import BIDIRECTIONAL_HEADS, HEADS, PLAIN_STEP
from support import (
    DETERMINISTIC_SETTINGS,
    SMALL_SETTINGS,
    assert_same_weights,
    generate_documents,
    get_kb_options,
)
from transformers import EarlyStoppingCallback

from fofe_hf import FOFEForMultiTask
from fofe_hf.tasks import Runner
from fofe_hf.training import TaskData, train, train_tasks

each_head = pytest.mark.parametrize("head", HEADS, ids=lambda head: head.task)


def build_all_tasks(count=120):
    data = [
        (head.task, generate_documents(head.task, count), generate_documents(head.task, 20, 1))
        for head in HEADS
    ]
    return [TaskData(*task) for task in data]


@each_head
def test_accumulation_gives_the_gradients_of_one_batch(head, trained, tmp_path):
    models = []
    for size, steps in [(8, 1), (2, 4)]:
        model, tokenizer = head.load(trained(head.task), **DETERMINISTIC_SETTINGS)
        batches = {"per_device_train_batch_size": size, "gradient_accumulation_steps": steps}
        head.stock_trainer(model, tokenizer, tmp_path, **batches, **PLAIN_STEP).train()
        models.append(model)
    assert_same_weights(*models, atol=1e-6, rtol=1e-5)
    with pytest.raises(AssertionError):
        assert_same_weights(models[0], head.load(trained(head.task))[0], atol=1e-6, rtol=1e-5)


@each_head
def test_the_stock_trainer_resumes_exactly(head, trained, tmp_path):
    models = []
    for checkpoint in (None, str(tmp_path / "checkpoint-7")):
        model, tokenizer = head.load(trained(head.task))
        options = {"max_steps": 20, "save_steps": 7, "per_device_train_batch_size": 2}
        head.stock_trainer(model, tokenizer, tmp_path, **options).train(checkpoint)
        models.append(model)
    assert_same_weights(*models)


@each_head
def test_the_stock_trainer_evaluates_and_stops_early_in_bfloat16(head, trained, tmp_path):
    model, tokenizer = head.load(trained(head.task))
    options = {"eval_strategy": "steps", "eval_steps": 1, "save_steps": 1, "max_steps": 30}
    options |= {"bf16": True, "load_best_model_at_end": True, "metric_for_best_model": head.metric}
    callbacks = [EarlyStoppingCallback(1)]
    trainer = head.stock_trainer(model, tokenizer, tmp_path, 11, callbacks, **options)
    assert trainer.train().global_step < 30
    metrics = trainer.evaluate()
    assert metrics[f"eval_{head.metric}"] > head.min_score
    assert math.isfinite(metrics["eval_loss"])


@pytest.mark.parametrize("head", HEADS[:4], ids=lambda head: head.task)
def test_init_keeps_old_labels_and_words_and_adds_new_ones(head, trained, tmp_path):
    def relabel_document(document):
        return replace(
            document,
            text=document.text.replace("Oslo", "Ωქlo"),
            mentions=[mention._replace(label="A") for mention in document.mentions[:1]],
            tags=document.tags and ["A"] * len(document.tags),
            label=document.label and "A",
        )

    data = list(map(relabel_document, generate_documents(head.task, 60)))
    old, old_tokenizer = head.load(trained(head.task))
    options = {"init": trained(head.task), "max_steps": 1, "learning_rate": 0.0}
    result = train(head.task, data, data, output=tmp_path, **options)
    new, tokenizer = head.load(tmp_path)
    count = old.config.num_labels
    assert new.config.id2label == old.config.id2label | {count: "A"}
    assert old_tokenizer.get_vocab().items() < tokenizer.get_vocab().items()
    assert tokenizer.tokenize("Ωქlo") == ["Ωქlo"]
    assert new.config.num_learned_words > old.config.num_learned_words
    inputs = tokenizer("Ada Lovelace left Bergen", return_tensors="pt")
    torch.testing.assert_close(new(**inputs).logits[..., :count], old(**inputs).logits)
    assert "`A`" in result.build_card(".", "name").text


@each_head
def test_init_from_another_head(head, trained, tmp_path):
    other = BIDIRECTIONAL_HEADS[HEADS.index(head) - 1]
    options = {"init": trained(other.task), "max_steps": 1, "learning_rate": 0.0}
    options |= get_kb_options(head.task)
    model = train(head.task, generate_documents(head.task, 60), output=tmp_path, **options).model
    assert_same_weights(model.fofe.layers, other.load(trained(other.task))[0].fofe.layers)
    assert model.config.id2label == head.load(trained(head.task))[0].config.id2label


def test_tasks_train_together_and_each_exports(tmp_path):
    options = {"settings": SMALL_SETTINGS, "max_steps": 150, "eval_steps": 0.5, "main_task": "tag"}
    options |= {"learning_rate": 0.01, **get_kb_options("link")}
    result = train_tasks(
        build_all_tasks(400), output=tmp_path, per_device_train_batch_size=6, **options
    )
    checkpoint = tmp_path / "checkpoint-150"
    state = (checkpoint / "trainer_state.json").read_text()
    full = FOFEForMultiTask.from_pretrained(checkpoint)
    for head in HEADS:
        metric = "perplexity" if head.task == "lm" else head.metric
        assert f'"{head.task}_loss"' in state
        assert f'"eval_{head.task}_{metric}"' in state
        directory = tmp_path if head.task == "tag" else tmp_path / "tasks" / head.task
        model, _ = head.load(directory)
        assert type(model) is type(full.export_task(head.task)) is head.model_class
        assert_same_weights(model.fofe, result.model.fofe)
        score = Runner(directory).evaluate(generate_documents(head.task, 30, 2))[0][metric]
        assert score < 4 if head.task == "lm" else score > head.min_score
        assert head.run_pipeline(directory)


def test_a_mixed_run_resumes_exactly(tmp_path):
    options = {"settings": SMALL_SETTINGS, "max_steps": 20, "save_steps": 7, "save_total_limit": 9}
    options |= {"eval_strategy": "no", "output": tmp_path, **get_kb_options("link")}
    full = train_tasks(build_all_tasks(), **options)
    for step in (14, 20):
        shutil.rmtree(tmp_path / f"checkpoint-{step}")
    resumed = train_tasks(build_all_tasks(), resume=True, **options)
    assert_same_weights(full.model, resumed.model)
    for name, other in full.tasks.items():
        assert_same_weights(other.model, resumed.tasks[name].model)


@each_head
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_a_gpu_gives_the_results_of_a_cpu(head, trained, tmp_path):
    model, tokenizer = head.load(trained(head.task))
    inputs = head.encode(tokenizer, ["Ada Lovelace left Zanzibar. " * 20, "a b c"], padding=True)
    with torch.no_grad():
        expected = model(**inputs).logits
        logits = model.cuda()(**{name: value.cuda() for name, value in inputs.items()}).logits
    torch.testing.assert_close(logits.cpu(), expected, atol=1e-3, rtol=1e-3)
    trainer = head.stock_trainer(model, tokenizer, tmp_path, use_cpu=False, max_steps=2)
    assert math.isfinite(trainer.train().training_loss)
