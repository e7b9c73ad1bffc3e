"""Train a model, push it to a private Hub repo with its card, and load it by id.

python examples/share.py DATA OUTPUT USER/NAME    (after `hf auth login`)
"""

import sys

from transformers import pipeline

from fofe_hf.training import train

data, output, repo_id = sys.argv[1:]
trained = train("ner", data, output=output, license="apache-2.0", num_train_epochs=10)
repo_id = trained.push_to_hub(repo_id, private=True)
print(pipeline("token-classification", model=repo_id)("Ada Lovelace was born in London."))
