"""Convert texts to a weighted matrix: tokenization, vocabulary and weighting."""

from dissensus.text.counts import TOKENIZER_VERSION, TermCounts, count_terms
from dissensus.text.vocabulary import (
    Vocabulary,
    count_document_frequencies,
    get_default_min_documents,
    merge_frequencies,
)
from dissensus.text.weighting import apply_max_abs_scaling, apply_tfidf, assemble_count_matrix

__all__ = [
    "TOKENIZER_VERSION",
    "TermCounts",
    "Vocabulary",
    "apply_max_abs_scaling",
    "apply_tfidf",
    "assemble_count_matrix",
    "count_document_frequencies",
    "count_terms",
    "get_default_min_documents",
    "merge_frequencies",
]
