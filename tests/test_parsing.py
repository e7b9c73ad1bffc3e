import json
from random import Random

import conllu
import evaluate
import numpy as np
import pytest
import torch
from support import create_untrained_model, generate_documents
from transformers import pipeline

from fofe_hf import FOFEForDependencyParsing, metrics
from fofe_hf.core.tokenization import WordSplitter
from fofe_hf.core.transitions import LEFT_ARC, RIGHT_ARC, SHIFT, parse_sentences
from fofe_hf.core.trees import MAX_SENTENCE_WORDS, split_sentences
from fofe_hf.data import InputError, read_documents
from fofe_hf.data.structures import build_tree
from fofe_hf.heads import parser

ALPHA = 0.5
TREEBANK = """# sent_id = a
1\tAda\tAda\tPROPN\t_\t_\t2\tnsubj\t2:nsubj\t_
2\tleft\tleave\tVERB\t_\tTense=Past\t0\troot\t0:root\t_
3-4\tdel\t_\t_\t_\t_\t_\t_\t_\t_
3\tde\tde\t_\t_\t_\t4\tcase\t_\t_
4\tel\tel\tDET\t_\t_\t2\tobl:from\t_\tSpaceAfter=No
4.1\twent\t_\t_\t_\t_\t_\t_\t2:conj\t_

"""


def generate_projective_heads(random, start, end, head):
    """Return the heads of a random projective subtree over range(start, end), under `head`."""
    if start == end:
        return []
    root = random.randrange(start, end)

    def generate_dependents(first, stop):
        boundary = random.randint(first, stop)
        left = generate_projective_heads(random, first, boundary, root)
        return left + generate_projective_heads(random, boundary, stop, root)

    return [*generate_dependents(start, root), head, *generate_dependents(root + 1, end)]


def parse_with_reference_loop(word_count, stack_terms, buffer_terms, scorer):
    """Parse one sentence with lists, computing each FOFE code from its definition."""
    stack = []
    next_word = 0
    heads = {}
    weight, bias = scorer

    def compute_stack_code(depth):
        words = [-1, *stack[: max(len(stack) - depth, 0)]]
        return sum(ALPHA**age * stack_terms[word, depth] for age, word in enumerate(words[::-1]))

    while stack or next_word < word_count:
        hidden = buffer_terms[next_word] + sum(map(compute_stack_code, range(3)))
        logits = weight @ np.maximum(hidden, 0) + bias
        allowed = {
            SHIFT: next_word < word_count,
            LEFT_ARC: bool(stack) and (next_word < word_count or len(stack) == 1),
            RIGHT_ARC: len(stack) > 1,
        }
        action = max(filter(allowed.get, allowed), key=logits.__getitem__)
        if action == SHIFT:
            stack.append(next_word)
            next_word += 1
        else:
            word = stack.pop()
            heads[word] = next_word if action == LEFT_ARC else stack[-1]
    return [heads[word] for word in range(word_count)]


def generate_parser_inputs(generator, lengths):
    """Return random stack terms, buffer terms, and the (weight, bias) of the action scorer."""
    slot_count = sum(lengths) + len(lengths) + 1
    stack_terms = generator.normal(size=(slot_count, 3, 8))
    buffer_terms = generator.normal(size=(slot_count, 8))
    return stack_terms, buffer_terms, (generator.normal(size=(3, 8)), generator.normal(size=3))


def recover_actions(trace, word_count):
    """Return the action of each step in the trace of one sentence."""
    stack_tops = trace.states[:, 0]
    buffer_fronts = np.append(trace.states[:, 3], word_count)
    arc_actions = np.where(trace.heads[stack_tops] > stack_tops, LEFT_ARC, RIGHT_ARC)
    return np.where(np.diff(buffer_fronts), SHIFT, arc_actions)


