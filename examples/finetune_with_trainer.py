"""Fine-tune a span model with the stock Trainer.

python examples/finetune_with_trainer.py MODEL DATA OUTPUT
"""

import sys

from transformers import (
    AutoModelForTokenClassification,
    AutoTokenizer,
    EarlyStoppingCallback,
    Trainer,
    TrainingArguments,
)

from fofe_hf.data import SpanCollator, read_dataset
from fofe_hf.metrics import SpanMetrics

checkpoint, data, output = sys.argv[1:]
model = AutoModelForTokenClassification.from_pretrained(checkpoint)
tokenizer = AutoTokenizer.from_pretrained(checkpoint)
splits = read_dataset(data).train_test_split(0.1, seed=0)
collator = SpanCollator(tokenizer, model.config)

trainer = Trainer(
    model,
    TrainingArguments(
        output,
        remove_unused_columns=False,  # The collator reads the text and the entities.
        learning_rate=1e-3,
        num_train_epochs=3,
        eval_strategy="epoch",
        save_strategy="epoch",
        load_best_model_at_end=True,
        metric_for_best_model="f1",
    ),
    data_collator=collator,
    train_dataset=splits["train"],
    eval_dataset=splits["test"],
    processing_class=tokenizer,
    compute_metrics=SpanMetrics(model.config),
    # As a callback, the collator resamples the negative spans in each epoch.
    callbacks=[collator, EarlyStoppingCallback(2)],
)
trainer.train()
trainer.save_model()
trainer.create_model_card()
