"""Relate the terms of roll-call descriptions to the dimensions, and label each dimension."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl
from scipy import sparse
lazy from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

from dissensus.settings.speeches import TokenizerSettings
from dissensus.text import Vocabulary, assemble_count_matrix, count_document_frequencies, count_terms
from dissensus.votes.lasso_kernel import fit_gamma_lasso

_MIN_DESCRIPTIONS = 20
_MIN_DOCUMENT_COUNT = 5
_MIN_DOCUMENT_SHARE = 0.005
_MAX_DOCUMENT_SHARE = 0.5
_TERMS_PER_BATCH = 200
_TERMS_PER_LABEL = 4
_STRONG_SHARE = 0.1
_MIN_STRONG_COVERAGE = 0.1
"""The share of a dimension's strongest roll calls that must contain a term of its label."""
_MIN_LIFT = 1.5
_MIN_Z_SCORE = 4
"""Allows for testing thousands of (term, dimension) pairs."""


@dataclass(frozen=True)
class WordRegressionProblem:
    """The terms to regress on the dimensions. Rows are roll calls, sorted by period."""

    terms: pl.Series
    occurrences: sparse.csc_array
    """1 where a description contains the term."""
    lengths: np.ndarray
    period_index: np.ndarray
    dimensions: np.ndarray
    covariates: np.ndarray
    """Loading x salience, centred within each period and scaled to unit variance."""
    strengths: np.ndarray
    """The absolute value of loading x salience."""

    def split_into_batches(self) -> list[WordRegressionProblem]:
        """Return subproblems of about equal cost. A term's coefficients do not depend on its batch."""
        count = -(-len(self.terms) // _TERMS_PER_BATCH)
        return [
            replace(self, terms=self.terms[start::count], occurrences=self.occurrences[:, start::count])
            for start in range(count)
        ]


def _get_min_document_count(description_count: int) -> int:
    return max(_MIN_DOCUMENT_COUNT, round(_MIN_DOCUMENT_SHARE * description_count))


def build_word_problem(salient_loadings: pl.DataFrame) -> WordRegressionProblem | None:
    """Tokenize the descriptions in `salient_loadings`, and standardize its loadings.

    Its columns are `roll_call`, `period`, `description` and one per dimension, named by number.
    Returns None if there are fewer than 20 descriptions, no frequent term or no dimension that varies.
    """
    frame = salient_loadings.sort("period", "roll_call")
    counts = count_terms(frame["description"], TokenizerSettings(stop_words=sorted(ENGLISH_STOP_WORDS)))
    lengths = np.diff(counts.matrix.indptr)
    rows = np.flatnonzero(lengths)
    if len(rows) < _MIN_DESCRIPTIONS:
        return None
    frequencies = count_document_frequencies(counts).filter(
        pl.col("n_speeches") <= _MAX_DOCUMENT_SHARE * len(rows)
    )
    vocabulary = Vocabulary.from_frequencies(frequencies, len(rows), _get_min_document_count(len(rows)))
    period_index = frame["period"].gather(rows).rle_id().to_numpy().astype(np.int64)
    columns = [name for name in frame.columns if name.isdecimal()]
    loadings = frame.select(columns).to_numpy().astype(np.float64)[rows]
    sums = np.add.reduceat(loadings, np.unique(period_index, return_index=True)[1])
    centred = loadings - (sums / np.bincount(period_index)[:, None])[period_index]
    has_variance = centred.std(axis=0) > 1e-9 * np.abs(loadings).max(initial=0)
    if not len(vocabulary) or not has_variance.any():
        return None
    occurrences = assemble_count_matrix([(counts, rows)], vocabulary, np.arange(len(rows))).sign().tocsc()
    covariates = centred[:, has_variance] / centred[:, has_variance].std(axis=0)
    dimensions = np.array(columns, np.int32)[has_variance]
    return WordRegressionProblem(
        vocabulary.terms,
        occurrences,
        lengths[rows],
        period_index,
        dimensions,
        covariates,
        np.abs(loadings[:, has_variance]),
    )


def regress_words(problem: WordRegressionProblem) -> pl.DataFrame:
    """Return the non-zero coefficients of `problem` as `dimension, term, coefficient`.

    A resolution that recurs each year with the same votes is perfectly separable, so its rare terms would get the
    largest coefficients. A ridge equal to the minimum document count halves those, and has a negligible effect on
    frequent terms.
    """
    ridge = _get_min_document_count(len(problem.lengths))
    coefficients = fit_gamma_lasso(
        problem.occurrences, problem.covariates, problem.lengths, problem.period_index, ridge
    ).T
    rows, columns = coefficients.nonzero()
    return pl.DataFrame(
        {
            "dimension": problem.dimensions[rows],
            "term": problem.terms.gather(columns),
            "coefficient": coefficients[rows, columns],
        }
    )


def label_dimensions(poles: pl.DataFrame, problem: WordRegressionProblem | None) -> pl.DataFrame:
    """Return the table `dimension_labels`, from `VoteModelResult.poles` and the terms of `problem`, if any."""
    words = find_dimension_words(problem) if problem else {}
    label = pl.format("{} vs. {} ({})", "negative_pole", "positive_pole", "peak_periods")
    return poles.with_columns(
        words=pl.Series(
            [", ".join(words.get(number, ())) or None for number in poles["dimension"]], dtype=pl.String
        )
    ).with_columns(label=pl.concat_str(label, "words", separator=": ", ignore_nulls=True))


def find_dimension_words(problem: WordRegressionProblem) -> dict[int, list[str]]:
    """Return, by dimension of `problem`, the terms overrepresented in its top roll calls, most significant first.

    The top roll calls have the largest absolute loading x salience, regardless of sign. A term must be
    common among them, and more so than among the other roll calls of their periods, by a Cochran-Mantel-Haenszel test.
    """
    is_strong = problem.strengths >= np.quantile(problem.strengths, 1 - _STRONG_SHARE, axis=0)
    rows = np.arange(len(is_strong))
    periods = sparse.csr_array((np.ones(len(rows)), (problem.period_index, rows)))
    sizes = np.bincount(problem.period_index)[:, None]
    rates, strong_counts = (periods @ problem.occurrences).toarray() / sizes, periods @ is_strong
    observed, expected = problem.occurrences.T @ is_strong.astype(float), rates.T @ strong_counts
    variance = (rates * (1 - rates)).T @ (strong_counts * (sizes - strong_counts) / np.maximum(sizes - 1, 1))
    z_scores = (observed - expected) / np.sqrt(variance + 1e-9)
    is_selected = (
        (z_scores > _MIN_Z_SCORE)
        & (observed >= _MIN_STRONG_COVERAGE * is_strong.sum(axis=0))
        & (observed >= _MIN_LIFT * expected)
    )
    return {
        int(dimension): problem.terms.gather(order[selected[order]][:_TERMS_PER_LABEL]).to_list()
        for dimension, selected, order in zip(
            problem.dimensions, is_selected.T, np.argsort(-z_scores.T, kind="stable"), strict=True
        )
    }
