"""Recall@k and mAP of queries against a gallery."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

_FACTS = np.dtype([(name, np.int64) for name in ("index", "label", "unique_id", "is_query")])
_FACT_NAMES = _FACTS.names or ()
_LENGTH_BITS = 26  # inner products of whole-number vectors this long are exact in float64


class RetrievalTally:
    """Keeps each sample's embedding. Queries with no match in the gallery are left out of the figures."""

    def __init__(self, recall_at: Sequence[int], normalize: bool, block_size: int) -> None:
        self.headline = f"recall@{recall_at[0]}"
        self._recall_at, self._normalize, self._block_size = recall_at, normalize, block_size
        self._embeddings: list[np.ndarray] = []
        self._facts: list[tuple[int, ...]] = []
        self._searched: np.ndarray | None = None

    def add(self, scores: np.ndarray, sample: Mapping[str, np.ndarray]) -> None:
        self._embeddings.append(np.array(scores, np.float32))
        self._facts.append(tuple(int(sample[name]) for name in _FACT_NAMES))
        self._searched = None

    def state(self) -> dict[str, np.ndarray]:
        facts = np.array(self._facts, np.int64).reshape(-1, len(_FACT_NAMES))
        return {"embeddings": np.array(self._embeddings, np.float32), "facts": facts}

    def merge(self, state: Mapping[str, np.ndarray]) -> None:
        self._embeddings.extend(state["embeddings"])
        self._facts.extend(map(tuple, state["facts"].tolist()))
        self._searched = None

    def figures(self) -> dict[str, float]:
        first_places, precisions = self._matched_queries().T
        totals = {f"recall@{k}": (first_places <= k).sum() for k in self._recall_at}
        totals["mAP"] = precisions.sum()
        diverged = not all(np.isfinite(embedding).all() for embedding in self._embeddings)
        return {
            name: np.nan if diverged else float(t / max(len(precisions), 1)) for name, t in totals.items()
        }

    def summary(self) -> list[str]:
        queries = int(np.array(self._facts, _FACTS)["is_query"].sum())
        lines = [f"{queries} queries searched a gallery of {len(self._facts) - queries} images."]
        if unmatched := queries - len(self._matched_queries()):
            lines.append(f"{unmatched} queries have no match in the gallery, and are not counted.")
        return lines

    def _matched_queries(self) -> np.ndarray:
        """A row for each: the place of its first match, and its average precision."""
        if self._searched is None:
            rows = [
                (places[0], np.mean(np.arange(1, len(places) + 1) / places))
                for places in self._search()
                if len(places)
            ]
            self._searched = np.array(rows, np.float64).reshape(-1, 2)
        return self._searched

    def _search(self) -> Iterator[np.ndarray]:
        """For each query, the places of its matches."""
        facts = np.array(self._facts, _FACTS)
        order = np.argsort(facts["index"])
        gallery, queries = (order[facts["is_query"][order] == wanted] for wanted in (0, 1))
        if not (len(gallery) and len(queries)):
            return
        labels, unique_ids = facts["label"][gallery], facts["unique_id"][gallery]
        rows = similarities(self._whole_numbers(queries), self._whole_numbers(gallery), self._block_size)
        for query, row in zip(facts[queries], rows, strict=True):
            others = (unique_ids != query["unique_id"]) | (unique_ids < 0)
            yield match_places(row[others], labels[others] == query["label"])

    def _whole_numbers(self, chosen: np.ndarray) -> np.ndarray:
        """Scaled and rounded, so that no similarity, and so no tie, depends on the order of a sum."""
        vectors = [np.nan_to_num(self._embeddings[index], posinf=0, neginf=0) for index in chosen]
        lengths = np.array([np.linalg.norm(vector.astype(np.float64)) for vector in vectors])
        if not self._normalize:
            lengths[:] = 2.0 ** np.frexp(lengths.max())[1]
        whole = np.empty((len(vectors), len(vectors[0])), np.int32)
        for row, vector, length in zip(whole, vectors, lengths, strict=True):
            row[:] = np.rint(vector.astype(np.float64) / (length or 1) * 2**_LENGTH_BITS)
        return whole


def similarities(queries: np.ndarray, gallery: np.ndarray, block_size: int) -> Iterator[np.ndarray]:
    """Each query's inner products with the gallery. At most `block_size` squared are held, or one row."""
    height = max(1, min(block_size, block_size**2 // len(gallery), len(queries)))
    rows = np.empty((height, len(gallery)))
    for first in range(0, len(queries), height):
        block = queries[first : first + height].astype(np.float64)
        for start in range(0, len(gallery), block_size):
            columns = slice(start, start + block_size)
            rows[: len(block), columns] = block @ gallery[columns].astype(np.float64).T
        yield from rows[: len(block)]


def match_places(similarity: np.ndarray, matches: np.ndarray) -> np.ndarray:
    """Where the matches come, from 1. Of equally similar images, the earlier in the gallery is first."""
    contenders = similarity >= similarity[matches].min(initial=np.inf)
    return 1 + np.flatnonzero(matches[contenders][np.argsort(-similarity[contenders], kind="stable")])
