"""Trains the general linker's two networks, and writes them into the package.

python examples/recipes/linker_training.py DATA CORPUS.jsonl [PASSAGES_PER_BASE]
"""

import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from random import Random
from typing import NamedTuple

import numpy as np
import torch
from linker_episodes import BaseStyle, Corpus, sample_base, select_encyclopedia, vary_passage
from linker_words import write_resource
from torch import nn

from fofe_hf.core.document import Document, Mention
from fofe_hf.kb import open_kb
from fofe_hf.linking.general.context import CONTEXT_FEATURES
from fofe_hf.linking.general.linker import GeneralLinker
from fofe_hf.linking.general.ranker import Network, Ranker
from fofe_hf.linking.general.retrieval import CANDIDATE_FEATURES, CandidateRetriever, NameQuery
from fofe_hf.linking.mention_forms import find_mention_forms

BASE_STYLES = (
    *[BaseStyle("ORG", 0.12, is_formal=True)] * 4,
    BaseStyle("ORG", 0.12, is_formal=True, has_types=True),
    BaseStyle("ORG", 0.12, "listed", is_formal=True, has_details=True),
    *[BaseStyle("ORG", 0.2)] * 2,
    *[BaseStyle("PER", 0.08, is_formal=True)] * 2,
    BaseStyle("PER", 0.08, "listed", has_types=True, has_details=True),
    BaseStyle("LOC", 0.08, is_formal=True),
    BaseStyle("LOC", 0.08, is_formal=True, has_types=True),
    BaseStyle("MISC", 0.15),
    BaseStyle("MISC", 0.15, "listed", is_formal=True, has_types=True),
    BaseStyle("MISC", 0.15, is_formal=True),
    BaseStyle("", 0.1),
    BaseStyle("", 0.3, "listed", has_types=True, has_details=True),
    BaseStyle("", 0.15, "listed"),
    BaseStyle(None, 0.02, is_formal=True),
    BaseStyle(None, 0.02, "listed", is_formal=True, has_types=True),
    BaseStyle(None, 0.04, has_types=True),
    BaseStyle(None, 0.03, "listed", has_types=True, has_details=True),
    BaseStyle(None, 0.08, "counted", has_details=True),
)
# The logit is constrained to rise or to fall with features whose names end like these, so that it
# stays sensible on bases unlike those of training.
INCREASING_FEATURES = (
    *("_agrees", "_agree", "popularity_rank", "popularity_share", "prior", "similarity_margin"),
    *("trigram_dice", "same_key", "same_core", "expansion_share", "_is_covered", "_exact_share"),
    *("nearest_antecedent", "best_antecedent", "lists_abbreviation", "_in_document", "_nearby"),
    *("other_names", "linked_support", "first_probability", "mention_initial_share"),
)
DECREASING_FEATURES = (
    *("_conflicts", "has_exact_rival", "is_substitution", "antecedent_rejects"),
    *("_unmatched_weight", "_content_count", "_number_count", "min_matched_ambiguity"),
)
# Networks from different seeds disagree on short lists, so several small ones are averaged.
MEMBER_COUNT = 3
HIDDEN_SIZE = 12
EPOCHS = 24
BATCH_SIZE = 512


class Example(NamedTuple):
    """A mention's (candidates, features) array, its gold row or -1 for NIL, and its loss weight."""

    features: np.ndarray
    gold_index: int
    weight: float


class Episode(NamedTuple):
    """A sampled base, with the passages that are linked to it."""

    retriever: CandidateRetriever
    passages: list[Document]


class Batch(NamedTuple):
    """Concatenated examples. `example_indices` and `gold_mask` have an item for each candidate."""

    features: torch.Tensor
    example_indices: torch.Tensor
    gold_mask: torch.Tensor
    weights: torch.Tensor


