"""Train NER and text classification on a shared encoder, then load each as a single-task model.

python examples/multitask.py DATA OUTPUT
"""

import sys

from transformers import pipeline

from fofe_hf.data import read_dataset
from fofe_hf.training import TaskData, train_tasks

data, output = sys.argv[1:]
entities = read_dataset(data)
classes = entities.map(lambda row: {"label": "names" if row["entities"] else "no names"})

tasks = [
    TaskData("ner", entities, name="entities"),  # The first task is the main one.
    TaskData("classify", classes, name="classes", weight=0.5),
]
train_tasks(tasks, output=output, num_train_epochs=10)

text = "Ada Lovelace was born in London."
print(pipeline("token-classification", model=output)(text))
print(pipeline("text-classification", model=f"{output}/tasks/classes")(text))
