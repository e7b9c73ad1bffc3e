"""Scores a linker on gold mentions, against rule-based rankers of the same candidates.

python benchmarks/link_baselines.py MODEL DATA
"""

import sys

from fofe_hf.data import read_documents
from fofe_hf.linking.candidate_set import FEATURES
from fofe_hf.tasks import Runner

# Each rule selects the candidate with the largest first feature; the others break ties.
RULES = {
    "prior only": ["exact_uses", "entity_uses", "popularity"],
    "most in-links": ["popularity"],
    "string match": ["cosine", "first_usage_prior", "first_base_name"],
}


def name_features(row: list[float]) -> dict[str, float]:
    """Return a candidate's features by name, with those that only the rules use."""
    features = dict(zip(FEATURES, row, strict=True))
    features["cosine"] = max(features["first_base_cosine"], features["first_usage_cosine"])
    features["exact_uses"] = features["first_usage_uses"] * features["first_usage_exact"]
    return features


def main(model: str, data: str) -> None:
    runner = Runner(model)
    documents = read_documents(data)
    finder = runner.model.head.get_candidate_finder()
    outcomes = {name: [] for name in RULES}
    for document in documents:
        candidate_sets = finder(document.text, document.mentions)
        for mention, candidates in zip(document.mentions, candidate_sets, strict=True):
            if not mention.kb_id:
                continue
            gold_ids = finder.resolve(mention.kb_id)
            features = list(map(name_features, candidates.features.tolist()))
            for name, rule in RULES.items():
                keys = [[row[feature] for feature in rule] for row in features]
                is_correct = keys and candidates.entities[keys.index(max(keys))].id in gold_ids
                outcomes[name].append(bool(is_correct))
    scores, _, _ = runner.evaluate(documents)
    print(f"{'linker':16}{100 * scores['linked_accuracy']:.1f}")
    for name, results in outcomes.items():
        print(f"{name:16}{100 * sum(results) / len(results):.1f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
