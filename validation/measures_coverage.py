"""Bias and interval coverage of the speech measures, in simulated parliaments with speaker random effects.

No true value uses an estimate or the package's solvers. That of an accuracy is its expectation over parliaments:
scikit-learn's models are trained on other parliaments from the same population, and tested on new text. That of
`leave_out` is computed from the word probabilities of 3,000 speakers.
"""

from collections import defaultdict

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score
from sklearn.preprocessing import normalize

from dissensus.polarization import SamplingDesign, measure_transfer
from dissensus.polarization.changes import estimate_changes
from dissensus.polarization.leave_out import estimate_leave_out
from dissensus.polarization.measures import measure_documents
from dissensus.polarization.speech_cv import cross_validate_speeches
from dissensus.settings.speeches import MeasureSettings
from dissensus.simulation.language import LanguageModel, compute_true_partisanship
from validation.measures_data import PeriodSimulator, build_series, get_estimates, learn_office_directions
from validation.metric import Metric
from validation.reference_speeches import build_reference_classifiers

PARLIAMENT_COUNT, TRUTH_COUNT = 200, 100
SETTINGS = MeasureSettings()
SCENARIOS = {  # Separation, standard deviation of the speaker effects, party sizes and training size.
    "no divide, 105 speakers": (0, 0.5, (60, 45), 120),
    "a divide, 105 speakers": (0.6, 0.5, (60, 45), 120),
    "strong habits, 30 speakers": (1.2, 0.9, (18, 12), 30),
}


