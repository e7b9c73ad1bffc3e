import numpy as np
import pytest
import torch
from scipy import sparse
from support import SMALL_SETTINGS, generate_documents
from transformers import AutoModel, AutoTokenizer, BertConfig, BertModel

from fofe_hf import fofe_encode
from fofe_hf.core.atomic_write import lock_output
from fofe_hf.data import InputError
from fofe_hf.embeddings import WordSpace, WordVectors, cooccurrence, hub_words
from fofe_hf.embeddings.factorization import compute_positive_pmi, compute_truncated_svd
from fofe_hf.embeddings.sources import load_vectors, read_vectors
from fofe_hf.embeddings.stems import smooth_by_stems
from fofe_hf.embeddings.word_tokenizer import build_tokenizer
from fofe_hf.layers.lexicon import hash_strings
from fofe_hf.training import train


def test_streamed_context_codes_match_fofe_encode(monkeypatch):
    monkeypatch.setattr(cooccurrence, "BATCH_CHARACTERS", 30)
    monkeypatch.setattr(cooccurrence, "MIN_CONTEXT_WEIGHT", 1e-4)
    rows = np.random.default_rng(0).integers(6, size=(20, 7))
    expected = torch.zeros(6, 2, 6, dtype=torch.double)
    for row in rows.tolist():
        left = fofe_encode(row, 0.6, vocab_size=6)
        right = fofe_encode(row, 0.6, vocab_size=6, reverse=True)
        expected[:, 0].index_add_(0, torch.tensor(row[1:]), left[:-1])
        expected[:, 1].index_add_(0, torch.tensor(row[:-1]), right[1:])
    lines = [" ".join("abcdef"[index] for index in row) for row in rows]
    codes = cooccurrence.sum_context_codes(lines, list("abcde"), 0.6, 3)
    np.testing.assert_allclose(codes.toarray(), expected[:5, :, :3].flatten(1), rtol=1e-5)


def test_pruning_limits_the_pair_count_and_keeps_frequent_pairs(monkeypatch):
    monkeypatch.setattr(cooccurrence, "BATCH_CHARACTERS", 2000)
    monkeypatch.setattr(cooccurrence, "MAX_PAIRS_PER_WORD", 1)
    words = [f"w{index}" for index in range(1000)]
    lines = [" ".join(row) + " w0 w1" for row in np.random.default_rng(0).choice(words, (3000, 10))]
    codes = cooccurrence.sum_context_codes(lines, words, 0.5, 1000)
    assert codes.nnz <= 2 * 50_000
    assert codes[1, 0] >= 3000


def test_sparse_pmi_and_svd_match_the_dense_computation():
    counts = np.random.default_rng(0).poisson(1, (40, 30)).astype(np.float32)
    contexts = counts.sum(0) ** 0.75 / (counts.sum(0) ** 0.75).sum()
    pmi = np.log(np.maximum(counts / counts.sum(1, keepdims=True) / contexts, 1))
    left, values, _ = np.linalg.svd(pmi)
    actual = compute_truncated_svd(
        compute_positive_pmi(sparse.csr_array(counts)), 5, seed=0
    ).numpy()
    np.testing.assert_allclose(
        actual @ actual.T, left[:, :5] * values[:5] @ left[:, :5].T, atol=1e-3
    )


def test_embed_output_can_be_loaded_exported_and_used_in_training(fofe, tmp_path):
    corpus = tmp_path / "corpus.txt"
    directory = tmp_path / "vectors"
    text_path = tmp_path / "vectors.txt"
    corpus.write_text("\n".join(document.text for document in generate_documents("ner", 2000)))
    command = ["embed", corpus, "--output", directory, "--word2vec", text_path, "--dimensions", 16]
    assert fofe(*command)[0] == 0
    assert "--overwrite" in fofe(*command)[2]

    inputs = AutoTokenizer.from_pretrained(directory)("Oslo Bergen hired", return_tensors="pt")
    oslo, bergen, hired = AutoModel.from_pretrained(directory)(**inputs).last_hidden_state[0]
    assert torch.cosine_similarity(oslo, bergen, 0) > 0.9 > torch.cosine_similarity(oslo, hired, 0)
    exported = WordVectors.from_text(text_path, 1000)
    torch.testing.assert_close(
        exported.values[exported.words.index("Oslo")], oslo, atol=0.02, rtol=0
    )

    options = {"vectors": [directory, text_path], "settings": SMALL_SETTINGS, "max_steps": 2}
    model = train("ner", generate_documents("ner", 20), output=tmp_path / "model", **options).model
    known, unknown = model.fofe.embedding.vectors(hash_strings(["Oslo", "Zanzibar"]))
    assert known.any()
    assert not unknown.any()