def sample_episode(corpus: Corpus, style: BaseStyle, passage_count: int, random: Random) -> Episode:
    """Sample a base, and passages in proportion to their mentions of its kind of entity."""
    weights = [
        sum(style.label in (None, item.label) for item in passage.mentions if item.kb_id)
        for passage in corpus.passages
    ]
    passages = random.choices(corpus.passages, weights, k=passage_count)
    kb = open_kb(sample_base(corpus, style, passages, random))
    print(f"{len(kb):,} entities: {style}", flush=True)
    varied = [vary_passage(passage, corpus, random) for passage in passages]
    return Episode(CandidateRetriever(kb, cache_size=None), varied)


def create_examples(
    corpus: Corpus, items: Iterable[tuple[Mention, str, list[str], np.ndarray]]
) -> Iterator[Example]:
    """Yield examples for (mention, name, candidate ids, features), down-weighting repeats."""
    items = [item for item in items if item[0].kb_id and item[2]]
    counts = Counter((mention.kb_id, name) for mention, name, _, _ in items)
    for mention, name, ids, features in items:
        gold_id = mention.kb_id
        mask = [key == gold_id or not corpus.is_probable_redirect(key, gold_id) for key in ids]
        ids = [key for key, is_selected in zip(ids, mask, strict=True) if is_selected]
        if ids:
            gold_index = ids.index(gold_id) if gold_id in ids else -1
            weight = counts[gold_id, name] ** -0.5
            yield Example(features[mask].astype(np.float32), gold_index, weight)


def iter_name_inputs(episode: Episode) -> Iterator[tuple[Mention, str, list[str], np.ndarray]]:
    for passage in episode.passages:
        all_forms = find_mention_forms(passage.text, passage.mentions)
        for mention, forms in zip(passage.mentions, all_forms, strict=True):
            candidates = episode.retriever.find_candidates(NameQuery(forms.first, mention.label))
            ids = [profile.entity.id for profile in candidates.profiles]
            yield mention, forms.first, ids, candidates.features


def iter_context_inputs(
    episode: Episode, name_network: Network
) -> Iterator[tuple[Mention, str, list[str], np.ndarray]]:
    # Only the first pass runs here, so the second network is never read.
    linker = GeneralLinker(episode.retriever, Ranker(name_network, name_network))
    for passage in episode.passages:
        inputs = linker.iter_inputs(passage.text, passage.mentions)
        for mention, (forms, entities, features) in zip(passage.mentions, inputs, strict=True):
            yield mention, forms.first, [entity.id for entity in entities], features


def contradicts_full_name(example: Example) -> bool:
    """Return whether a surname's gold entity is not the person whom its passage names in full.

    That comes of cutting a biography into passages, some of which name only a relative in full.
    """
    names = "antecedent_is_person", "ends_antecedent", "antecedent_rejects"
    columns = [len(CANDIDATE_FEATURES) + CONTEXT_FEATURES.index(name) for name in names]
    return example.gold_index >= 0 and example.features[example.gold_index, columns].all()


def collate_examples(examples: list[Example]) -> Batch:
    sizes = [len(example.features) for example in examples]
    gold_masks = [np.arange(len(item.features)) == item.gold_index for item in examples]
    return Batch(
        features=torch.from_numpy(np.concatenate([example.features for example in examples])),
        example_indices=torch.from_numpy(np.repeat(np.arange(len(examples)), sizes)),
        gold_mask=torch.from_numpy(np.concatenate(gold_masks)),
        weights=torch.tensor([example.weight for example in examples]),
    )


def compute_loss(logits: torch.Tensor, batch: Batch) -> torch.Tensor:
    """Return the weighted cross-entropy over each example's candidates and NIL."""
    zeros = torch.zeros(len(batch.weights))
    odds = zeros.index_add(0, batch.example_indices, logits.clamp(max=30).exp())
    gold_logits = zeros.index_add(0, batch.example_indices, logits * batch.gold_mask)
    return (odds.log1p() - gold_logits) @ batch.weights / batch.weights.sum()


def train_network(examples: list[Example], first_network: Network | None = None) -> Network:
    """Return one network that computes the mean logit of `MEMBER_COUNT` trained ones."""
    members = [train_member(examples, first_network, seed) for seed in range(MEMBER_COUNT)]
    network = Network(
        hidden_weights=np.hstack([member.hidden_weights for member in members]),
        hidden_bias=np.hstack([member.hidden_bias for member in members]),
        output_weights=np.hstack([member.output_weights for member in members]) / MEMBER_COUNT,
        linear_weights=np.mean([member.linear_weights for member in members], axis=0),
        bias=np.mean([member.bias for member in members], axis=0),
    )
    return Network._make(array.round(3) for array in network)


