import numpy as np
import polars as pl
import pytest
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.preprocessing import maxabs_scale

from dissensus.settings.speeches import TokenizerSettings
from dissensus.text import (
    Vocabulary,
    apply_max_abs_scaling,
    apply_tfidf,
    assemble_count_matrix,
    count_document_frequencies,
    count_terms,
    get_default_min_documents,
    merge_frequencies,
)


@pytest.fixture(scope="module")
def corpus():
    """Return the texts, vocabulary and count matrix of 90% of the rows of three partitions, shuffled."""
    rng = np.random.default_rng(1)
    words = np.array(["".join(word) for word in rng.choice(list("abcdeñóλж"), (9000, 6))])
    texts = [" ".join(words[rng.zipf(1.1, rng.integers(0, 300)) % len(words)]) for _ in range(600)]
    parts, selected_texts = [], []
    for part in (texts[:100], texts[100:101], texts[101:]):
        rows = rng.permutation(len(part))[: len(part) * 9 // 10]
        parts.append((count_terms(pl.Series(part), TokenizerSettings()), rows))
        selected_texts += [part[row] for row in rows]
    frequencies = merge_frequencies(count_document_frequencies(*part) for part in parts)
    vocabulary = Vocabulary.from_frequencies(frequencies, len(selected_texts), min_documents=3)
    order = rng.permutation(len(selected_texts))
    return [selected_texts[row] for row in order], vocabulary, assemble_count_matrix(parts, vocabulary, order)


def test_assemble_count_matrix_matches_count_vectorizer(corpus):
    texts, vocabulary, counts = corpus
    vectorizer = CountVectorizer(min_df=3)
    expected = vectorizer.fit_transform(texts).sorted_indices()
    assert vocabulary.terms.to_list() == vectorizer.get_feature_names_out().tolist()
    assert len(vocabulary) > 4096
    assert counts.indices.dtype == counts.indptr.dtype == np.int32
    for part in ("indptr", "indices", "data"):
        np.testing.assert_array_equal(getattr(counts, part), getattr(expected, part))


def test_apply_tfidf_matches_tfidf_vectorizer(corpus):
    texts, vocabulary, counts = corpus
    weights = apply_tfidf(counts, vocabulary)
    assert weights.dtype == np.float32
    assert abs(weights - TfidfVectorizer(min_df=3).fit_transform(texts)).max() < 1e-7


def test_apply_max_abs_scaling_matches_scikit_learn(corpus):
    counts = corpus[2][:4]
    weights = apply_max_abs_scaling(counts, pl.Series(["Tax", None, "Health", "Tax"]))
    expected = maxabs_scale(np.hstack([counts.toarray(), [[0, 1], [0, 0], [1, 0], [0, 1]]]))
    assert (weights.dtype, weights.indices.dtype) == (np.float32, np.int32)
    np.testing.assert_allclose(weights.toarray(), expected, atol=1e-7)
    assert apply_max_abs_scaling(counts, pl.Series([None] * 4)).shape == counts.shape


def test_vocabulary_round_trips_through_frame(corpus):
    vocabulary = corpus[1]
    restored = Vocabulary.from_frame(vocabulary.to_frame().reverse())
    assert restored.document_count == vocabulary.document_count
    assert restored.to_frame().equals(vocabulary.to_frame())


def test_assemble_count_matrix_accepts_empty_input():
    vocabulary = Vocabulary.from_frame(Vocabulary.from_frequencies(merge_frequencies([]), 0, 5).to_frame())
    assert apply_tfidf(assemble_count_matrix([], vocabulary, np.arange(0)), vocabulary).shape == (0, 0)
    counts = count_terms(pl.Series(["some words"]), TokenizerSettings())
    assert assemble_count_matrix([(counts, np.arange(1))], vocabulary, np.arange(1)).shape == (1, 0)


def test_assemble_count_matrix_rejects_invalid_indices(corpus):
    counts = count_terms(pl.Series(["some", "words"]), TokenizerSettings())
    with pytest.raises(IndexError):
        assemble_count_matrix([(counts, np.array([2]))], corpus[1], np.arange(1))
    with pytest.raises(ValueError, match="permutation"):
        assemble_count_matrix([(counts, np.arange(2))], corpus[1], np.array([1, 1]))


@pytest.mark.parametrize(
    ("speech_count", "expected"), [(100, 5), (1_786_889, 100), (3_573_778, 200), (10**7, 200)]
)
def test_default_min_documents_scales_with_corpus_size(speech_count, expected):
    assert get_default_min_documents(speech_count) == expected


def test_count_tokens_sums_the_selected_rows():
    counts = count_terms(pl.Series(["aye aye no", None, "no"]), TokenizerSettings())
    assert counts.count_tokens().tolist() == [3, 0, 1]
    assert counts.count_tokens(np.array([2, 0])).tolist() == [1, 3]
