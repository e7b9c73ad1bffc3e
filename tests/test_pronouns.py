import json

import pytest
import torch
from scipy.stats import binomtest
from support import generate_documents, write_jsonl
from transformers import pipeline

from fofe_hf import FOFEForPronounResolution
from fofe_hf.core.questions import Question, build_question
from fofe_hf.data import InputError, read_documents
from fofe_hf.embeddings import WordVectors, enhance_vectors, read_knowledge, read_vectors
from fofe_hf.metrics.structures import compute_accuracy_interval

TEXT = "The cat saw the dog, and it barked."
SCHEMA = """<collection><schema><text><txt1>
The cat saw the
 dog, and</txt1><pron> it </pron><txt2> barked.</txt2></text>
<answers><answer>The cat </answer><answer> The dog</answer></answers>
<correctAnswer> B. </correctAnswer></schema></collection>"""
GAP = "ID\tText\tPronoun\tPronoun-offset\tA\tA-offset\tA-coref\tB\tB-offset\tB-coref\n"
GAP += f"t-1\t{TEXT}\tit\t25\tThe cat\t0\tFALSE\tthe dog\t12\tTRUE\n"
RECORD = {"text": TEXT, "pronoun": "it", "candidates": ["the cat", "the dog"], "answer": "The dog"}
FILES = {
    "a.xml": SCHEMA,
    "a.tsv": GAP,
    "a.csv": GAP.replace(TEXT, f'"{TEXT}"').replace("\t", ";").replace("TRUE", "True"),
    "a.txt": f"{TEXT}\r\nit\r\nThe cat, the dog\r\nthe dog\r\n\r\n",
    "a.jsonl": json.dumps(RECORD),
    "b.jsonl": json.dumps(
        RECORD | {"pronoun": [25, 27], "candidates": [[0, 7], [12, 19]], "answer": 1}
    ),
}


@pytest.mark.parametrize("name", FILES)
def test_every_format_yields_the_same_question(name, tmp_path):
    (tmp_path / name).write_text(FILES[name], newline="")
    [document] = read_documents(tmp_path / name, annotation="question")
    assert document.text == TEXT
    assert document.question.pronoun == (25, 27)
    assert document.question.spans == ((0, 7), (12, 19))
    assert document.question.correct_indices == (1,)


def test_winogrande_answers_are_one_based():
    row = {"sentence": "Al beat Bo so _ won.", "option1": "Al", "option2": "Bo", "answer": "1"}
    [document] = read_documents([row], annotation="question")
    assert document.question == Question(
        pronoun=(14, 15), names=("Al", "Bo"), spans=((0, 2), (8, 10)), correct_indices=(0,)
    )


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("a.tsv", "\t25\t", "\t24\t", "is ' i', not 'it'"),
        ("a.tsv", "TRUE", "maybe", "TRUE or FALSE"),
        ("a.jsonl", '"The dog"', '"The hen"', "not one of the candidates"),
        ("a.jsonl", "barked", "saw it", "2 times"),
        ("a.txt", "it\r\nThe cat, the dog\r\n", "", "a line each"),
    ],
)
def test_invalid_question_is_reported_with_its_line(name, old, new, message, tmp_path):
    (tmp_path / name).write_text(FILES[name].replace(old, new), newline="")
    with pytest.raises(InputError, match=rf"{name}:\d: .*{message}"):
        read_documents(tmp_path / name, annotation="question")


def test_candidates_match_the_nearest_whole_words_before_the_pronoun():
    text = "Ann met Anna and a cat. Ann smiled, she said to Ann. 鲁迅走了"
    question = build_question(text, "she", ["Ａｎｎ.", "the old cat", "a hen", "鲁迅"])
    assert question.spans == ((24, 27), (19, 22), None, (53, 55))
    extended_text, pairs = question.append_missing_candidates(text)
    (start, end), _ = pairs[2]
    assert extended_text[start:end] == "a hen"


def test_pipeline_answer_is_independent_of_candidate_order_and_batching(trained):
    resolve = pipeline("pronoun-resolution", model=trained("pronoun"))
    text = "Acme saw José, and then he left."
    result = resolve(text, pronoun="he", candidates=["Acme", "José"])
    assert result["answer"] == result["candidates"][1]
    assert sum(candidate["score"] for candidate in result["candidates"]) == pytest.approx(1)
    reversed_question = {"text": text, "pronoun": (24, 26), "candidates": [(9, 13), (0, 4)]}
    assert resolve(reversed_question)["answer"] == pytest.approx(result["answer"])
    expected = resolve(reversed_question)
    first, second = resolve([reversed_question, reversed_question])
    for actual in (first, second):
        assert actual.keys() == expected.keys()
        assert actual["pronoun"] == expected["pronoun"]
        assert actual["answer"] == pytest.approx(expected["answer"], abs=1e-5)
        assert actual["candidates"] == [
            pytest.approx(candidate, abs=1e-5) for candidate in expected["candidates"]
        ]
    with pytest.raises(TypeError, match="no candidates"):
        resolve(text)


