"""Run Peterson and Spirling's analysis with scikit-learn and joblib: `sklearn_speeches.py INPUT OUTPUT`.

INPUT has a Parquet file for each session. Each speech is tokenized once, matrices are float32, and each fold is
sliced once for all four classifiers.
"""

import json
import sys
import tempfile
from collections import Counter
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression, Perceptron, SGDClassifier
from sklearn.model_selection import StratifiedKFold
from sklearn.preprocessing import OneHotEncoder, maxabs_scale

PARTIES = ["conservative", "labour"]
MIN_DOCUMENTS = 200


def count_terms(path, counts_directory):
    """Save the term counts of the session at `path` in `counts_directory`, and return its document frequencies."""
    speeches = pd.read_parquet(path)
    speeches = speeches[speeches.party.isin(PARTIES) & (speeches.text.str.len() >= 40)]
    vectorizer = CountVectorizer(dtype=np.float32)
    counts = vectorizer.fit_transform(speeches.text)
    terms = vectorizer.get_feature_names_out().tolist()
    joblib.dump(
        (speeches[["speech_id", "speaker_id", "party", "debate"]], counts, terms),
        counts_directory / path.stem,
    )
    return dict(zip(terms, np.bincount(counts.indices).tolist(), strict=True))


def cross_validate(features, labels, seed=1):
    """Return each classifier's accuracy per fold, and the out-of-fold probability of each row of `features`."""
    common = {"class_weight": "balanced", "random_state": seed}
    epochs = common | {"max_iter": 5, "tol": None}
    models = {
        "perceptron": Perceptron(**epochs),
        "sgd": SGDClassifier(**epochs),
        "passive_aggressive": SGDClassifier(penalty=None, learning_rate="pa1", eta0=1.0, **epochs),
        "sag": LogisticRegression(solver="sag", alpha=5.0, tol=0.1, **common),
    }
    scores, probability = [], np.empty(len(labels))
    for fold, (train, test) in enumerate(
        StratifiedKFold(10, shuffle=True, random_state=seed).split(labels, labels)
    ):
        training, testing = features[train], features[test]
        for name, model in models.items():
            scores.append((name, fold, model.fit(training, labels[train]).score(testing, labels[test])))
        probability[test] = models["sag"].predict_proba(testing)[:, 1]
    return pd.DataFrame(scores, columns=["classifier", "fold", "accuracy"]), probability


def classify_session(path, vocabulary):
    """Cross-validate on the counts saved at `path`, limited to `vocabulary`. Return fold and speech scores."""
    speeches, counts, terms = joblib.load(path)
    words = counts[:, [column for column, term in enumerate(terms) if term in vocabulary]]
    debates = OneHotEncoder(dtype=np.float32).fit_transform(speeches[["debate"]])
    features = maxabs_scale(sparse.hstack([words, debates], format="csr"), copy=False)
    scores, probability = cross_validate(features, (speeches.party == PARTIES[0]).to_numpy())
    speeches = speeches.drop(columns="debate").assign(period=path.name, probability=probability)
    return scores.assign(period=path.name), speeches


def main(input_directory, output_directory):
    """Analyze the sessions in `input_directory`, write the tables to `output_directory`, and print a summary."""
    paths, frequencies = sorted(Path(input_directory).glob("*.parquet")), Counter()
    with (
        tempfile.TemporaryDirectory() as counts_directory,
        joblib.Parallel(-1, return_as="generator") as parallel,
    ):
        for session_frequencies in parallel(
            joblib.delayed(count_terms)(path, Path(counts_directory)) for path in paths
        ):
            frequencies.update(session_frequencies)
        vocabulary = {
            t: n for t, n in frequencies.items() if n >= MIN_DOCUMENTS and not any(map(str.isdigit, t))
        }
        results = parallel(
            joblib.delayed(classify_session)(Path(counts_directory, path.stem), vocabulary) for path in paths
        )
        scores, speeches = map(pd.concat, zip(*results, strict=True))

    speakers = speeches.groupby(["period", "speaker_id", "party"]).probability.agg(["size", "mean", "var"])
    speakers = speakers.reset_index()
    is_correct = (speakers["mean"] >= 0.5) == (speakers.party == PARTIES[0])
    best = scores.groupby(["period", "classifier"]).accuracy.mean().groupby("period").max()
    polarization = pd.DataFrame(
        {"speech_accuracy": best, "member_accuracy": is_correct.groupby(speakers.period).mean()}
    )
    tables = {
        "polarization": polarization,
        "classifier_scores": scores,
        "speech_scores": speeches,
        "speaker_scores": speakers,
        "vocabulary": pd.DataFrame(vocabulary.items(), columns=["term", "n_speeches"]),
    }
    Path(output_directory).mkdir(exist_ok=True)
    for name, table in tables.items():
        table.to_parquet(Path(output_directory, f"{name}.parquet"))
    print(json.dumps({"speeches": len(speeches), "terms": len(vocabulary), **polarization.mean().to_dict()}))


if __name__ == "__main__":
    main(*sys.argv[1:])
