"""Recall@k and mAP of queries against a gallery."""

from __future__ import annotations

from array import array
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

_FACTS = ("index", "label", "unique_id", "is_query")
_BITS = 24  # as many as float32 holds, and few enough that float64 holds any inner product exactly


class RetrievalTally:
    """Keeps each sample's embedding. Queries with no match in the gallery are left out of the figures."""

    def __init__(self, recall_at: Sequence[int], normalize: bool, block_size: int) -> None:
        self.headline = f"recall@{recall_at[0]}"
        self._recall_at, self._normalize, self._block_size = recall_at, normalize, block_size
        # Flat arrays that grow in place, so that a search needs no second copy of the gallery.
        self._embeddings, self._facts = array("f"), array("q")
        self._searched: np.ndarray | None = None

    def add(self, scores: np.ndarray, sample: Mapping[str, np.ndarray]) -> None:
        facts = np.array([sample[name] for name in _FACTS], np.int64)
        self.merge({"embeddings": _rounded(scores, self._normalize), "facts": facts})

    def state(self) -> dict[str, np.ndarray]:
        return {"embeddings": np.array(self._embeddings), "facts": np.array(self._facts)}

    def merge(self, state: Mapping[str, np.ndarray]) -> None:
        self._embeddings.frombytes(np.asarray(state["embeddings"], np.float32).tobytes())
        self._facts.frombytes(np.asarray(state["facts"], np.int64).tobytes())
        self._searched = None

    def figures(self) -> dict[str, float]:
        first_places, precisions = self._matched_queries().T
        totals = {f"recall@{k}": (first_places <= k).sum() for k in self._recall_at}
        totals["mAP"] = precisions.sum()
        if np.isnan(np.asarray(self._embeddings).max(initial=0)):
            return dict.fromkeys(totals, np.nan)
        return {name: float(total / max(len(precisions), 1)) for name, total in totals.items()}

    def summary(self) -> list[str]:
        is_query = self._fact("is_query")
        queries = int(is_query.sum())
        lines = [f"{queries} queries searched a gallery of {len(is_query) - queries} images."]
        if unmatched := queries - len(self._matched_queries()):
            lines.append(f"{unmatched} queries have no match in the gallery, and are not counted.")
        return lines

    def _fact(self, name: str) -> np.ndarray:
        return np.asarray(self._facts)[_FACTS.index(name) :: len(_FACTS)]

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
        order = np.argsort(self._fact("index"))
        gallery, queries = (order[self._fact("is_query")[order] == wanted] for wanted in (0, 1))
        if not (len(gallery) and len(queries)):
            return
        labels, unique_ids = self._fact("label"), self._fact("unique_id")
        gallery_labels, gallery_ids = labels[gallery], unique_ids[gallery]
        embeddings = np.asarray(self._embeddings).reshape(len(order), -1)
        rows = _similarities(embeddings, queries, gallery, self._block_size)
        for query, row in zip(queries, rows, strict=True):
            others = (gallery_ids != unique_ids[query]) | (unique_ids[query] < 0)
            yield _match_places(row[others], gallery_labels[others] == labels[query])


def _rounded(embedding: np.ndarray, normalize: bool) -> np.ndarray:
    """To whole multiples of a power of two, so that no similarity, and no tie, depends on a sum's order."""
    vector = np.asarray(embedding, np.float64)
    length = float(np.linalg.norm(vector))
    if not np.isfinite(length):
        return np.full_like(vector, np.nan)
    if normalize and length:
        vector, length = vector / length, 1.0
    step = 2.0 ** (np.frexp(length)[1] - _BITS)
    return np.rint(vector / step) * step


def _similarities(
    embeddings: np.ndarray, queries: np.ndarray, gallery: np.ndarray, block_size: int
) -> Iterator[np.ndarray]:
    """Each query's inner products with the gallery. At most `block_size` squared are held, or one row."""
    height = max(1, min(block_size, block_size**2 // len(gallery), len(queries)))
    rows = np.empty((height, len(gallery)))
    for first in range(0, len(queries), height):
        block = embeddings[queries[first : first + height]].astype(np.float64)
        for start in range(0, len(gallery), block_size):
            columns = slice(start, start + block_size)
            rows[: len(block), columns] = block @ embeddings[gallery[columns]].astype(np.float64).T
        yield from rows[: len(block)]


def _match_places(similarity: np.ndarray, matches: np.ndarray) -> np.ndarray:
    """Where the matches come, from 1. Of equally similar images, the earlier in the gallery is first."""
    contenders = similarity >= similarity[matches].min(initial=np.inf)
    return 1 + np.flatnonzero(matches[contenders][np.argsort(-similarity[contenders], kind="stable")])
