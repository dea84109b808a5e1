"""Build `PeriodData` from count matrices, for the validation checks and the tests."""

from datetime import date

import numpy as np
import polars as pl
from scipy import sparse
from sklearn.preprocessing import normalize

from dissensus.polarization import PeriodData
from dissensus.polarization.office import estimate_office_directions, sum_office_documents
from dissensus.simulation.language import LanguageModel, sample_speeches

PARTIES = ("left", "right")


def build_period(counts, labels, speakers=None, idf=1.0):
    """Return a period with `labels` and `speakers` per row. Its features are `counts * idf`, L2-normalized."""
    counts = sparse.csr_array(counts, dtype=np.int32)
    ids = [None] * len(labels) if speakers is None else [f"member-{index:04}" for index in speakers]
    rows = pl.DataFrame({"speaker_id": pl.Series(ids, dtype=pl.String), "party": np.where(labels, *PARTIES)})
    rows = rows.with_columns(
        speech_id=pl.int_range(pl.len()).cast(pl.String),
        speaker="speaker_id",
        is_minister=False,
        n_tokens=counts.sum(axis=1),
    )
    idf = np.broadcast_to(idf, counts.shape[1])
    weights = counts.astype(np.float32)
    weights.data *= idf[weights.indices]
    terms = pl.Series([f"term{column}" for column in range(counts.shape[1])])
    return PeriodData(rows, counts, idf, PARTIES, sparse.csr_array(normalize(weights)), terms)


class PeriodSimulator:
    """Simulate any number of periods for one set of speakers, `party_sizes` of them drawn from `model`."""

    def __init__(self, model, party_sizes, rng):
        self.model, self.rng, self.speakers = model, rng, model.draw_speakers(party_sizes, rng)
        self.idf = 1 + (model.log_frequencies.max() - model.log_frequencies) / 2

    @classmethod
    def from_seed(cls, seed, party_sizes=(40, 30), speaker_sd=0.5):
        """Draw a 500-word model with `speaker_sd`, and `party_sizes` speakers, from `seed`."""
        rng = np.random.default_rng(seed)
        return cls(LanguageModel.from_prior(500, speaker_sd, rng), party_sizes, rng)

    def simulate_period(self, separation, office=0.0, speech_counts=None, mean_length=60):
        """Return a period with the effects `separation` and `office`, and speeches of `mean_length` words on average.

        `speech_counts` is one number or one per speaker. By default it is Poisson, with 10 times the speech rate.
        """
        if speech_counts is None:
            speech_counts = self.rng.poisson(10 * self.speakers.speech_rates)
        speech_counts = np.broadcast_to(speech_counts, self.speakers.labels.shape)
        probabilities = self.model.compute_probabilities(self.speakers, separation, office)
        speeches = sample_speeches(probabilities, speech_counts, mean_length, self.rng)
        labels = self.speakers.labels[speeches.speakers]
        return build_period(speeches.count_words(len(self.idf)), labels, speeches.speakers, self.idf)


def learn_office_directions(periods, contrasts, design, seed):
    """Return the office directions of `periods` under their office `contrasts`, for ten folds, `design` and `seed`."""
    rng = np.random.default_rng(seed)
    sums = [
        sum_office_documents(
            period.pool_speakers(design.document_tokens, 10, seed, pl.lit(True)), contrast, rng
        )
        for period, contrast in zip(periods, contrasts, strict=True)
    ]
    return estimate_office_directions(sums, fold_count=10, term_count=len(periods[0].idf))


def build_series(values):
    """Return `values` as the rows of `polarization` for one measure, in complete years from 2001."""
    years = range(2001, 2001 + len(values))
    columns = {
        "period": [str(year) for year in years],
        "period_order": range(1, len(values) + 1),
        "value": np.asarray(values, float),
        "start_date": [date(year, 1, 1) for year in years],
        "end_date": [date(year, 12, 31) for year in years],
    }
    return pl.DataFrame(columns).with_columns(complete=True, thin=False)


def get_estimates(result):
    """Return the rows of the `polarization` table of the `PeriodResult` `result`, keyed by measure."""
    return {row["measure"]: row for row in result.tables["polarization"].iter_rows(named=True)}


def read_congress109(directory):
    """Read the phrase counts of the 109th Congress from `directory`, one row per Republican or Democrat."""
    members = pl.read_csv(directory / "congress109_members.csv").select("name", "party")
    counts = pl.read_csv(directory / "congress109_counts.csv.gz")
    table = members.join(counts, on="name", maintain_order="left").filter(pl.col("party").is_in(["R", "D"]))
    return build_period(table.drop("name", "party").to_numpy(), table["party"] == "D", range(table.height))
