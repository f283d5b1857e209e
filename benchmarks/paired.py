"""Scores from per-image counts, with paired bootstrap intervals."""

import numpy as np

RESAMPLES = 2000


def hits_and_chances(label, predicted, classes):
    """For one sample: two classes or masks. Summed over samples, their ratio is top-1, or each IoU."""
    if not label.ndim:
        return [[np.mean(predicted == label)], [1]]
    counted = label < classes
    pairs = np.bincount(classes * label[counted].astype(int) + predicted[counted], minlength=classes**2)
    confusion = pairs.reshape(classes, classes)
    return [confusion.diagonal(), confusion.sum(0) + confusion.sum(1) - confusion.diagonal()]


def scores_of(counts):
    """The score, then those of the resamples, which are the same for all counts of one length."""
    size = len(counts)
    draws = np.vstack(
        [np.ones(size), np.random.default_rng(0).multinomial(size, np.full(size, 1 / size), RESAMPLES)]
    )
    return 100 * ((draws @ counts[:, 0]) / np.where(draws @ counts[:, 1], draws @ counts[:, 1], 1)).mean(
        axis=1
    )


def interval(differences):
    low, high = np.percentile(differences[1:], [2.5, 97.5])
    return f"{differences[0]:+.2f} ({low:+.2f} to {high:+.2f})"
