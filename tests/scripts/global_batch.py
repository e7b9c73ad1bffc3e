"""Trains every head for one step on a fixed global batch, on any number of processes."""

import json
import os
import sys
from pathlib import Path

import torch
from datasets import Dataset
from heads import HEADS, PLAIN_STEP
from support import DETERMINISTIC_SETTINGS, SMALL_SETTINGS, generate_documents, get_kb_options

from fofe_hf.core.serialization import document_to_dict
from fofe_hf.tasks import Runner, predict_dataset
from fofe_hf.training import TaskData, train_tasks

output = Path(sys.argv[1])
model_directories = json.loads(sys.argv[2])
world_size = int(os.environ.get("WORLD_SIZE", 1))
results = {}
for head in HEADS:
    model_directory = model_directories[head.task]
    model, tokenizer = head.load(model_directory, **DETERMINISTIC_SETTINGS)
    batch_sizes = {"per_device_train_batch_size": 8 // world_size, "per_device_eval_batch_size": 2}
    trainer = head.stock_trainer(model, tokenizer, output, **batch_sizes, **PLAIN_STEP)
    trainer.train()
    documents = generate_documents(head.task, 7, seed=4)
    # With some wrong gold labels, a dropped or duplicated document changes the scores.
    documents[6].label = documents[6].label and "none"
    documents[0].mentions = documents[0].mentions if documents[0].relations else []
    metrics = trainer.evaluate(head.inputs(documents, tokenizer, model)[0])
    rows = [document_to_dict(document) | {"label": None} for document in documents]
    results[head.task] = {
        "world_size": trainer.args.world_size,
        "trainer_scores": [metrics.get(f"eval_{name}") for name in ("recall", head.metric)],
        "scores": Runner(model_directory).evaluate(documents)[0],
        "predictions": predict_dataset(model_directory, Dataset.from_list(rows)).to_list(),
    }
    if trainer.is_world_process_zero():
        torch.save(model.state_dict(), output / f"{head.task}.pt")

tasks = [TaskData(head.task, generate_documents(head.task, 200)) for head in HEADS]
options = PLAIN_STEP | {"max_steps": 3, "learning_rate": 0.1, "use_cpu": True}
options |= {
    "per_device_train_batch_size": 2 // world_size,
    "settings": SMALL_SETTINGS | DETERMINISTIC_SETTINGS,
}
train_tasks(tasks, output=output / "multitask", **options, **get_kb_options("link"))
if trainer.is_world_process_zero():
    (output / "results.json").write_text(json.dumps(results))
