"""The tokenizers of language models, in which a line break starts and ends every text."""

from collections.abc import Sequence

from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors, trainers
from transformers import PreTrainedTokenizerFast

from ..core.line_encoding import get_nonblank_lines
from ..core.tokenization import WordSplitter, replace_surrogates
from ..embeddings.word_tokenizer import PAD

# The spelling that corpora with a closed vocabulary use.
UNKNOWN_TOKEN = "<unk>"
DEFAULT_BPE_SIZE = 8192
DEFAULT_WORD_LEVEL_SIZE = 100_000
_BYTE_LINE_BREAK = "\u010a"


def _train_word_level(texts: Sequence[str], kind: str, size: int) -> Tokenizer:
    splitter = WordSplitter(kind)
    words = [word for word, _ in splitter.count(texts).most_common()]
    tokens = list(dict.fromkeys([PAD, UNKNOWN_TOKEN, "\n", *words]))[: max(size, 4)]
    vocabulary = {token: index for index, token in enumerate(tokens)}
    backend = Tokenizer(models.WordLevel(vocabulary, UNKNOWN_TOKEN))
    backend.normalizer = splitter.normalizer
    backend.pre_tokenizer = splitter.pre_tokenizer
    backend.decoder = decoders.WordPiece(prefix="\0", cleanup=kind == "words")
    return backend


def _train_bpe(texts: Sequence[str], size: int) -> Tokenizer:
    backend = Tokenizer(models.BPE())
    backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    backend.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=size,
        min_frequency=3,
        show_progress=False,
        special_tokens=[PAD],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
    )
    backend.train_from_iterator(map(replace_surrogates, get_nonblank_lines(texts)), trainer)
    return backend


def train_tokenizer(
    texts: Sequence[str], kind: str | None, size: int | None
) -> PreTrainedTokenizerFast:
    """Return a tokenizer of at most `size` tokens.

    Args:
        kind: None for lossless byte-level BPE; "words" or "whitespace" for the most frequent words.
    """
    if kind:
        backend = _train_word_level(texts, kind, size or DEFAULT_WORD_LEVEL_SIZE)
    else:
        backend = _train_bpe(texts, size or DEFAULT_BPE_SIZE)
    line_break = "\n" if kind else _BYTE_LINE_BREAK
    start_token = {"id": "start", "ids": [backend.token_to_id(line_break)], "tokens": [line_break]}
    backend.post_processor = processors.TemplateProcessing(
        ["start", "$A"], special_tokens=[start_token]
    )
    return PreTrainedTokenizerFast(
        tokenizer_object=backend,
        pad_token=PAD,
        unk_token=UNKNOWN_TOKEN if kind else None,
        bos_token=line_break,
        eos_token=line_break,
        padding_side="left",
        split_special_tokens=True,
        model_input_names=["input_ids", "attention_mask"],
    )
