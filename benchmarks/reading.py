"""Times reading and tokenizing, on one core.

python benchmarks/reading.py MODEL FILE...
"""

import os
import sys
import time

from transformers import AutoTokenizer

from fofe_hf.data import read_documents

os.environ["TOKENIZERS_PARALLELISM"] = "false"
model, *paths = sys.argv[1:]
tokenizer = AutoTokenizer.from_pretrained(model).backend_tokenizer
for path in paths:
    start = time.perf_counter()
    documents = read_documents(path)
    tokenizer.encode_batch([document.text for document in documents])
    seconds = time.perf_counter() - start
    word_count = sum(len(document.words or document.text.split()) for document in documents)
    print(f"{word_count / seconds:10,.0f} words/s  {os.path.basename(path)}")
