import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from safetensors.numpy import load, save
from sklearn.metrics import average_precision_score

from pdseg_quant.metrics.retrieval import RetrievalTally


def samples_of(labels, gallery, unique_ids=None):
    return [
        {
            "index": i,
            "label": label,
            "is_query": i >= gallery,
            "unique_id": unique_ids[i] if unique_ids else -1,
        }
        for i, label in enumerate(labels)
    ]


def filled(embeddings, samples, block_size=4, normalize=True, chosen=None):
    tally = RetrievalTally([1, 3], normalize, block_size)
    for index in range(len(samples)) if chosen is None else chosen:
        tally.add(embeddings[index], samples[index])
    return tally


def brute_force(embeddings, samples):
    rows = []
    for query in (sample for sample in samples if sample["is_query"]):
        own = query["unique_id"] if query["unique_id"] >= 0 else None
        gallery = [s for s in samples if not s["is_query"] and s["unique_id"] != own]
        gallery.sort(key=lambda s: -sum(embeddings[s["index"]] * embeddings[query["index"]]))
        hits = [s["label"] == query["label"] for s in gallery]
        if precisions := [sum(hits[: n + 1]) / (n + 1) for n, hit in enumerate(hits) if hit]:
            rows.append((hits[0], any(hits[:3]), np.mean(precisions)))
    return dict(zip(("recall@1", "recall@3", "mAP"), np.mean(rows or [[0] * 3], axis=0), strict=True))


@settings(max_examples=80, deadline=None, derandomize=True)
@given(st.integers(0, 999), st.integers(1, 20), st.integers(1, 30), st.booleans())
def test_figures_match_brute_force_at_any_block_size_and_on_any_ranks(seed, gallery, block_size, normalize):
    rng, count = np.random.default_rng(seed), gallery + 7
    if normalize:  # a few directions at several lengths, so that many similarities are equal
        directions = rng.normal(size=(6, 5)).astype(np.float32)[rng.integers(6, size=count)]
        embeddings = directions * 2.0 ** rng.integers(-3, 4, (count, 1))
        compared = directions / np.linalg.norm(directions.astype(float), axis=1, keepdims=True)
    else:
        embeddings = compared = rng.integers(-2, 3, (count, 3))
    samples = samples_of(rng.integers(-1, 3, count), gallery, rng.integers(-1, 4, count).tolist())
    shares = np.split(rng.permutation(count), [count // 3] * 2)  # the second rank has no sample
    tally, *others = (filled(embeddings, samples, block_size, normalize, share) for share in shares)
    for other in others:
        tally.figures()
        tally.merge(load(save(other.state())))
    assert tally.figures() == pytest.approx(brute_force(compared, samples))


@pytest.mark.parametrize("block_size", [1, 7, 1024])
def test_map_is_scikit_learns_when_every_similarity_is_negative(block_size):
    rng = np.random.default_rng(0)
    gallery, queries = rng.random((40, 8), np.float32), -rng.random((9, 8), np.float32)
    labels = np.arange(49) % 4
    tally = filled(np.vstack([gallery, queries]), samples_of(labels, 40), block_size, normalize=False)
    expected = [
        average_precision_score(labels[:40] == label, gallery @ query)
        for label, query in zip(labels[40:], queries, strict=True)
    ]
    assert tally.figures()["mAP"] == pytest.approx(np.mean(expected))


def test_a_query_whose_only_match_is_itself_is_left_out_and_mentioned():
    tally = filled(np.eye(2)[[0, 1, 0, 1]], samples_of([5, 6, 5, 6], 2, [0, 1, 0, 2]))
    assert tally.figures() == {"recall@1": 1, "recall@3": 1, "mAP": 1}
    assert "1 queries have no match" in tally.summary()[1]


def test_a_diverged_model_gets_no_score():
    assert np.isnan(filled(np.full((2, 3), np.nan), samples_of([0, 0], 1)).figures()["recall@1"])


def test_the_search_holds_no_matrix_of_queries_by_gallery():
    queries, gallery = 300, 2000
    embeddings = np.random.default_rng(0).normal(size=(gallery + queries, 4))
    tally = filled(embeddings, samples_of(np.arange(len(embeddings)) % 2, gallery), block_size=128)
    tracemalloc.start()
    tally.figures()
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < queries * gallery * 4 / 3