@pytest.mark.parametrize("seed", range(20))
def test_batched_parsing_matches_the_reference_loop_and_returns_trees(seed):
    generator = np.random.default_rng(seed)
    lengths = generator.integers(0, 30, 5)
    stack_terms, buffer_terms, scorer = generate_parser_inputs(generator, lengths)
    heads = parse_sentences(lengths, stack_terms.copy(), buffer_terms, ALPHA, scorer).heads
    offset = 0
    for length in lengths.tolist():
        slots = [*range(offset, offset + length + 1), -1]
        actual = (heads[offset : offset + length] - offset).tolist()
        expected = parse_with_reference_loop(
            length, stack_terms[slots], buffer_terms[slots], scorer
        )
        assert actual == expected
        if length:  # `build_tree` raises unless the heads form a tree.
            conllu_heads = [(head + 1) % (length + 1) for head in actual]
            build_tree([(0, 0)] * length, conllu_heads, "a" * length, None)
        offset += length + 1


@pytest.mark.parametrize("seed", range(40))
def test_oracle_accepts_every_action_exactly_when_the_parse_is_correct(seed):
    length = 1 + seed % 9
    stack_terms, buffer_terms, scorer = generate_parser_inputs(
        np.random.default_rng(seed), [length]
    )

    def parse_sentence(gold_heads=None):
        lengths = np.array([length])
        return parse_sentences(lengths, stack_terms.copy(), buffer_terms, ALPHA, scorer, gold_heads)

    predicted_heads = parse_sentence().heads
    random_heads = generate_projective_heads(Random(seed), 0, length, length)
    for gold_heads in (predicted_heads, np.array([*random_heads, length + 1, length + 1])):
        trace = parse_sentence(gold_heads)
        is_optimal = trace.best[range(2 * length), recover_actions(trace, length)]
        assert is_optimal.all() == (gold_heads == predicted_heads).all()


def test_training_logits_select_the_actions_that_the_parser_took(monkeypatch):
    model, tokenizer = create_untrained_model(FOFEForDependencyParsing)
    torch.nn.init.normal_(model.head.actions.weight)
    traces = []
    action_logits = []

    def parse_and_record(*args, **kwargs):
        traces.append(parse_sentences(*args, **kwargs))
        return traces[-1]

    monkeypatch.setattr(parser, "parse_sentences", parse_and_record)
    model.head.actions.register_forward_hook(lambda _, inputs, output: action_logits.append(output))
    inputs = tokenizer("They went to Oslo , Bergen . " * 4, return_tensors="pt")
    heads = torch.arange(28)[None]
    model(**inputs, labels=(heads > 0).long(), head_labels=heads)
    [trace] = traces
    # Only the steps that allow a wrong action are scored.
    step_mask = (trace.allowed != trace.best).any(1)
    logits = np.where(trace.allowed[step_mask], action_logits[0].detach().numpy(), -np.inf)
    assert logits.argmax(1).tolist() == recover_actions(trace, 28)[step_mask].tolist() != []


@pytest.mark.parametrize(
    "sentences",
    [
        ["Dr. J. Smith left.", '"Why?"', "He paid 3.5 dollars, e.g. here."],
        ["鲁迅走了。", "他在北京"],
        ["a " * (MAX_SENTENCE_WORDS - 1) + "a", "b"],
    ],
)
def test_raw_text_is_split_into_sentences(sentences):
    text = " ".join(sentences)
    trees = split_sentences(text, WordSplitter().find_word_spans(text), at_punctuation=True)
    assert [tree.get_text(text) for tree in trees] == sentences


