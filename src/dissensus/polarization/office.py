"""Separate the effect of office (government or opposition) on term frequencies from the effect of party.

The contrast between two parties' documents is modelled as `party + office_contrast * office`, where the office
contrast is 1 if only the first party governs, -1 if only the second does, and else 0. The office direction is the
slope of that regression over the periods near a change of government. It is estimated once for each fold, without
the speakers of that fold, and separately on two disjoint subsamples of the other speakers.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import timedelta

import numpy as np
import polars as pl
from scipy import sparse

from dissensus.polarization.documents import SpeakerPools

WINDOW = timedelta(days=3 * 365)
"""The direction is estimated within this distance of a change, where the party divide has had little time to move."""
_CONTRASTS = np.array([-1, 0, 1])
_MIN_Z_SCORE = 3


def compute_office_contrasts(rows: pl.DataFrame, parties: tuple[str, str]) -> pl.DataFrame:
    """Return the `office_contrast` of `parties` on each `date` of one period on which it is known, sorted by date.

    `rows` has `date`, `party` and `in_government`. On a day on which a party did not speak, its status is that of
    the last day on which it did or, before its first speech, of that speech.
    """
    status = pl.col("in_government").cast(pl.Float64)
    days = rows.drop_nulls("date").group_by("date")
    statuses = days.agg(
        status.filter(party=party).mean().round().alias(str(i)) for i, party in enumerate(parties)
    )
    first, second = (pl.col(name).forward_fill().backward_fill() for name in "01")
    return statuses.sort("date").select("date", office_contrast=(first - second).cast(pl.Int8)).drop_nulls()


def select_office_periods(days: pl.DataFrame) -> list[str]:
    """Return the sorted periods within `WINDOW` of a change in the office contrast; none if it never changes.

    `days` has `period`, `date` and `office_contrast`.
    """
    days = days.sort("date", "period")
    changes = days.with_columns(previous=pl.col("date").shift()).filter(pl.col("office_contrast").diff() != 0)
    periods: set[str] = set()
    for last_before, first_after in changes.select("previous", "date").iter_rows():
        periods.update(
            days.filter(pl.col("date").is_between(last_before - WINDOW, first_after + WINDOW))["period"]
        )
    return sorted(periods)


def sum_office_documents(pools: SpeakerPools, office_contrast: int, rng: np.random.Generator) -> pl.DataFrame:
    """Sum the speakers' mean documents by party, fold and subsample, for one period and office contrast.

    Both parties get the same total weight, the harmonic mean of their numbers of speakers, so that the topics of a
    period cancel in the contrast when periods are pooled.

    Args:
        pools: The speeches given under `office_contrast`. Both parties have speakers.
        office_contrast: -1, 0 or 1.
        rng: The generator that draws the documents.

    Returns:
        The nonzero sums as `office_contrast, label, fold, subsample, term, value`. The term index `len(pools.idf)`
        holds the sum of the weights.
    """
    party_sizes = np.bincount(pools.labels)
    speaker_weights = 2 * party_sizes.prod() / party_sizes.sum() / party_sizes[pools.labels.astype(int)]
    speakers = pools.document_speakers
    weights = (speaker_weights / np.bincount(speakers))[speakers]
    groups = (4 * pools.folds + 2 * pools.labels + pools.subsamples)[speakers]
    documents = sparse.hstack([pools.draw_documents(rng), np.ones((len(speakers), 1))], format="csr")
    sums = (sparse.csr_array((weights, (groups, np.arange(len(speakers))))) @ documents).tocoo()
    indices = {"label": sums.row // 2 % 2, "fold": sums.row // 4, "subsample": sums.row % 2, "term": sums.col}
    return (
        pl.DataFrame(indices)
        .cast(pl.Int32)
        .select(
            pl.lit(office_contrast, pl.Int32).alias("office_contrast"),
            pl.all(),
            value=sums.data.astype(np.float32),
        )
    )


def estimate_office_directions(
    sums: Iterable[pl.DataFrame], *, fold_count: int, term_count: int
) -> np.ndarray:
    """Estimate the office direction from the results of `sum_office_documents`.

    A term is included only if its office effect exceeds its party effect in magnitude, that is, if its contrast changes
    sign with the government. Otherwise a change in the party effect that coincides with the change of government would
    be attributed to office.

    Returns:
        An array of shape (`fold_count`, 2, `term_count`): for each fold, the estimates from the two subsamples of
        the speakers in all other folds. An estimate is zero if its speakers span no change.
    """
    totals = np.zeros((len(_CONTRASTS), 2, fold_count, 2, term_count + 1), np.float32)
    for frame in sums:
        contrasts, *indices = frame.drop("value").to_numpy().T
        totals[contrasts + 1, *indices] += frame["value"].to_numpy()
    directions = np.zeros((fold_count, 2, term_count), np.float32)
    for fold, subsample in np.ndindex(fold_count, 2):
        training = totals[..., subsample, :].sum(axis=2, where=(np.arange(fold_count) != fold)[:, None])
        observed = training[..., -1].min(axis=1) > 0
        if observed.sum() < 2:
            continue
        sizes = training[observed, :, -1]
        means = training[observed, :, :-1] / sizes[..., None]
        weights = 1 / np.sqrt((1 / sizes).sum(axis=1))
        office, party = np.polyfit(_CONTRASTS[observed], means[:, 1] - means[:, 0], deg=1, w=weights)
        directions[fold, subsample] = np.where(np.abs(office) > np.abs(party), office, 0)
    return directions


@dataclass(frozen=True)
class OfficeProjection:
    """Removes one fold's office direction from the scores of linear models that exclude that fold.

    The naive projection of coefficients w on an estimated direction o, `w.o / o.o`, is biased: noise inflates
    `o.o`, and speakers who are in both estimates inflate `w.o`. Here every product is taken between disjoint
    subsamples of speakers, which removes both biases (jackknife instrumental variables).
    """

    training_components: np.ndarray
    """Each training document's product with the two estimates, of shape (documents, 2)."""
    test_components: np.ndarray
    """Each test document's product with their mean."""
    squared_norm: float

    @classmethod
    def from_documents(
        cls, directions: np.ndarray, training: sparse.csr_array, test: sparse.csr_array
    ) -> OfficeProjection:
        """Project the `training` and `test` documents on one fold's `directions`, of shape (2, terms)."""
        # Without an office effect the product is noise around zero, and dividing by it would add noise to the scores.
        noise_variances = np.diff(directions.astype(np.float64), axis=0) ** 2 / 2
        standard_error = np.sqrt((noise_variances**2).sum() / 3)
        squared_norm = max(directions.prod(axis=0, dtype=np.float64).sum(), _MIN_Z_SCORE * standard_error)
        return cls(training @ directions.T, test @ directions.mean(axis=0), float(squared_norm))

    def compute_office_scores(
        self, rows: np.ndarray, duals: np.ndarray, subsamples: np.ndarray
    ) -> np.ndarray:
        """Return the part of each test document's score that is due to office.

        Args:
            rows: The indices of the model's training documents.
            duals: Their signed dual coefficients: the model's coefficients are `duals @ training[rows]`.
            subsamples: The subsample of each one's speaker.
        """
        if not self.squared_norm:
            return np.zeros(len(self.test_components))
        components = self.training_components[rows]
        center = components.mean(axis=0)
        crossed = (components - center)[np.arange(len(rows)), 1 - subsamples]
        return (duals * crossed).sum() / self.squared_norm * (self.test_components - center.mean())