def test_similarity_solver_needs_only_word_vectors(tmp_path):
    words = ["cat", "purred", "dog", "barked", "hissed", "howled"]
    WordVectors(words, torch.eye(4)[[0, 1, 2, 3, 1, 3]]).save_pretrained(tmp_path)
    model = FOFEForPronounResolution.from_pretrained(tmp_path)
    resolve = pipeline("pronoun-resolution", model, tokenizer=str(tmp_path), solver="similarity")
    for verb, expected in [("hissed", "cat"), ("howled", "dog")]:
        text = f"cat purred {'. ' * 20} dog barked {'. ' * 20} it {verb}"
        assert resolve(text, pronoun="it", candidates=["cat", "dog"])["answer"]["word"] == expected


def test_scores_exclude_unanswerable_questions_and_count_ties_as_random_choices(
    trained, fofe, tmp_path
):
    gold = generate_documents("pronoun", 21, 5)
    flags = ["--model", trained("pronoun")]
    gold[0].question = gold[0].question._replace(correct_indices=())
    data = write_jsonl(tmp_path / "gold.jsonl", gold)
    _, output, errors = fofe("evaluate", *flags, "--data", data, "--json")
    scores = json.loads(output)
    questions = [document.question for document in gold[1:]]
    nearest = (
        sum(
            question.spans[question.correct_indices[0]] == max(question.spans)
            for question in questions
        )
        / 20
    )
    assert (scores["support"], scores["accuracy"], scores["similarity_accuracy"]) == (20, 1, 0.5)
    assert scores["nearest_accuracy"] == nearest
    assert "no right candidate" in errors
    assert fofe("predict", *flags, "--input", data, "--output", tmp_path / "out.jsonl")[0] == 0
    predictions = read_documents(tmp_path / "out.jsonl", annotation="question")
    assert [document.question for document in predictions[1:]] == questions
    status, _, errors = fofe("predict", *flags, "Ada left.")
    assert status == 1
    assert "no pronoun with candidates" in errors


@pytest.mark.parametrize(("correct_count", "total_count"), [(40, 60), (0, 7), (137, 273)])
def test_accuracy_interval_matches_scipy(correct_count, total_count):
    expected = binomtest(correct_count, total_count).proportion_ci(method="wilson")
    scores = compute_accuracy_interval(correct_count, total_count)
    assert (scores["accuracy_low"], scores["accuracy_high"]) == pytest.approx(expected, abs=1e-4)


def test_read_knowledge_supports_every_format(tmp_path):
    (tmp_path / "wordnet").mkdir()
    (tmp_path / "wordnet/data.noun").write_text(
        "  1 A licence\n01 03 n 02 cat 0 house_cat 0 001 @ 02 n 0000 | a pet\n"
        "02 03 n 01 animal 0 001 ~ 01 n 0000 | a being\n"
    )
    expected = [("cat", "house cat"), ("cat", "animal"), ("house cat", "animal")]
    assert read_knowledge(tmp_path / "wordnet") == expected
    for name, content in {
        "a.txt": "IsA\tcat\tpet\t2.5\nIsA\tcat\tcar\t0\nNotIsA\tcat\tdog\t1\n",
        "b.csv": "head,tail\r\ncat,pet\r\n",
        "c.csv": "/a/[x]\t/r/IsA\t/c/en/cat/n\t/c/en/pet\t{}\n",
        "d.xml": '<c><item most-plausible-alternative="2"><p>cat</p><a2>pet</a2></item></c>',
    }.items():
        (tmp_path / name).write_text(content, newline="")
        assert read_knowledge(tmp_path / name) == [("cat", "pet")]


def test_enhancement_moves_related_words_closer_and_preserves_the_others(fofe, tmp_path):
    torch.manual_seed(0)
    vectors = WordVectors([f"w{index}" for index in range(60)], torch.randn(60, 32))
    pairs = [(f"w{index}", f"w{index + 20}") for index in range(20)]
    before = vectors.values
    after = enhance_vectors(vectors, [*pairs, ("w1", "absent")]).values
    cosines = [torch.cosine_similarity(values[:20], values[20:40]) for values in (before, after)]
    assert cosines[1].mean() > cosines[0].mean() + 0.3
    torch.testing.assert_close(after[40:], before[40:])

    vectors.save_pretrained(tmp_path / "original")
    (tmp_path / "pairs.tsv").write_text("".join(f"{head}\t{tail}\n" for head, tail in pairs))
    flags = ["--vectors", tmp_path / "original", "--knowledge", tmp_path / "pairs.tsv"]
    assert fofe("embed", *flags)[0] == 1
    assert fofe("embed", *flags, "--output", tmp_path / "enhanced")[0] == 0
    saved = read_vectors(tmp_path / "enhanced").values
    assert torch.cosine_similarity(saved[:60], after).min() > 0.9
