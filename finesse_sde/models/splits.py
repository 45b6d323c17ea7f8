"""Stratified splits in which a patient's assignment follows from a seeded hash of their ID.

Patients are ranked by hash within each stratum, and the ranking is cut into contiguous blocks.
Adding or removing a patient therefore moves only those next to a block's boundary.
"""

import hashlib
from collections.abc import Iterable

import numpy as np

from finesse_sde.models.target import Target

_TIME_BIN_COUNT = 3
_FRACTION_STREAM, _FOLD_STREAM, _SAMPLE_STREAM = range(3)


def hash_ids(study_ids: Iterable[str]) -> np.ndarray:
    """Return a 64-bit hash of each ID, equal on every platform and in every release."""
    digests = (hashlib.blake2b(study_id.encode(), digest_size=8).digest() for study_id in study_ids)
    return np.frombuffer(b"".join(digests), "<u8")


def choose_share(target: Target, share: float, seed: int) -> np.ndarray:
    """Return a mask of the fraction `share` of the patients, such as those to hold out."""
    return _rank_patients(target, seed, _FRACTION_STREAM) < int(len(target) * share)


def assign_folds(target: Target, folds: int, seed: int) -> np.ndarray:
    """Return each patient's fold, from 0."""
    return _rank_patients(target, seed, _FOLD_STREAM) * folds // len(target)


def sample_rows(target: Target, rows: np.ndarray, row_count: int, seed: int) -> np.ndarray:
    """Return an unstratified sample of at most `row_count` of the indices `rows`, in order."""
    draws, _ = _draw_uniform_pairs(target, seed, _SAMPLE_STREAM)
    return np.sort(rows[np.argsort(draws[rows], kind="stable")[:row_count]])


def _rank_patients(target: Target, seed: int, stream: int) -> np.ndarray:
    """Return ranks of which every contiguous block is stratified by event code and by time."""
    position, jitter = _draw_uniform_pairs(target, seed, stream)
    event = target.event.astype(np.int64)
    if target.time is not None:
        time_quantile = _compute_quantiles(event, 0.5, position, target.time)
        time_bin = (time_quantile * _TIME_BIN_COUNT).astype(np.int64)
        position = _compute_quantiles(event * _TIME_BIN_COUNT + time_bin, jitter, position)
    # One offset for each event code spaces its patients evenly, so every block gets its share.
    codes, code_index = np.unique(event, return_inverse=True)
    offsets = hash_ids(f"{seed}/{stream}/offset/{code}" for code in codes) / 2**64
    position = _compute_quantiles(event, offsets[code_index], position)
    return np.argsort(np.argsort(position, kind="stable"))


def _compute_quantiles(
    strata: np.ndarray, jitter: np.ndarray | float, *sort_keys: np.ndarray
) -> np.ndarray:
    """Return (rank + `jitter`) / size within each stratum. The last of `sort_keys` is primary.

    With uniform `jitter` the result is uniform even in a stratum of one patient.
    """
    sizes = np.bincount(strata)
    ranks = np.argsort(np.lexsort((*sort_keys, strata))) - (np.cumsum(sizes) - sizes)[strata]
    return (ranks + jitter) / sizes[strata]


def _draw_uniform_pairs(target: Target, seed: int, stream: int) -> np.ndarray:
    """Return two numbers in [0, 1) for each patient, by SplitMix64's finaliser of a salted ID."""
    ids = np.arange(len(target), dtype=np.uint64) if target.id_hashes is None else target.id_hashes
    state = ids + hash_ids(f"{seed}/{stream}/{index}" for index in range(2))[:, None]
    for shift, multiplier in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        state = (state ^ (state >> shift)) * multiplier
    return ((state ^ (state >> 31)) >> 32) / 2**32
