"""The numba kernel that generates simulated speeches as UTF-8 bytes."""

# ruff: noqa: NPY002  (numba has a separate legacy generator for each thread)
import numpy as np
from numba import njit

ZIPF_CUTOFF_RANK = 2400
"""Frequency falls as 1 / rank up to this rank and as its square beyond, so the vocabulary grows by Heaps' law."""
REPEAT_FRACTION, TOPIC_FRACTION, SPEAKER_FRACTION = 0.22, 0.06, 0.015
"""Fractions of tokens that repeat an earlier token of the speech, and that are specific to its topic or speaker."""
MAX_TOKEN_BYTES = 24
"""The maximum size of a word with its punctuation."""


@njit(cache=True, nogil=True)
def _sample_keyed_rank(key, size, min_rank, max_rank):
    """Sample one of the `size` ranks that hashing assigns to `key`, a topic, speaker or party, with skewed weights."""
    hashed = np.uint64(key * 1000 + int(size * np.random.random() ** 2)) * np.uint64(0x9E3779B97F4A7C15)
    hashed = (hashed ^ (hashed >> np.uint64(29))) * np.uint64(0xBF58476D1CE4E5B9)
    return min_rank + int((max_rank - min_rank) * (float(hashed >> np.uint64(11)) / 2.0**53) ** 2)


@njit(cache=True, nogil=True)
def _sample_zipf_rank():
    head_mass = np.log(ZIPF_CUTOFF_RANK / 1.2)
    cumulative_mass = np.random.random() * (head_mass + 1)
    return (
        int(1.2 * np.exp(cumulative_mass)) - 1
        if cumulative_mass < head_mass
        else int(ZIPF_CUTOFF_RANK / (head_mass + 1 - cumulative_mass + 1e-9))
    )


@njit(cache=True, nogil=True)
def _append_bytes(text, end, content):
    for index in range(len(content)):
        text[end + index] = content[index]
    return end + len(content)


@njit(cache=True, nogil=True)
def generate_speech_bytes(seed, lengths, topics, speakers, leanings, separation, era, spellings, sizes):
    """Return the concatenated UTF-8 bytes of one speech per element of `lengths`, and their offsets.

    `lengths` (in words), `topics`, `speakers` and `leanings` have one element per speech. A leaning is the probability
    that a partisan token is one of the first party's. `separation` is the fraction of partisan tokens, and `era`
    selects their ranks. `spellings` and `sizes` hold the bytes and the byte count of each rank's word.
    """
    np.random.seed(seed)
    text, offsets = np.empty(lengths.sum() * MAX_TOKEN_BYTES, np.uint8), np.zeros(len(lengths) + 1, np.int64)
    ranks, end = np.empty(lengths.max(), np.int64), 0
    for speech, length in enumerate(lengths):
        is_capitalized = True
        for position in range(length):
            source_draw = np.random.random()
            if source_draw < TOPIC_FRACTION:
                rank = _sample_keyed_rank(10**6 + topics[speech], 120, 200, 9000)
            elif source_draw < TOPIC_FRACTION + SPEAKER_FRACTION:
                rank = _sample_keyed_rank(10 + speakers[speech], 150, 20, 2500)
            elif source_draw < TOPIC_FRACTION + SPEAKER_FRACTION + separation:
                rank = _sample_keyed_rank(
                    10**5 + 2 * era + (np.random.random() < leanings[speech]), 200, 40, 3000
                )
            elif source_draw > 1 - REPEAT_FRACTION and position > 5:
                rank = ranks[int(position * np.random.random())]
            else:
                rank = _sample_zipf_rank() % len(sizes)
            ranks[position] = rank
            for index in range(sizes[rank]):
                text[end + index] = spellings[rank, index]
            if is_capitalized or (rank > 30 and rank % 9 == 0):
                text[end] -= 32
            end += sizes[rank]

            punctuation_draw = np.random.random()
            is_capitalized = punctuation_draw < 0.045 or position == length - 1
            if is_capitalized:
                end = _append_bytes(text, end, b"?" if punctuation_draw < 0.005 else b".")
            elif punctuation_draw < 0.095:
                end = _append_bytes(text, end, b",")
            elif punctuation_draw < 0.098:
                end = _append_bytes(text, end, b"\xe2\x80\x99s")  # A typographic apostrophe.
            elif punctuation_draw < 0.1:
                end = _append_bytes(text, end, b" \xe2\x80\x94")  # A dash.
            elif punctuation_draw < 0.108:
                end = _append_bytes(
                    text, end, b" \xc2\xa3" if punctuation_draw < 0.101 else b" 1"
                )  # Pounds, or a plain number.
                for _ in range(3):
                    text[end] = ord("0") + int(10 * np.random.random())
                    end += 1
            if position < length - 1:
                end = _append_bytes(text, end, b" ")
        offsets[speech + 1] = end
    return text[:end], offsets
