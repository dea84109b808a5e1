import threading
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score, confusion_matrix
from sklearn.model_selection import StratifiedKFold, cross_val_predict, cross_val_score
from sklearn.naive_bayes import ComplementNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

import dissensus
from dissensus.pipeline.executor import ThreadExecutor
from dissensus.polarization import SamplingDesign, measure_period
from dissensus.polarization.solvers.classifiers import Trainer
from dissensus.settings.speeches import MeasureSettings
from dissensus.simulation.speeches import simulate_parliament
from dissensus.text import apply_max_abs_scaling
from dissensus.threads import map_in_threads
from validation.measures_data import PeriodSimulator, get_estimates
from validation.reference_speeches import build_reference_classifiers, compute_reference_accuracies

SEED = 3
DESIGN = SamplingDesign(document_tokens=60, speaker_documents=4, training_size=100, office_training_size=100)
CONFUSION_COLUMNS = ["true_negatives", "false_positives", "false_negatives", "true_positives"]


@pytest.fixture(scope="module")
def simulator():
    return PeriodSimulator.from_seed(2)


@pytest.fixture(scope="module")
def period(simulator):
    return simulator.simulate_period(0.8)


@pytest.fixture(scope="module")
def result(period):
    return measure_period(period, MeasureSettings(top_terms=10, solver="scikit-learn"), DESIGN, SEED)


def predict_reference_probabilities(period, **options):
    model = LogisticRegression(class_weight="balanced", random_state=SEED, **options)
    splitter = StratifiedKFold(10, shuffle=True, random_state=SEED)
    return cross_val_predict(model, period.features, period.labels, cv=splitter, method="predict_proba")[:, 1]


def test_speech_accuracy_is_maximum_of_reference_classifiers(period, result):
    expected, scores = (
        compute_reference_accuracies(period.features, period.labels, SEED),
        result.tables["classifier_scores"],
    )
    assert set(scores["classifier"]) == set(expected)
    for name, accuracies in expected.items():
        assert scores.filter(classifier=name)["accuracy"].to_numpy() == pytest.approx(accuracies)
    best, row = (
        max(expected, key=lambda name: expected[name].mean()),
        get_estimates(result)["speech_accuracy"],
    )
    assert (row["classifier"], row["value"]) == (best, pytest.approx(expected[best].mean()))


def test_cross_validate_accepts_dense_matrix_and_classifier_subset(period):
    cross_validation = Trainer(SEED, is_batched=False).cross_validate(
        period.features.toarray(), period.labels, 4, ["sag"]
    )
    assert list(cross_validation.scores) == ["sag"]
    expected = compute_reference_accuracies(period.features, period.labels, SEED, folds=4)["sag"]
    assert cross_validation.compute_accuracy("sag") == pytest.approx(expected.mean())


def test_confusion_counts_use_first_party_as_positive_class(period, result):
    predictions = predict_reference_probabilities(period, solver="sag", alpha=5, tol=0.1) > 0.5
    held_out = result.tables["speech_scores"]["fold"].to_numpy() == 4
    row = result.tables["classifier_scores"].filter(classifier="sag", fold=4)
    labels, predictions = period.labels[held_out], predictions[held_out]
    assert (
        list(row.select(CONFUSION_COLUMNS).row(0)) == confusion_matrix(labels, predictions).ravel().tolist()
    )
    assert row["balanced_accuracy"].item() == pytest.approx(balanced_accuracy_score(labels, predictions))


def test_speech_probabilities_are_out_of_fold(period, result):
    expected = predict_reference_probabilities(period, alpha=1 / 3, tol=1e-7, solver="newton-cg")
    assert result.tables["speech_scores"]["probability"].to_numpy() == pytest.approx(expected, abs=1e-3)


def test_speaker_tables_aggregate_speech_scores(result):
    probability = pl.col("probability")
    expected = (
        result.tables["speech_scores"]
        .group_by("speaker_id", "party")
        .agg(probability.mean(), variance=probability.var(), n_speeches=pl.len())
        .sort("speaker_id")
    )
    speakers, summary = result.tables["speaker_scores"], result.tables["speaker_summary"]
    assert expected["variance"].has_nulls()
    for column in expected.columns:
        assert speakers[column].to_list() == pytest.approx(expected[column].to_list())
    labels, predictions = expected["party"] == "left", expected["probability"] >= 0.5
    assert (
        list(summary.select(CONFUSION_COLUMNS).row(0))
        == confusion_matrix(labels, predictions).ravel().tolist()
    )
    assert get_estimates(result)["member_accuracy"]["value"] == pytest.approx((labels == predictions).mean())
    assert summary["mean_variance"].item() == pytest.approx(expected["variance"].mean())
    assert summary["mean_probability_a"].item() == pytest.approx(
        expected.filter(labels)["probability"].mean()
    )


def test_speech_histogram_counts_each_speech_once(result):
    speeches = result.tables["speech_scores"]
    for party, start, end, count in result.tables["speech_histogram"].iter_rows():
        is_in_bin = pl.col("probability").is_between(start, end, closed="left")
        assert count == speeches.filter(is_in_bin, party=party).height
    assert result.tables["speech_histogram"]["n_speeches"].sum() == speeches.height


