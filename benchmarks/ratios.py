"""The ratios and estimates derived from the medians of the measurements, with their targets."""

from collections.abc import Callable
from dataclasses import dataclass

from dissensus.votes.inference.nuts import CHAIN_COUNT, WARMUP_ITERATIONS

type MedianGetter = Callable[..., float]
"""Takes a measurement name and a quantity, by default `wall`. Raises KeyError if that was not measured."""
type Formula = Callable[[MedianGetter], float]
EFFECTIVE_DRAWS = 400


@dataclass(frozen=True)
class Ratio:
    """A derived quantity, with an optional required `threshold` and a stricter `goal`."""

    label: str
    compute_value: Formula
    threshold: float | None = None
    goal: float | None = None
    lower_is_better: bool = False


def _divide_medians(numerator: str, denominator: str, quantity: str = "wall") -> Formula:
    return lambda median: median(numerator, quantity) / median(denominator, quantity)


def _build_tfidf_speedup(name: str) -> Formula:
    return lambda median: median(name, "scikit-learn's CPU seconds") / median(name, "CPU seconds")


def _build_scaling_ratios(label: str, full: str, tenth: str) -> list[Ratio]:
    def compute_time_ratio(median: MedianGetter) -> float:
        # 8 of 78 sessions are slightly more than a tenth, so normalize by the speech counts.
        return 10 * _divide_medians(full, tenth)(median) / _divide_medians(full, tenth, "speeches")(median)

    return [
        Ratio(f"{label}: time at ten times the speeches", compute_time_ratio, 11, lower_is_better=True),
        Ratio(f"{label}: memory at ten times the speeches", _divide_medians(full, tenth, "memory")),
    ]


def _estimate_nuts_hours(median: MedianGetter) -> float:
    """Extrapolate NUTS hours from the subset's mixing rate in `median`. The full data probably mix more slowly."""
    gradient_count = CHAIN_COUNT * WARMUP_ITERATIONS * median("nuts.mixing", "gradients per draw")
    gradient_count += EFFECTIVE_DRAWS * median("nuts.mixing", "gradients per effective draw")
    return gradient_count * median("nuts.gradient", "seconds per gradient") / 3600


RATIOS = [
    Ratio("The preset on the corpus, against scikit-learn", _divide_medians("sklearn", "paper"), 5, 10),
    Ratio(
        "The default run on the corpus, against scikit-learn", _divide_medians("sklearn", "default"), 3.5, 6
    ),
    Ratio(
        "The preset on the Lords, against scikit-learn",
        _divide_medians("lords.sklearn", "lords.paper"),
        1.5,
        3,
    ),
    Ratio(
        "One small session by the command, against scikit-learn",
        _divide_medians("session.sklearn", "session.paper"),
        0.75,
        1,
    ),
    Ratio(
        "One small session by the Python function, against scikit-learn",
        _divide_medians("session.sklearn", "session.function"),
        2,
        4,
    ),
    Ratio("One UN fit with drift, against the literal model", _divide_medians("literal", "un"), 20, 40),
    Ratio("The whole vote job, two threads against one", _divide_medians("un-one-thread", "un"), 1.4, 1.7),
    Ratio(
        "One new day on a pinned vocabulary, against the first run",
        _divide_medians("default", "new-day"),
        8,
        15,
    ),
    Ratio(
        "Peak memory of the default run, GB",
        lambda median: median("default", "memory"),
        3,
        lower_is_better=True,
    ),
    Ratio(
        "The default run on the Lords, against scikit-learn",
        _divide_medians("lords.sklearn", "lords.default"),
    ),
    Ratio("Text to TF-IDF, against TfidfVectorizer, per core", _build_tfidf_speedup("tfidf"), 10, 20),
    Ratio("The same on the Lords", _build_tfidf_speedup("tfidf.lords"), 10, 20),
    Ratio(
        "Two UN fits, one for the hold-out, against the literal model",
        _divide_medians("literal", "un-two-fits"),
    ),
    Ratio("The literal model's log loss, over the UN fit's", _divide_medians("literal", "un", "log loss"), 1),
    Ratio("Two workers against one", _divide_medians("one-worker", "default"), 1.7, 1.9),
    Ratio(
        "Two Stan threads against one: Stan alone",
        _divide_medians("un-one-thread", "un", "Stan's seconds"),
        1.7,
        1.9,
    ),
    Ratio(
        "Two Stan threads against one: its iterations alone",
        _divide_medians("iterations.1", "iterations.2", "milliseconds per iteration"),
        1.7,
        1.9,
    ),
    Ratio("Nothing changed, against the first run", _divide_medians("default", "unchanged"), 20, 50),
    Ratio("Text to TF-IDF, against quanteda", _divide_medians("quanteda", "tfidf", "CPU seconds")),
    Ratio(
        "The UN fit, against MCMCpack (extrapolated)",
        lambda median: median("mcmcpack", "extrapolated seconds") / median("un"),
    ),
    *_build_scaling_ratios("The default run", "default", "tenth.default"),
    *_build_scaling_ratios("One file per session", "paper", "tenth.paper"),
    *_build_scaling_ratios("A single file", "single-file.full", "single-file.tenth"),
    *_build_scaling_ratios("One file per sitting", "small-files.full", "small-files.tenth"),
    Ratio("40 terms against 10: votes cast", _divide_medians("turnover.40", "turnover.10", "votes")),
    Ratio(
        "40 terms against 10: voters times roll calls",
        lambda median: (
            _divide_medians("turnover.40", "turnover.10", "voters")(median)
            * _divide_medians("turnover.40", "turnover.10", "roll calls")(median)
        ),
    ),
    Ratio("40 terms against 10: the whole job", _divide_medians("turnover.40", "turnover.10")),
    Ratio("40 terms against 10: Stan alone", _divide_medians("turnover.40", "turnover.10", "Stan's seconds")),
    Ratio(
        f"NUTS on all UN votes: hours for {EFFECTIVE_DRAWS} effective draws (estimated)", _estimate_nuts_hours
    ),
    Ratio(
        "Serial share by Amdahl's law, from one worker and two",
        lambda median: 2 * median("default") / median("one-worker") - 1,
    ),
    Ratio(
        "Share of the default run outside its stages",
        lambda median: 1 - median("default", "seconds in stages") / median("default"),
    ),
    Ratio("Dask's overhead, milliseconds per job", lambda median: median("dask", "milliseconds per job")),
]