def test_pipeline_accepts_raw_text_and_split_words(trained):
    parse = pipeline("dependency-parsing", model=trained("parse"))
    text = "Alan Turing left.\nThey went to Oslo, Bergen."
    first, second = parse(text)
    assert [(word["word"], word["head"], word["deprel"], word["upos"]) for word in first] == [
        ("Alan", 2, "dep:PER", "PER"),
        ("Turing", 3, "dep:PER", "PER"),
        ("left", 0, "root", "O"),
        (".", 3, "dep:O", "O"),
    ]
    assert all(text[word["start"] : word["end"]] == word["word"] for word in second)
    assert parse(["", " \n", text]) == [[], [], [first, second]]
    split = parse([["Alan", "Turing", "left", "."]], is_split_into_words=True)
    assert split == [parse("Alan Turing left .")]
    for words in (["U.S.", "", "New York"], ["\u200b"]):
        [[sentence]] = parse(words, is_split_into_words=True)
        assert [word["word"] for word in sentence] == words


def test_token_classification_pipeline_rejects_a_parser(trained):
    with pytest.raises(ValueError, match="dependency-parsing"):
        pipeline("token-classification", model=trained("parse"))


def test_conllu_output_preserves_the_non_syntactic_columns(trained, fofe, tmp_path):
    source = tmp_path / "in.conllu"
    output = tmp_path / "out.conllu"
    source.write_text(TREEBANK * 2)
    flags = ["--model", trained("parse")]
    assert fofe("predict", *flags, "--input", source, "--output", output)[0] == 0
    written = conllu.parse(output.read_text())[1]
    original = conllu.parse(source.read_text())[1]
    for column in ("id", "form", "lemma", "feats", "misc"):
        assert [token[column] for token in written] == [token[column] for token in original[:-1]]
    assert written.metadata == original.metadata
    assert written[0]["upos"] == "PROPN"
    assert json.loads(fofe("evaluate", *flags, "--data", output, "--json")[1])["las"] == 1

    texts = [document.text for document in generate_documents("parse", 5)] + ["a\tb,\x1b c\n# d"]
    heads = {}
    for name in ("raw.conllu", "raw.jsonl"):
        assert fofe("predict", *flags, *texts, "--output", tmp_path / name)[0] == 0
        documents = read_documents(tmp_path / name, annotation="trees")
        heads[name] = [[tree.heads for tree in document.trees] for document in documents]
    assert heads["raw.conllu"] == heads["raw.jsonl"]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("\t2\tnsubj", "\t9\tnsubj", "word 1 has the head '9'"),
        ("\t2\tnsubj", "\t_\tnsubj", "word 1 has the head '_'"),
        ("\t2\tnsubj", "\t0\tnsubj", "2 roots"),
        ("\t2\tobl", "\t3\tobl", "cycle"),
        ("\n2\tleft", "\n1\tleft", "numbered"),
    ],
)
def test_invalid_tree_is_reported_with_its_line(old, new, message, tmp_path):
    (tmp_path / "a.conllu").write_text(TREEBANK + TREEBANK.replace(old, new))
    with pytest.raises(InputError, match=f"a.conllu:10: .*{message}"):
        read_documents(tmp_path / "a.conllu", annotation="trees")


def test_hub_treebank_rows_are_read():
    row = {
        "text": "Ada left",
        "tokens": ["Ada", "left"],
        "head": ["2", "0"],
        "deprel": ["a", "root"],
    }
    [document] = read_documents([row], annotation="trees")
    [tree] = document.trees
    assert tree.words == [(0, 3), (4, 8)]
    assert (tree.heads, tree.labels, tree.tags) == ([2, 0], ["a", "root"], [None, None])


def test_attachment_ignores_subtypes_in_las_only():
    def build_sentence(arcs):
        return [{"head": head, "deprel": label} for head, label in arcs]

    predicted = build_sentence([(2, "a"), (0, "root"), (2, "b:x"), (1, "c")])
    gold = build_sentence([(2, "z"), (0, "root"), (2, "b"), (2, "c")])
    scores = evaluate.load(metrics.ATTACHMENT).compute(predictions=[predicted], references=[gold])
    assert scores == {"uas": 0.75, "las": 0.5, "las_with_subtypes": 0.25}
