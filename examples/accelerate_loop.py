"""Fine-tune a span model in a plain Accelerate loop, on one process or many.

accelerate launch examples/accelerate_loop.py MODEL DATA OUTPUT
"""

import sys

import torch
from accelerate import Accelerator
from torch.utils.data import DataLoader
from transformers import AutoModelForTokenClassification, AutoTokenizer

from fofe_hf.data import SpanCollator, read_dataset
from fofe_hf.training import MuonAdamW

checkpoint, data, output = sys.argv[1:]
accelerator = Accelerator(cpu=not torch.accelerator.is_available())
model = AutoModelForTokenClassification.from_pretrained(checkpoint).train()
tokenizer = AutoTokenizer.from_pretrained(checkpoint)
collator = SpanCollator(tokenizer, model.config)
loader = DataLoader(read_dataset(data), batch_size=16, shuffle=True, collate_fn=collator)
model, optimizer, loader = accelerator.prepare(model, MuonAdamW(model, lr=1e-3), loader)

for epoch in range(3):
    collator.epoch = epoch
    for batch in loader:
        loss = model(**batch).loss
        accelerator.backward(loss)
        optimizer.step()
        optimizer.zero_grad()
    accelerator.print(f"epoch {epoch}: loss {loss.item():.4f}")

if accelerator.is_main_process:
    accelerator.unwrap_model(model).save_pretrained(output)
    tokenizer.save_pretrained(output)
accelerator.end_training()
