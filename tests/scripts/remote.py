"""Uses checkpoints in a process that cannot import fofe_hf, and prints their results as JSON."""

import json
import shutil
import sys

import torch
import transformers

sys.modules["fofe_hf"] = None
TRUST = {"trust_remote_code": True}
TEXT = sys.argv[1]


def use_checkpoint(auto_class, task, directory, repo_id, options, extra_inputs):
    load_model = getattr(transformers, auto_class).from_pretrained
    model = load_model(directory, **TRUST)
    tokenizer = transformers.AutoTokenizer.from_pretrained(directory, **TRUST)
    inputs = tokenizer(TEXT, return_tensors="pt")
    backbone = transformers.AutoModel.from_pretrained(repo_id, **TRUST)
    assert torch.equal(backbone(**inputs)[0], model.fofe(**inputs)[0])
    inputs |= {name: torch.tensor([value]) for name, value in extra_inputs.items()}
    result = {
        "logits": model(**inputs).logits.tolist(),
        "by_directory": transformers.pipeline(task, model=directory, **TRUST)(TEXT, **options),
        "by_id": transformers.pipeline(task, model=repo_id, **TRUST)(TEXT, **options),
    }

    model.train()(**inputs).logits.sum().backward()
    torch.optim.SGD(model.parameters(), 1e-4).step()
    tuned_directory = f"{directory}-tuned"
    model.save_pretrained(tuned_directory)
    tokenizer.save_pretrained(tuned_directory)
    shutil.rmtree(directory)
    reloaded = load_model(tuned_directory, **TRUST)
    assert torch.equal(reloaded(**inputs).logits, model.eval()(**inputs).logits)
    assert transformers.pipeline(task, model=tuned_directory, **TRUST)(TEXT, **options)
    return result


print(json.dumps([use_checkpoint(**job) for job in json.loads(sys.argv[2])], default=float))
