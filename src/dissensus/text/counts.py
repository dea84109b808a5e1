"""Count the terms of each text, with optional stop phrases and bigrams."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl
from scipy import sparse

from dissensus.errors import InputError
from dissensus.settings.speeches import TokenizerSettings
from dissensus.text.matrix_kernel import count_tokens_per_row, mask_phrases, sum_rows
from dissensus.text.ngrams import expand_character_ngrams, remove_unsegmented_phrases
from dissensus.text.tokenizer import is_term, tokenize_texts

TOKENIZER_VERSION = 2
"""Version 2 adds character n-grams and Turkish lowercasing. A pinned vocabulary needs the version that built it."""


@dataclass(frozen=True)
class TermCounts:
    """Counts with one row per text and one column per term. A row stores terms in order of first occurrence."""

    terms: pl.Series
    matrix: sparse.csr_array

    def resolve_rows(self, rows: np.ndarray | None) -> np.ndarray:
        """Convert `rows` (indices, a mask, or None for all) to indices that are safe for the unchecked kernels.

        Raises:
            IndexError: A row is out of range.
        """
        all_rows = np.arange(self.matrix.shape[0])
        return all_rows if rows is None else all_rows[np.asarray(rows)] if len(rows) else all_rows[:0]

    def count_tokens(self, rows: np.ndarray | None = None) -> np.ndarray:
        """Return the sum of each of `rows`, by default of all. SciPy's `sum` would first sort every row."""
        return sum_rows(self.matrix.indptr, self.matrix.data, self.resolve_rows(rows))

    def to_arrays(self) -> dict[str, np.ndarray]:
        """Serialize to numeric arrays of the smallest sufficient dtypes."""
        return {
            "terms": np.frombuffer((self.terms + "\n").str.join("").item().encode(), np.uint8),
            "indptr": self.matrix.indptr,
            "indices": self.matrix.indices.astype(np.min_scalar_type(len(self.terms))),
            "counts": self.matrix.data.astype(np.min_scalar_type(self.matrix.data.max(initial=0))),
        }

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        """Deserialize `arrays`, the result of `to_arrays`."""
        terms = pl.Series("term", [arrays["terms"].tobytes().decode()]).str.split("\n").explode().head(-1)
        counts = arrays["counts"].astype(np.int32)
        return cls(terms, build_csr(counts, arrays["indices"], arrays["indptr"], len(terms)))


def build_csr(data: np.ndarray, indices: np.ndarray, indptr: np.ndarray, width: int) -> sparse.csr_array:
    """Return a CSR matrix of `width` columns with int32 `indices` and `indptr`, as scikit-learn's SAG and SGD require.

    Raises:
        InputError: `data` has more entries than int32 can index.
    """
    if indptr[-1] > np.iinfo(np.int32).max:
        raise InputError(
            f"A period has {indptr[-1]:,} counts, over 2**31 - 1. Set a shorter speeches.period."
        )
    arrays = (data, indices.astype(np.int32, copy=False), indptr.astype(np.int32, copy=False))
    return sparse.csr_array(arrays, shape=(len(indptr) - 1, int(width)))


