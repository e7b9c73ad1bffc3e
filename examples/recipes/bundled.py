"""Trains the bundled English model, and writes it small enough to ship.

python examples/recipes/bundled.py DATA TEXT VECTORS MORE_TEXT CACHE RUN OUTPUT
"""

import sys
from pathlib import Path
from random import Random

import torch
from layouts import lists, scoreboards, varied
from safetensors.torch import save_file

from fofe_hf import FOFEForTokenSpanClassification
from fofe_hf.data import read_documents
from fofe_hf.embeddings import WordVectors, read_vectors
from fofe_hf.embeddings.sources import merge_vectors
from fofe_hf.embeddings.vectors import build_lexicon_tables, get_table_sizes
from fofe_hf.embeddings.word_tokenizer import build_tokenizer, get_token_spellings
from fofe_hf.labelling import Teacher
from fofe_hf.training import TaskData, train, train_tasks

# Beyond the common words, only those with capitals get a vector.
COMMON_WORDS, VECTOR_WORDS, VECTOR_WIDTH = 45_000, 118_000, 112
TOKENIZER_WORDS, DEV_DOCUMENTS = 45_000, 400

data, text, source, more, cache, run, output = map(Path, sys.argv[1:])

full = read_vectors(source)
rows = [i for i, word in enumerate(full.words) if i < COMMON_WORDS or word != word.lower()]
rows = rows[:VECTOR_WORDS]
vectors = merge_vectors(
    [WordVectors([full.words[i] for i in rows], full.values[rows])], VECTOR_WIDTH
)

teacher = Teacher("dslim/bert-base-NER", cache)
labelled = teacher(read_documents(text, annotation=None))
btc = [data / f"ner/btc/{section}.conll.gz" for section in "abegh"]
tasks = [
    TaskData("ner", labelled[DEV_DOCUMENTS:], labelled[:DEV_DOCUMENTS]),
    # Tweets follow other conventions, so they train heads of their own, which are not shipped.
    TaskData("ner", btc, name="btc", weight=0.25),
    TaskData("ner", data / "ner/wnut17/wnut17train.conll.gz", name="wnut", weight=0.1),
]
first, second = run / "first", run / "second"
if not (first / "README.md").exists():
    train_tasks(
        tasks,
        output=first,
        vectors=vectors,
        settings={"learned_word_size": 32, "dropout": 0.12, "max_span_width": 12},
        num_train_epochs=8,
        per_device_train_batch_size=6,
        eval_steps=0.2,
        resume=True,
    )

random, paragraphs = Random(0), labelled[DEV_DOCUMENTS:]
further = teacher(read_documents(more, annotation=None))
mixed = [varied(document, random) for document in [*paragraphs, *further]]
mixed += lists(paragraphs, 1000, random) + teacher(scoreboards(paragraphs, 900, random))
random.shuffle(mixed)
result = train(
    "ner",
    mixed,
    labelled[:DEV_DOCUMENTS],
    output=second,
    init=first,
    settings={"dropout": 0.15, "max_span_width": 12},
    num_train_epochs=3,
    per_device_train_batch_size=6,
    eval_steps=0.5,
    resume=True,
)

# A word without a token is spelled, with the same result; parameters load back as float32.
spellings = get_token_spellings(result.tokenizer)[0]
tokenizer = build_tokenizer(spellings[2 : 2 + TOKENIZER_WORDS], spellings)
lexicon = build_lexicon_tables(tokenizer)
config = result.model.config.copy_with(**get_table_sizes(result.model.fofe.state_dict() | lexicon))
config.architectures, config.dtype = [FOFEForTokenSpanClassification.__name__], torch.float32
weights = result.model.state_dict() | {f"fofe.{name}": table for name, table in lexicon.items()}
weights |= {name: p.detach().half() for name, p in result.model.named_parameters() if p.ndim > 1}
output.mkdir(parents=True, exist_ok=True)
config.to_json_file(output / "config.json")
tokenizer.save_pretrained(output)
tokenizer.backend_tokenizer.save(str(output / "tokenizer.json"), pretty=False)
save_file({name: t.contiguous() for name, t in weights.items()}, output / "model.safetensors")
print(f"{sum(file.stat().st_size for file in output.iterdir()) / 1e6:.1f} MB")
