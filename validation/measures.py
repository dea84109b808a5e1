"""Check the speech measures on real data against scikit-learn, a published estimate, and permuted labels."""

import re
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
from scipy import sparse
from scipy.special import expit
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import MaxAbsScaler, OneHotEncoder

import dissensus
from dissensus.polarization.leave_out import estimate_leave_out
from dissensus.polarization.solvers.logistic import LogisticProblem, fit_logistic
from dissensus.simulation.speeches import simulate_parliament
from validation.measures_data import read_congress109
from validation.metric import Metric, get_data_path
from validation.reference_speeches import compute_reference_accuracies

PARTIES = ["conservative", "labour"]
SEED = 1


def _read_lords(directory="lords"):
    speeches = pl.read_parquet(get_data_path(f"speeches/{directory}/*.parquet"))
    return speeches.filter(pl.col("party").is_in(PARTIES), pl.col("text").str.len_chars() >= 40)


def _compute_tables(speeches, names=("polarization",), **settings):
    results = dissensus.measure_speeches(speeches, parties=PARTIES, seed=SEED, workers=1, **settings)
    return [pl.from_arrow(results.table(name)) for name in names]


def _iter_reference_matrices(speeches):
    """Yield each session of `speeches` with the paper's float64 features and labels, using only scikit-learn."""
    terms = CountVectorizer(min_df=200).fit(speeches["text"]).get_feature_names_out()
    vectorizer = CountVectorizer(vocabulary=[term for term in terms if not re.search(r"\d", term)])
    for (session,), rows in speeches.group_by("session", maintain_order=True):
        counts = MaxAbsScaler().fit_transform(vectorizer.transform(rows["text"]))
        has_title = rows["debate"].is_not_null().to_numpy()[:, None]
        debates = OneHotEncoder().fit_transform(rows.select(pl.col("debate").fill_null("")).to_numpy())
        features = sparse.hstack([counts, debates.multiply(has_title)], format="csr")
        yield session, features, (rows["party"] == PARTIES[0]).to_numpy()


def check_preset_against_scikit_learn():
    """Yield the largest differences between the preset's accuracies and scikit-learn's, with identical folds."""
    speeches, names = _read_lords(), ("polarization", "classifier_scores", "speech_scores")
    series, scores, speech_scores = _compute_tables(
        speeches, names, preset="peterson-spirling", solver="scikit-learn"
    )
    # Folds depend on the row order, which `speech_scores` records.
    speeches = speech_scores.select("speech_id").join(speeches, on="speech_id", maintain_order="left")
    series, errors, classifier_errors = series.filter(measure="speech_accuracy"), [], []
    for session, features, labels in _iter_reference_matrices(speeches):
        expected = compute_reference_accuracies(features, labels, SEED)
        errors.append(
            abs(series.filter(period=session)["value"].item() - max(map(np.mean, expected.values())))
        )
        for name, accuracies in expected.items():
            actual = scores.filter(period=session, classifier=name)["accuracy"].mean()
            classifier_errors.append(abs(actual - accuracies.mean()))
    yield Metric(f"max error of speech_accuracy in {len(errors)} Lords sessions", max(errors), at_most=0.005)
    yield Metric("max error of any classifier", max(classifier_errors), at_most=0.005)
    yield Metric("mean speech_accuracy", series["value"].mean())


def check_real_parties():
    """Yield each measure's mean and placebo on the Lords, its trend, and the transfer across the 2010 change."""
    series, changes = _compute_tables(_read_lords(), ("polarization", "changes"), body="uk-lords")
    full = series.filter("complete", ~pl.col("thin"))
    for (name,), rows in full.group_by("measure", maintain_order=True):
        yield Metric(f"mean {name}", rows["value"].mean())
        yield Metric(f"mean placebo of {name}", rows["placebo"].mean())
    headline = full.filter(measure="new_speaker_accuracy")
    yield Metric(
        "max distance of the headline's placebo from 0.5",
        (headline["placebo"] - 0.5).abs().max(),
        at_most=0.025,
    )
    label = f"share of {headline.height} full sessions whose interval is above the placebo"
    yield Metric(label, (headline["low"] > headline["placebo"]).mean(), at_least=0.9)
    yield Metric("training size", headline["n_training"].max())
    for name, bars in (("transfer_accuracy", (None, 0.5)), ("office_adjusted_transfer", (0.47, None))):
        yield Metric(
            f"{name} in 2010-12", series.filter(measure=name, period="2010-12")["value"].item(), *bars
        )
    for name, estimate, p_value in (
        changes.filter(kind="trend").select("measure", "estimate", "p_value").rows()
    ):
        yield Metric(f"trend per decade of {name} (p = {p_value:.2g})", estimate)


def check_thinned_periods():
    """Yield the effect of a party's share and of speech length, in random periods of the Lords' 2017-19 session."""
    speeches, differences, placebos = _read_lords("lords-2017-19").drop("date"), [], []
    for seed in range(3):
        rng = np.random.default_rng(seed)
        # Periods 0 and 3 stay as they are, 1 and 4 lose Labour speeches, and 2 and 5 lose tokens.
        periods, random_values = rng.integers(6, size=speeches.height), rng.random(speeches.height)
        is_labour = (speeches["party"] == "labour").to_numpy()
        keep_share = 0.15 / 0.85 * (1 - is_labour.mean()) / is_labour.mean()
        texts = [
            " ".join(word for word in text.split() if rng.random() < 1 / 3) if period % 3 == 2 else text
            for text, period in zip(speeches["text"], periods, strict=True)
        ]
        thinned = speeches.with_columns(text=pl.Series(texts), session=(2001 + periods).astype(str))
        thinned = thinned.filter(~(is_labour & (periods % 3 == 1) & (random_values > keep_share)))
        series = _compute_tables(thinned, min_characters=0)[0].filter(measure="new_speaker_accuracy")
        means = series["value"].to_numpy().reshape(2, 3).mean(axis=0)
        differences.append(means[1:] - means[0])
        placebos += series["placebo"].to_list()
    share_effect, length_effect = np.mean(differences, axis=0)
    yield Metric("effect of thinning Labour to 15% of speeches, over 6 periods", share_effect, -0.02, 0.02)
    yield Metric("effect of keeping a third of the tokens, over 6 periods", length_effect, -0.03, 0.03)
    yield Metric(
        "max distance of 18 placebos from 0.5", np.abs(np.subtract(placebos, 0.5)).max(), at_most=0.025
    )


