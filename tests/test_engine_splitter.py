"""The engine's splitter gives the tokens and offsets of `tokenizers`."""

import json
import unicodedata
from random import Random

import numpy as np
import pytest
from tokenizers import Tokenizer, models, pre_tokenizers

from fofe_hf.core.tokenization import replace_surrogates
from fofe_hf.embeddings.word_tokenizer import build_tokenizer
from fofe_hf.runtime.engine.compiler import get_compiler
from fofe_hf.runtime.engine.splitter import Splitter

WORDS = ["the", "Oslo", "José", "北", "京", "1984", "a1", "..", "naïve", "ก\u0e31", "한"]
FRAGMENTS = [
    *WORDS,
    *"abZ9.,'#[]é İßǆ鲁迅のカーক\U00010400\U00020000\U0001f600²\u212b\uf900\x00",
    *" " * 6,
    *"\n\n\n\r\t\x0b\x1c\x85\xa0\u2028\u3000",  # Whitespace, on which libraries disagree.
    *"\xad\u200b\u200d\ufeff",  # Format characters.
    *"\u0301\u0316\u0323\u093e\u0e31\u3099\ufe0f\u20e3",  # Marks.
    *"\u1112\u1161\u11ab",  # Hangul jamo.
    "\ud83d",
    "\ude00",
    "##a",
    "[PAD]",
    "[UNK]",
]


def build_definition(kind="words"):
    return build_tokenizer(WORDS, ["\u0301\u0e31鲁"], kind).backend_tokenizer.to_str()


def assert_same_tokens(definition, texts):
    """Compare with `tokenizers`, and return the splitter."""
    tokenizer = Tokenizer.from_str(definition)
    tokenizer.encode_special_tokens = True
    splitter = Splitter(definition, get_compiler(True))
    split = splitter(texts)
    tokens = np.stack([split.ids, split.starts, split.ends], 1)
    for text, row in zip(texts, np.split(tokens, split.token_offsets[1:-1]), strict=True):
        encoding = tokenizer.encode(replace_surrogates(text), add_special_tokens=False)
        expected = [[i, *span] for i, span in zip(encoding.ids, encoding.offsets, strict=True)]
        assert row.tolist() == expected, ascii(text)
    return splitter


@pytest.mark.parametrize("kind", ["words", "whitespace"])
def test_random_texts(kind):
    random = Random(0)
    texts = ["".join(random.choices(FRAGMENTS, k=random.randrange(12))) for _ in range(6000)]
    assert_same_tokens(build_definition(kind), texts)

    # A digit at the end keeps a text from composing with the next one.
    normalized = [f"0 {unicodedata.normalize('NFC', text)}" for text in texts]
    splitter = assert_same_tokens(build_definition(kind), normalized)
    assert "aligner" not in vars(splitter), "normalized texts must run in the kernel"


def test_random_code_points():
    random = Random(1)
    code_points = [*random.sample(range(0x20000), 12_000), *random.sample(range(0x110000), 2000)]
    texts = [f"{c} a{c}b .{c} 北{c}{c}\u0301\n{c}\n" for c in map(chr, code_points)]
    assert_same_tokens(build_definition(), texts)


def test_line_breaks():
    assert_same_tokens(build_definition(), ["a\n", "\nb", "a\n \t\r\nb\n\n\n", "\n\x0b\n", "\n "])


def test_another_tokenizer_is_used_as_it_is():
    vocabulary = {"[UNK]": 0, "Os": 1, "##lo": 2, ",": 3}
    tokenizer = Tokenizer(models.WordPiece(vocabulary, unk_token="[UNK]"))
    tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    splitter = assert_same_tokens(tokenizer.to_str(), ["Oslo, x", "", "\ud800"])
    assert splitter(["Oslo, x"]).ids.tolist() == [1, 2, 3, 0]


def test_a_modified_word_tokenizer_is_used_as_it_is():
    tokenizer = Tokenizer.from_str(build_definition())
    tokenizer.add_tokens(["New York"])
    assert_same_tokens(tokenizer.to_str(), ["in New York"])
    lowercasing = json.loads(build_definition()) | {"normalizer": {"type": "Lowercase"}}
    assert_same_tokens(json.dumps(lowercasing), ["THE Oslo"])