def _compute_true_document_accuracy(model, separation, design, rng):
    """Draw documents directly from new speakers' word probabilities, and classify them with scikit-learn."""

    def draw_documents(speaker_count, size=None):
        simulator = PeriodSimulator(model, (speaker_count, speaker_count), rng)
        probabilities, labels = (
            model.compute_probabilities(simulator.speakers, separation),
            simulator.speakers.labels,
        )
        speakers = np.arange(len(labels))
        if size:  # Whole speakers, each with the documents that their speech rate gives.
            tokens = 60 * np.maximum(rng.poisson(10 * simulator.speakers.speech_rates), 1)
            speakers = speakers.repeat(np.minimum(tokens // design.document_tokens, design.speaker_documents))
            speakers = np.concatenate(
                [speakers[labels[speakers] == label][: size // 2] for label in (True, False)]
            )
        counts = rng.multinomial(design.document_tokens, probabilities[speakers])
        return normalize(counts * simulator.idf), labels[speakers]

    documents, labels = draw_documents(3000)
    models = (
        LogisticRegression(alpha=1 / 3).fit(*draw_documents(*[design.training_size] * 2))
        for _ in range(TRUTH_COUNT)
    )
    return np.mean([balanced_accuracy_score(labels, model.predict(documents)) for model in models])


def _compute_true_speech_accuracies(model, separation, party_sizes, rng):
    """Train on 90% of a period, and test on another period by the same speakers."""
    speech_scores, member_scores = defaultdict(list), []
    for seed in range(TRUTH_COUNT):
        simulator = PeriodSimulator(model, party_sizes, rng)
        period = simulator.simulate_period(separation)
        rows = np.flatnonzero(rng.random(len(period.labels)) < 0.9)
        test = simulator.simulate_period(separation, speech_counts=np.bincount(period.row_members))
        for name, classifier in build_reference_classifiers(seed).items():
            classifier.fit(period.features[rows], period.labels[rows])
            speech_scores[name].append(classifier.score(test.features, test.labels))
        # As in cross-validation, each of a member's speeches is scored by a model that lacks one fold.
        sums = np.zeros(len(simulator.speakers.labels))
        folds = rng.permutation(len(period.labels)) % SETTINGS.folds
        for fold in range(SETTINGS.folds):
            logistic = LogisticRegression(alpha=1 / 3, class_weight="balanced")
            logistic.fit(period.features[folds != fold], period.labels[folds != fold])
            probabilities = logistic.predict_proba(test.features[folds == fold])[:, 1]
            np.add.at(sums, test.speakers.row_speakers[folds == fold], probabilities - 0.5)
        member_scores.append(np.mean((sums >= 0) == simulator.speakers.labels))
    return {
        "speech_accuracy": max(map(np.mean, speech_scores.values())),
        "member_accuracy": np.mean(member_scores),
    }


def _summarize_coverage(scenario, records, truths):
    for name, rows in records.items():
        value, low, high = np.transpose(rows)
        coverage = np.mean((low <= truths[name]) & (truths[name] <= high))
        yield Metric(f"{scenario}: coverage of {name}", coverage, 0.92, 0.98)
        yield Metric(f"{scenario}: bias of {name} (truth {truths[name]:.4f})", value.mean() - truths[name])


def check_standardized_coverage():
    """Yield the coverage of `new_speaker_accuracy`, `transfer_accuracy` and a step between two equal periods."""
    for scenario, (separation, speaker_sd, party_sizes, size) in SCENARIOS.items():
        rng, records, design = np.random.default_rng(0), defaultdict(list), SamplingDesign(100, 3, size, size)
        model = LanguageModel.from_prior(500, speaker_sd, rng)
        truth = _compute_true_document_accuracy(model, separation, design, rng) if separation else 0.5
        for seed in range(PARLIAMENT_COUNT):
            simulator = PeriodSimulator(model, party_sizes, rng)
            periods = [simulator.simulate_period(separation) for _ in range(2)]
            first, second = (
                measure_documents(period, period, SETTINGS, design, seed)["new_speaker_accuracy"]
                for period in periods
            )
            records["new_speaker_accuracy"] += [(each.value, each.low, each.high) for each in (first, second)]
            (step,) = estimate_changes(
                build_series([first.value, second.value]),
                {"2001": first.influence, "2002": second.influence},
                {},
            )
            records["a step"].append((step["estimate"], step["low"], step["high"]))
            row = get_estimates(measure_transfer(*periods, SETTINGS, design, seed))["transfer_accuracy"]
            records["transfer_accuracy"].append((row["value"], row["low"], row["high"]))
        truths = {"new_speaker_accuracy": truth, "transfer_accuracy": truth, "a step": 0}
        yield from _summarize_coverage(scenario, records, truths)


def check_office_coverage():
    """Yield the coverage of `office_adjusted_accuracy`. Its true value is the accuracy without an office effect."""
    for scenario, separation in (("office only", 0), ("office and party", 0.6)):
        rng, records, design = np.random.default_rng(0), defaultdict(list), SamplingDesign(100, 3, 120, 120)
        model = LanguageModel.from_prior(500, 0.5, rng)
        truth = _compute_true_document_accuracy(model, separation, design, rng) if separation else 0.5
        for seed in range(PARLIAMENT_COUNT):
            simulator, contrasts = PeriodSimulator(model, (60, 45), rng), (1, 1, -1, -1)
            periods = [simulator.simulate_period(separation, 0.8 * contrast) for contrast in contrasts]
            directions = learn_office_directions(periods, contrasts, design, seed)
            estimates = measure_documents(periods[0], periods[0], SETTINGS, design, seed, directions)
            estimate = estimates["office_adjusted_accuracy"]
            records["office_adjusted_accuracy"].append((estimate.value, estimate.low, estimate.high))
        yield from _summarize_coverage(scenario, records, {"office_adjusted_accuracy": truth})


def check_speech_coverage():
    """Yield the coverage of the measures that use whole speeches."""
    for scenario, (separation, speaker_sd, party_sizes, _) in SCENARIOS.items():
        rng, records = np.random.default_rng(0), defaultdict(list)
        model = LanguageModel.from_prior(500, speaker_sd, rng)
        population = model.draw_speakers((1500, 1500), rng)
        truths = _compute_true_speech_accuracies(model, separation, party_sizes, rng)
        truths["leave_out"] = compute_true_partisanship(
            model.compute_probabilities(population, separation), population.labels
        )
        for seed in range(PARLIAMENT_COUNT):
            period = PeriodSimulator(model, party_sizes, rng).simulate_period(separation)
            estimates = cross_validate_speeches(period, SETTINGS, seed).estimates
            for name, estimate in (
                estimates | {"leave_out": estimate_leave_out(period, SETTINGS.shuffles, seed)}
            ).items():
                records[name].append((estimate.value, estimate.low, estimate.high))
        yield from _summarize_coverage(scenario, records, truths)