def train_member(examples: list[Example], first_network: Network | None, seed: int) -> Network:
    """Fit a network whose logits are added to those of `first_network`."""
    torch.manual_seed(seed)
    examples = Random(seed).sample(examples, len(examples))
    batches = [
        collate_examples(examples[start : start + BATCH_SIZE])
        for start in range(0, len(examples), BATCH_SIZE)
    ]
    offsets = [torch.zeros(1)] * len(batches)
    if first_network:
        width = len(first_network.linear_weights)
        inputs = (batch.features[:, :width].numpy() for batch in batches)
        offsets = [torch.tensor(first_network.compute_logits(item)).float() for item in inputs]
    feature_count = examples[0].features.shape[1]
    hidden = nn.Linear(feature_count, HIDDEN_SIZE)
    output = nn.Linear(HIDDEN_SIZE, 1, bias=False)
    linear = nn.Linear(feature_count, 1)
    names = (*CANDIDATE_FEATURES, *CONTEXT_FEATURES, "first_probability")[:feature_count]
    feature_signs = torch.tensor(
        [name.endswith(INCREASING_FEATURES) - name.endswith(DECREASING_FEATURES) for name in names]
    )
    unit_signs = torch.tensor([1, -1] * (HIDDEN_SIZE // 2))
    output.weight.data = output.weight.data.abs() * unit_signs
    constraints = (
        (hidden.weight, unit_signs[:, None] * feature_signs),
        (output.weight, unit_signs),
        (linear.weight, feature_signs),
    )
    parameters = nn.ModuleList([hidden, output, linear]).parameters()
    optimizer = torch.optim.AdamW(parameters, lr=0.01, weight_decay=0.08, fused=True)
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, EPOCHS * len(batches))
    for _ in range(EPOCHS):
        total_loss = 0.0
        for index in torch.randperm(len(batches)).tolist():
            features = batches[index].features
            logits = (output(hidden(features).relu()) + linear(features))[:, 0]
            loss = compute_loss(logits + offsets[index], batches[index])
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            schedule.step()
            for weight, signs in constraints:
                weight.data.masked_fill_(weight.data * signs < 0, 0)
            total_loss += loss.item()
    print(f"{len(examples):,} mentions, loss {total_loss / len(batches):.4f}", flush=True)
    weights = hidden.weight.T, hidden.bias, output.weight[0], linear.weight[0], linear.bias
    return Network._make(item.detach().double().numpy() for item in weights)


def write_ranker(ranker: Ranker) -> None:
    write_resource(
        "ranker_data",
        "Generated by examples/recipes/linker_training.py from Wikipedia's links and GUM.",
        {
            name: {field: array.tolist() for field, array in network._asdict().items()}
            for name, network in ranker._asdict().items()
        },
    )


def main(data: str, corpus_path: str, passage_count: str = "250") -> None:
    corpus = Corpus(Path(corpus_path), Path(data))
    random = Random(0)
    episodes = [sample_episode(corpus, style, int(passage_count), random) for style in BASE_STYLES]
    passages = random.sample(corpus.unmerged_passages, 2 * int(passage_count))
    encyclopedia = open_kb(select_encyclopedia(corpus, passages))
    episodes.append(Episode(CandidateRetriever(encyclopedia, cache_size=None), passages))
    name_examples = [
        example for item in episodes for example in create_examples(corpus, iter_name_inputs(item))
    ]
    name_network = train_network(name_examples)
    context_examples = [
        example
        for item in episodes
        for example in create_examples(corpus, iter_context_inputs(item, name_network))
        if not contradicts_full_name(example)
    ]
    write_ranker(Ranker(name_network, train_network(context_examples, name_network)))


if __name__ == "__main__":
    main(*sys.argv[1:])
