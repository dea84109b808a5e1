"""Compare the vocabulary and CPU time of the TF-IDF pipeline with scikit-learn's, on real speeches."""

import time
from collections.abc import Iterator

import numpy as np
import polars as pl
from sklearn.feature_extraction.text import TfidfVectorizer

from dissensus.settings.speeches import TokenizerSettings
from dissensus.text import (
    Vocabulary,
    apply_tfidf,
    assemble_count_matrix,
    count_document_frequencies,
    count_terms,
)
from validation.metric import Metric, get_data_path

MIN_DOCUMENTS = 20
CORPORA = {"Lords 2017-19": "lords-2017-19/speeches.parquet", "Congreso": "congreso-2016-2019.parquet"}


def build_tfidf_matrix(texts, paper):
    """Return the vocabulary and TF-IDF matrix of `texts`. `paper` selects the paper's tokenization."""
    counts, rows = count_terms(texts, TokenizerSettings(), paper), np.arange(len(texts))
    vocabulary = Vocabulary.from_frequencies(count_document_frequencies(counts), len(texts), MIN_DOCUMENTS)
    return vocabulary, apply_tfidf(assemble_count_matrix([(counts, rows)], vocabulary, rows), vocabulary)


def _measure_cpu_time(function, *arguments):
    start_time = time.process_time()
    return function(*arguments), time.process_time() - start_time


def check_text_to_tfidf() -> Iterator[Metric]:
    """Yield the speedup over `TfidfVectorizer` and the number of vocabulary mismatches, per corpus."""
    for name, path in CORPORA.items():
        texts = pl.read_parquet(get_data_path(f"speeches/{path}"), columns=["text"])["text"].fill_null("")
        vectorizer = TfidfVectorizer(min_df=MIN_DOCUMENTS, dtype=np.float32)
        _, baseline_seconds = _measure_cpu_time(vectorizer.fit_transform, texts.to_list())
        for paper in (False, True):
            build_tfidf_matrix(texts.head(10), paper)  # Loads the compiled kernels.
            (vocabulary, _), seconds = _measure_cpu_time(build_tfidf_matrix, texts, paper)
            tokens = "the paper's" if paper else "default"
            yield Metric(
                f"{name}, {tokens} tokens: speedup over TfidfVectorizer", baseline_seconds / seconds, 10
            )
        expected_terms = pl.Series(list(vectorizer.vocabulary_))
        mismatches = set(expected_terms.filter(~expected_terms.str.contains(r"\d"))) ^ set(vocabulary.terms)
        yield Metric(f"{name}: terms in only one of the two vocabularies", len(mismatches), at_most=0)