def test_top_terms_match_true_party_words(simulator, period, result):
    terms = result.tables["terms"]
    columns = terms["term"].str.strip_prefix("term").cast(int).to_numpy()
    assert terms["party"].to_list() == ["left"] * 10 + ["right"] * 10
    assert np.mean(simulator.model.party_directions[columns] == np.sign(terms["score"].to_numpy())) >= 0.8
    matching_rows = period.rows.filter(period.counts.toarray()[:, columns[0]] > 0)
    assert terms.select("n_speeches", "n_speakers").row(0) == (
        matching_rows.height,
        matching_rows["speaker_id"].n_unique(),
    )


def test_placebo_splits_are_scored_by_named_classifier(period):
    is_held_out = np.arange(len(period.labels)) % 3 == 0
    for name, model in build_reference_classifiers(SEED).items():
        model.fit(period.features[~is_held_out], period.labels[~is_held_out])
        expected = model.score(period.features[is_held_out], period.labels[is_held_out])
        actual = Trainer(SEED, is_batched=False).score_splits(
            period.features, [(period.labels, is_held_out)], name
        )
        assert actual == pytest.approx([expected])


def test_preset_computes_only_paper_measures_with_sag(period):
    features = apply_max_abs_scaling(period.counts, period.rows["party"])  # Titles that leak the label.
    titled_period = replace(period, features=features)
    settings = MeasureSettings(preset="peterson-spirling", solver="scikit-learn")
    result = measure_period(titled_period, settings, DESIGN, SEED)
    assert list(get_estimates(result)) == ["speech_accuracy", "member_accuracy"]
    assert not result.absent
    assert result.tables["polarization"]["placebo"].is_null().all()
    assert get_estimates(result)["speech_accuracy"]["value"] > 0.99
    expected = predict_reference_probabilities(titled_period, solver="sag", alpha=5, tol=0.1)
    assert result.tables["speech_scores"]["probability"].to_numpy() == pytest.approx(expected, abs=1e-5)


def test_batched_solvers_give_nearly_the_same_speech_accuracy_and_placebo(period, result):
    actual = get_estimates(measure_period(period, MeasureSettings(), DESIGN, SEED))["speech_accuracy"]
    expected = get_estimates(result)["speech_accuracy"]
    assert actual["value"] == pytest.approx(expected["value"], abs=0.015)
    assert actual["placebo"] == pytest.approx(expected["placebo"], abs=0.03)


@pytest.mark.parametrize("preset", [None, "peterson-spirling"])
def test_user_classifiers_replace_the_paper_classifiers(period, preset):
    settings = MeasureSettings(preset=preset, classifiers={"bayes": ComplementNB()})
    result = measure_period(period, settings, DESIGN, SEED)
    splitter = StratifiedKFold(10, shuffle=True, random_state=SEED)
    expected = cross_val_score(ComplementNB(), period.features, period.labels, cv=splitter)
    assert result.tables["classifier_scores"]["accuracy"].to_numpy() == pytest.approx(expected)
    row = get_estimates(result)["speech_accuracy"]
    assert (row["classifier"], row["value"]) == ("bayes", pytest.approx(expected.mean()))
    assert row["placebo"] is None if preset else 0.4 < row["placebo"] < row["value"]


def test_measure_speeches_records_user_classifiers_and_rejects_other_objects():
    speeches = simulate_parliament([0.5], seed=0).speeches
    pipeline = make_pipeline(
        FunctionTransformer(lambda rows: rows.sqrt(), accept_sparse=True), ComplementNB(alpha=2)
    )
    results = dissensus.measure_speeches(speeches, classifiers={"My model": pipeline}, folds=2, workers=1)
    assert set(results.frame("classifier_scores")["classifier"]) == {"My model"}
    assert "ComplementNB(alpha=2)" in results.manifest["settings"]["speeches"]["classifiers"]["My model"]
    report = results.report()
    assert "the classifiers My model" in report and "batched solver" not in report
    for invalid in (ComplementNB, StandardScaler(), "ComplementNB()"):
        with pytest.raises(
            dissensus.SettingsError, match="model must be an instance of a scikit-learn classifier"
        ):
            dissensus.measure_speeches(speeches, classifiers={"model": invalid})


def test_single_job_uses_idle_threads_without_changing_results(period):
    barrier, results = threading.Barrier(3, timeout=60), []

    def run_job():
        assert sorted(map_in_threads(lambda _: barrier.wait(), range(3))) == [0, 1, 2]
        results.append(measure_period(period, MeasureSettings(), DESIGN, SEED))

    ThreadExecutor(3).run_parallel_jobs("Measuring", [run_job])
    for name, expected in measure_period(period, MeasureSettings(), DESIGN, SEED).tables.items():
        assert results[0].tables[name].equals(expected), name


def test_boosted_accuracy_tracks_separation_and_is_excluded_from_speech_accuracy():
    simulator, settings = (
        PeriodSimulator.from_seed(4, (15, 15), speaker_sd=0.1),
        MeasureSettings(boosted=True, folds=2),
    )
    low, high = (
        get_estimates(measure_period(simulator.simulate_period(separation), settings, DESIGN, 0))
        for separation in (0, 2)
    )
    assert low["boosted_accuracy"]["value"] < 0.7
    assert high["boosted_accuracy"]["value"] > 0.85
    assert "boosted_trees" not in {
        low["speech_accuracy"]["classifier"],
        high["speech_accuracy"]["classifier"],
    }
