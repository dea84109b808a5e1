import numpy as np
import polars as pl
from scipy import sparse

from benchmarks.baselines.sklearn_speeches import cross_validate
from benchmarks.corpus import build_corpus, compute_session_sizes, simulate_session, write_extra_sitting
from validation.reference_speeches import compute_reference_accuracies


def test_compute_session_sizes_matches_paper_and_scales_by_session():
    assert (sum(compute_session_sizes(1)), len(compute_session_sizes(1))) == (3_573_778, 78)
    assert compute_session_sizes(0.1) == compute_session_sizes(1)[:8]


def test_simulate_session_is_deterministic_with_realistic_lengths():
    speeches = simulate_session(3, 3000)
    assert speeches.equals(simulate_session(3, 3000))
    assert not speeches["text"].equals(simulate_session(4, 3000)["text"])
    word_counts = pl.Series(
        [len(text.split()) for text in speeches["text"]]
    )  # Conversion to str validates the UTF-8.
    assert 75 < word_counts.median() < 92 and 155 < word_counts.mean() < 205
    assert speeches["speech_id"].is_unique().all()
    assert speeches.group_by("speaker_id").agg(pl.n_unique("party"))["party"].max() == 1


def test_build_corpus_layouts_are_equal_and_precede_extra_sitting(tmp_path):
    first, *others = (
        pl.read_parquet(build_corpus(tmp_path, 0.0001, layout) / "*.parquet").sort("speech_id")
        for layout in ("sessions", "single-file", "small-files")
    )
    assert first.height == 358 and all(first.equals(other) for other in others)
    day = pl.read_parquet(write_extra_sitting(tmp_path, 0.0001, 1))
    assert day["date"].min() > first["date"].max() and day["session"][0] == first["session"].max()


def test_sklearn_baseline_matches_cross_val_score():
    rng = np.random.default_rng(1)
    labels = rng.random(200) < 0.4
    features = sparse.csr_matrix(rng.poisson(0.3 + 0.3 * np.outer(labels, rng.random(20))) / 4)
    scores, _ = cross_validate(features, labels)
    for name, expected in compute_reference_accuracies(features, labels, 1).items():
        np.testing.assert_allclose(scores[scores.classifier == name].accuracy, expected)