def check_office_adjustment():
    """Yield `office_adjusted_accuracy` in simulated parliaments with office words, against controls without them."""

    def compute_mean(separation, office, measure, seed):
        parliament = simulate_parliament([separation] * 6, office=office, government_changes=[3], seed=seed)
        with tempfile.TemporaryDirectory() as directory:
            parliament.governments.write_csv(path := Path(directory, "governments.csv"))
            results = dissensus.measure_speeches(parliament.speeches, governments=str(path), workers=1)
        return results.frame("polarization").filter(measure=measure)["value"].mean()

    for seed in range(3):
        adjusted = compute_mean(0, 0.8, "office_adjusted_accuracy", seed)
        yield Metric(f"seed {seed}: office words only", adjusted, 0.47, 0.53)
        adjusted, expected = (
            compute_mean(0.5, 0.8, "office_adjusted_accuracy", seed),
            compute_mean(0.5, 0, "new_speaker_accuracy", seed),
        )
        yield Metric(
            f"seed {seed}: with party words, minus {expected:.3f} without office",
            adjusted - expected,
            -0.04,
            0.04,
        )


def check_shuffled_parties():
    """Yield the mean measures on the Lords with parties permuted among speakers."""
    speeches, rng = _read_lords(), np.random.default_rng(SEED)
    speakers = speeches.group_by("speaker_id").agg(pl.col("party").first()).sort("speaker_id")
    permuted = speakers.with_columns(pl.col("party").gather(rng.permutation(speakers.height)))
    (series,) = _compute_tables(speeches.drop("party").join(permuted, on="speaker_id"))
    means = dict(series.group_by("measure").agg(pl.col("value").mean()).iter_rows())
    yield Metric("mean new_speaker_accuracy", means["new_speaker_accuracy"], 0.475, 0.525)
    yield Metric("mean leave_out", means["leave_out"], 0.499, 0.501)
    yield Metric("mean speech_accuracy", means["speech_accuracy"])


def check_period_size():
    """Yield the difference in accuracy between random periods of 6,000 and of 1,600 speeches."""
    sizes, is_large = [6000] * 4 + [1600] * 8, pl.col("n_speeches") > 3000
    speeches = _read_lords("lords-2017-19").sample(sum(sizes), shuffle=True, seed=SEED).drop("date")
    sessions = np.repeat([str(2001 + index) for index in range(len(sizes))], sizes)
    (series,) = _compute_tables(speeches.with_columns(session=sessions))
    for name, tolerance in (("new_speaker_accuracy", 0.02), ("speech_accuracy", None)):
        large, small = (series.filter(mask, measure=name)["value"].mean() for mask in (is_large, ~is_large))
        label = f"{name}: 6,000 speeches ({large:.3f}) against 1,600 ({small:.3f})"
        yield Metric(label, abs(large - small), at_most=tolerance)


def check_congress():
    """Yield `leave_out` and its placebo for the 109th Congress."""
    estimate = estimate_leave_out(read_congress109(get_data_path("reference/congress109")), 20, SEED)
    yield Metric("leave_out of the 109th Congress", estimate.value, 0.60364, 0.60374)
    yield Metric("placebo of leave_out", estimate.placebo)


def check_logistic_solver():
    """Yield the largest difference between the batched solver's probabilities and scikit-learn's."""
    speeches = _read_lords("lords-2017-19")
    features = TfidfVectorizer(min_df=5).fit_transform(speeches["text"])
    labels, rng = (speeches["party"] == PARTIES[0]).to_numpy(), np.random.default_rng(SEED)
    speakers = speeches["speaker_id"].rank("dense").to_numpy()
    targets, errors = (labels, (rng.random(speakers.max() + 1) < 0.5)[speakers]), []
    problems = [LogisticProblem(rng.permutation(len(y))[:size], y) for size in (500, 35_000) for y in targets]
    for problem, solution in zip(problems, fit_logistic(features, problems), strict=True):
        model = LogisticRegression(alpha=1 / 3, class_weight="balanced", solver="newton-cg", tol=1e-9)
        expected = model.fit(features[problem.rows], problem.labels[problem.rows]).predict_proba(features)[
            :, 1
        ]
        errors.append(np.abs(expit(solution.log_odds) - expected).max())
    yield Metric(
        f"max error of a probability, {len(labels):,} speeches and 4 fits", max(errors), at_most=0.001
    )


def check_boosted_trees():
    """Yield `boosted_accuracy` and `speech_accuracy` on the Lords. Three folds take 20% of the time of ten."""
    (series,) = _compute_tables(_read_lords(), boosted=True, folds=3)
    values = series.filter(~pl.col("thin")).pivot("measure", index="period", values="value")
    yield Metric(f"mean boosted_accuracy over {values.height} sessions", values["boosted_accuracy"].mean())
    yield Metric("mean speech_accuracy", values["speech_accuracy"].mean())
    yield Metric("their correlation", values.select(pl.corr("boosted_accuracy", "speech_accuracy")).item())