def count_terms(
    texts: pl.Series, settings: TokenizerSettings, paper: bool = False, version: int = TOKENIZER_VERSION
) -> TermCounts:
    """Tokenize `texts` and count their terms.

    Args:
        texts: One string per row. Null is treated as empty.
        settings: The stop words, and whether to use bigrams and character n-grams.
        paper: Use the paper's tokenization: scikit-learn's default tokens, except those that contain a digit.
        version: The version of the tokenization rules.

    Returns:
        The counts of every term that occurs.

    Raises:
        InputError: The counts exceed the int32 index range.
    """
    texts = texts.cast(pl.String)
    has_script_rules = version >= 2 and not paper
    use_ngrams = has_script_rules and settings.character_ngrams
    phrases = settings.stop_words
    if phrases:
        texts = remove_unsegmented_phrases(texts, phrases) if use_ngrams else texts
        if has_script_rules:  # A phrase is too short for its language to be detected.
            phrases = [*phrases, *(phrase.replace("I", "ı") for phrase in phrases if "I" in phrase)]
        # Tokenize the stop phrases with the texts, so that both use the same token IDs.
        texts = pl.concat([texts, pl.Series(phrases)])
    tokens, offsets, spellings = tokenize_texts(texts, paper, detect_turkish=has_script_rules)
    if use_ngrams:
        tokens, offsets, spellings = expand_character_ngrams(tokens, offsets, spellings)
    word_ids, words = _encode_dictionary(spellings)
    term_mask = is_term(words, paper)
    if not (phrases or settings.bigrams):
        return _count_words(tokens, offsets, word_ids, words, term_mask)

    tokens = word_ids[tokens]
    if (words == "").any():  # An isolated combining mark or joiner must not interrupt a phrase.
        tokens, offsets = _filter_tokens(tokens, offsets, (words != "").to_numpy()[tokens])
    if phrases:
        tokens, offsets = _mask_stop_phrases(tokens, offsets, len(phrases), len(words))
    tokens, offsets = _filter_tokens(tokens, offsets, np.append(term_mask, False)[tokens])
    bigrams = _count_bigrams(tokens, offsets, words) if settings.bigrams else None
    is_used = np.zeros(len(words), bool)
    is_used[tokens] = True
    unigrams = _count_words(tokens, offsets, np.arange(len(words)), words, is_used)
    if bigrams is None:
        return unigrams
    matrix = sparse.hstack([unigrams.matrix, bigrams.matrix], format="csr")
    terms = pl.concat([unigrams.terms, bigrams.terms])
    return TermCounts(terms, build_csr(matrix.data, matrix.indices, matrix.indptr, len(terms)))


def _encode_dictionary(values: pl.Series) -> tuple[np.ndarray, pl.Series]:
    """Return the index of each of `values` among the distinct values, and the distinct values."""
    encoded = values.to_arrow(compat_level=pl.CompatLevel.oldest()).dictionary_encode()
    # Arrow's `to_numpy` would import pandas.
    return np.from_dlpack(encoded.indices), pl.Series("term", encoded.dictionary)


def _filter_tokens(
    tokens: np.ndarray, offsets: np.ndarray, mask: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    return tokens[mask], offsets - np.searchsorted(np.flatnonzero(~mask), offsets)


def _mask_stop_phrases(
    tokens: np.ndarray, offsets: np.ndarray, phrase_count: int, word_count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Treat the last `phrase_count` rows as stop phrases, and return the other rows with their matches set to -1."""
    spans = np.column_stack([offsets[:-1], offsets[1:]])[-phrase_count:]
    spans = spans[spans[:, 0] < spans[:, 1]]
    spans = spans[np.argsort(tokens[spans[:, 0]])]
    span_offsets = np.searchsorted(tokens[spans[:, 0]], np.arange(word_count + 1))
    offsets = offsets[:-phrase_count]
    mask_phrases(tokens, offsets, spans, span_offsets)
    return tokens[: offsets[-1]], offsets


def _count_words(
    tokens: np.ndarray, offsets: np.ndarray, word_ids: np.ndarray, words: pl.Series, word_mask: np.ndarray
) -> TermCounts:
    """Count the `words` that `word_mask` selects. `tokens` is overwritten and resized, so it must have no views."""
    columns = np.where(word_mask, np.cumsum(word_mask) - 1, -1).astype(np.int32)[word_ids]
    counts = np.empty_like(tokens)
    indptr = count_tokens_per_row(tokens, offsets, columns, counts)
    for array in (tokens, counts):
        array.resize(indptr[-1], refcheck=False)  # SciPy would copy a slice.
    return TermCounts(words.filter(word_mask), build_csr(counts, tokens, indptr, word_mask.sum()))


def _count_bigrams(tokens: np.ndarray, offsets: np.ndarray, words: pl.Series) -> TermCounts:
    has_predecessor = np.ones(len(tokens) + 1, bool)
    has_predecessor[offsets] = False
    codes = np.roll(tokens, 1).astype(np.int64) * len(words) + tokens
    codes, offsets = _filter_tokens(codes, offsets, has_predecessor[:-1])
    bigram_ids, distinct_codes = _encode_dictionary(pl.Series(codes))
    terms = words.gather(distinct_codes // len(words)) + " " + words.gather(distinct_codes % len(words))
    return _count_words(bigram_ids.copy(), offsets, np.arange(len(terms)), terms, np.ones(len(terms), bool))