@pytest.mark.parametrize(
    "content", ["2 2\nOslo 1 2 \nin 3 -4e0 \n", "\ufeffOslo 1 2\r\n. . 0 0\r\nin\t3\t-4"]
)
def test_from_text_reads_word2vec_and_glove_files(tmp_path, content):
    (tmp_path / "v.txt").write_bytes(content.encode())
    vectors = WordVectors.from_text(tmp_path / "v.txt", 10)
    assert (vectors.words, vectors.values.tolist()) == (["Oslo", "in"], [[1, 2], [3, -4]])
    assert WordVectors.from_text(tmp_path / "v.txt", 0, {"in"}).words == ["in"]


@pytest.mark.parametrize("line", ["in 3", "in 3 x", "in 3 nan", "in 3 4 5"])
def test_from_text_reports_the_invalid_line(tmp_path, line):
    (tmp_path / "v.txt").write_text(f"Oslo 1 2\n{line}\n")
    with pytest.raises(InputError, match=r"v.txt:2: expected a word and 2 numbers"):
        WordVectors.from_text(tmp_path / "v.txt", 10)


def test_save_word2vec_keeps_the_mode_and_refuses_a_locked_output(tmp_path):
    path = tmp_path / "vectors.txt"
    path.write_text("old")
    path.chmod(0o600)
    vectors = WordVectors(["Oslo"], torch.tensor([[1.0, 2.0]]))
    with lock_output(path), pytest.raises(InputError, match="another command is writing"):
        vectors.save_word2vec(path)
    assert path.read_text() == "old"
    vectors.save_word2vec(path)
    assert path.read_text() == "1 2\nOslo 1 2\n"
    assert path.stat().st_mode & 0o777 == 0o600


def test_bundled_names_are_vector_sources_unless_a_local_path_has_the_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    bundled = load_vectors(["en"], [], width=4)
    assert "Oslo" in bundled.words
    assert bundled.values.shape[1] == 4
    WordVectors(["Bergen"], torch.ones(1, 2)).save_pretrained("en")
    assert read_vectors("en").words == ["Bergen"]


def test_encoded_words_do_not_depend_on_padding(tmp_path, monkeypatch):
    tokenizer = build_tokenizer(["Oslo"])
    sizes = {"hidden_size": 12, "num_hidden_layers": 1, "intermediate_size": 8}
    BertModel(BertConfig(vocab_size=len(tokenizer), **sizes)).save_pretrained(tmp_path)
    tokenizer.save_pretrained(tmp_path)
    monkeypatch.setattr(hub_words, "has_fast_bfloat16", lambda use_cpu: False)
    words = ["Bergen", "Oslo", "北", "in"]
    batched = hub_words.encode_words(str(tmp_path), words, torch.device("cpu"))
    monkeypatch.setattr(hub_words, "MAX_BATCH_TOKENS", 1)
    unbatched = hub_words.encode_words(str(tmp_path), words, torch.device("cpu"))
    assert batched.words == ["Bergen", "Oslo", "in"]
    torch.testing.assert_close(batched.values, unbatched.values)


def test_hub_encoder_vectors_cover_its_vocabulary_and_the_training_words(hub):
    tokenizer = build_tokenizer(["Oslo"])
    sizes = {"hidden_size": 12, "num_hidden_layers": 1, "intermediate_size": 8}
    BertModel(BertConfig(vocab_size=len(tokenizer), **sizes)).push_to_hub("encoder")
    tokenizer.push_to_hub("encoder")
    vectors = load_vectors(["tester/encoder"], ["Bergen"])
    assert {"Oslo", "Bergen"} < set(vectors.words)
    assert vectors.values.shape == (len(vectors.words), 24)
    assert vectors.values.isfinite().all()


def test_stem_smoothing_makes_words_with_a_common_prefix_similar():
    words = ["walk", "walked", "walking", "sing", "Walker"]
    vectors = torch.eye(5)
    before = WordSpace(WordVectors(words, vectors))
    after = WordSpace(WordVectors(words, smooth_by_stems(words, vectors, 3)))
    assert before.neighbours("walking")[0][1] == 0
    similar_words = {word for word, cosine in after.neighbours("walking") if cosine > 0}
    assert similar_words == {"walk", "walked"}


@pytest.mark.parametrize(
    "ratings",
    [
        "a b 9\na c 5\nA d 1.5\na unknown 3\n",
        '\ufeffWord 1,Word 2,Human (mean)\r\n"a",b,9\r\n\r\na, c, 5\r\nA,d,1.5\r\na,ice cream,3',
        "# Ratings\na;b;9\na;c;5,0\nA;d;1,5\na;unknown;3\n;;\n",
    ],
)
def test_embed_prints_spearman_and_neighbours(ratings, fofe, tmp_path):
    (tmp_path / "vectors.txt").write_text("a 1 0\nb 1 0.1\nc 0 1\nd 1 1\n")
    (tmp_path / "ratings").write_text(ratings, "utf-8", newline="")
    flags = ["--evaluate", tmp_path / "ratings", "--neighbours", "a", "z"]
    assert fofe("embed", "--vectors", tmp_path / "vectors.txt", *flags)[1].splitlines()[1:] == [
        "ratings: Spearman 0.500 on 75.0% of 4 pairs",
        "a: b 1.00, d 0.71, c 0.00",
        "z: no vector",
    ]
