from random import Random

import pytest

from fofe_hf.core.decoding import STRATEGIES, ScoredSpan, decode_spans


def decode_by_brute_force(candidates, strategy, nested):
    def has_conflict(first, second):
        overlaps = first.start < second.end and second.start < first.end
        is_identical = (first.start, first.end) == (second.start, second.end)
        is_nested = (first.start - second.start) * (first.end - second.end) <= 0
        return overlaps and not (nested and is_nested and not is_identical)

    def get_sort_key(span):
        length = span.end - span.start if strategy == "longest-first" else 0
        return -length, -span.score

    selected = []
    for span in sorted(candidates, key=get_sort_key):
        if not any(has_conflict(span, other) for other in selected):
            selected.append(span)
    return sorted(selected, key=lambda span: (span.start, -span.end))


@pytest.mark.parametrize("strategy", STRATEGIES)
@pytest.mark.parametrize("nested", [False, True])
def test_decoding_matches_brute_force(strategy, nested):
    random = Random(0)
    for _ in range(300):
        starts = [random.randrange(25) for _ in range(random.randrange(15))]
        spans = [
            ScoredSpan(start, start + random.randint(1, 7), 1, random.random()) for start in starts
        ]
        expected = decode_by_brute_force(spans, strategy, nested)
        assert decode_spans(spans, strategy, nested) == expected


def test_strategies_differ_and_inner_spans_may_share_a_label():
    outer = ScoredSpan(0, 3, 1, 0.6)
    inner = ScoredSpan(2, 3, 1, 0.9)
    assert decode_spans([outer, inner], "highest-first", nested=False) == [inner]
    assert decode_spans([outer, inner], "longest-first", nested=False) == [outer]
    assert decode_spans([outer, inner], "highest-first", nested=True) == [outer, inner]
    with pytest.raises(ValueError, match="highest-first"):
        decode_spans([], "best", nested=False)
