import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dissensus.polarization.strata import compute_balanced_weights
from dissensus.polarization.training_samples import draw_training_sample, shuffle_labels
from validation.measures_data import PeriodSimulator


@settings(max_examples=10, deadline=None)
@given(st.integers(0, 1000), st.integers(1, 5))
def test_samples_weights_and_shuffles_are_balanced_in_every_stratum(seed, stratum_count):
    period, rng = PeriodSimulator.from_seed(seed).simulate_period(0), np.random.default_rng(seed)
    period.rows.insert_column(
        0, pl.Series("stratum", rng.integers(0, stratum_count, period.rows.height)).cast(pl.String)
    )
    pools = period.pool_speakers(50, 5, 0, pl.lit(True))
    sample = draw_training_sample(
        pools,
        pools.labels,
        rng.permutation(len(pools.labels)),
        folds=range(5),
        training_size=None,
        speaker_documents=2,
    )
    assert sample.size == pools.compute_capacity(2)
    for fold, rows in sample.rows_by_fold.items():
        first, second = pools.document_speakers[rows]
        assert pools.labels[first].all() and not pools.labels[second].any()
        assert np.array_equal(pools.strata[first], pools.strata[second])
        assert fold not in pools.folds[pools.document_speakers[rows]]
        assert len(np.unique(rows)) == rows.size
    signs = np.where(pools.labels, 1, -1)
    weights = compute_balanced_weights(pools.labels, pools.strata)
    assert np.bincount(pools.strata, signs * weights) == pytest.approx(0)
    shuffled, _ = shuffle_labels(pools, pools, rng)
    assert np.array_equal(np.bincount(pools.strata, shuffled), np.bincount(pools.strata, pools.labels))
