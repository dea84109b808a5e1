"""Display labels, and the formatting of names and numbers in findings, figures and the report."""

from collections.abc import Iterable, Mapping
from typing import Any

MEASURE_LABELS = {
    "new_speaker_accuracy": "New-speaker accuracy",
    "office_adjusted_accuracy": "Office-adjusted accuracy",
    "speech_accuracy": "Speech accuracy",
    "member_accuracy": "Member accuracy",
    "transfer_accuracy": "Transfer accuracy",
    "office_adjusted_transfer": "Office-adjusted transfer",
    "leave_out": "Leave-out partisanship",
    "boosted_accuracy": "Boosted-tree accuracy",
}
MEASURE_DEFINITIONS = {
    "new_speaker_accuracy": "how often a model names the {group} of a text by a speaker who was not in its training "
    "data",
    "office_adjusted_accuracy": "new-speaker accuracy without the language of government and opposition",
    "speech_accuracy": "how often a model names the {group} of a speech, after training on other speeches by the "
    "same speakers",
    "member_accuracy": "the share of members whose speeches, on average, are classified as their own {group}'s",
    "transfer_accuracy": "the accuracy of the previous period's model. It falls below 0.5 when the two sides swap "
    "ways of speaking",
    "office_adjusted_transfer": "transfer accuracy without the language of government and opposition",
    "leave_out": "the probability that a listener who hears one word assigns to the speaker's true {group}",
    "boosted_accuracy": "speech accuracy with gradient-boosted trees",
}
CLASSIFIER_LABELS = {
    "sag": "Logistic (SAG)",
    "sgd": "Hinge loss (SGD)",
    "passive_aggressive": "Passive-aggressive",
    "perceptron": "Perceptron",
    "boosted_trees": "Boosted trees",
}
SIGNIFICANCE_LEVEL = 0.05


def define_measures(measures: Iterable[str], group: str = "party") -> str:
    """Return one sentence that defines each of `measures`. `group` is the noun for what the models predict."""
    return " ".join(
        f"{MEASURE_LABELS[name]} is {MEASURE_DEFINITIONS[name].format(group=group)}." for name in measures
    )


def format_estimate(
    row: Mapping[str, Any], column: str = "value", *, level: int = 95, number_format: str = "z.2f"
) -> str:
    """Return `column` of `row` with the `level` percent interval from its `low` to its `high`."""
    value = format(row[column], number_format)
    if row["low"] is None:
        return f"{value} (no interval, since the speakers are unknown)"
    return f"{value} ({level}% interval {row['low']:{number_format}} to {row['high']:{number_format}})"


def format_p_value(p_value: float) -> str:
    """Return `p_value` as `p = 0.012` or `p < 0.001`."""
    return "p < 0.001" if p_value < 0.001 else f"p = {p_value:.2g}"


def get_decimal_count(measure: str) -> int:
    """Return the number of decimals to display for `measure`. `leave_out` varies in the third decimal."""
    return 4 if measure == "leave_out" else 2


def format_enumeration(names: Iterable[object], max_count: int = 5) -> str:
    """Join `names` as `a, b and c`, or as `a, b and 7 more` if there are more than `max_count`."""
    words = [str(name) for name in names]
    if len(words) > max_count:
        words = [*words[: max_count - 1], f"{len(words) - max_count + 1:,} more"]
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def format_count(number: int, noun: str) -> str:
    """Return `number` with thousands separators, followed by `noun` in the singular or plural."""
    plural = noun + ("es" if noun.endswith("ch") else "s")
    return f"{number:,} {noun if number == 1 else plural}"


def truncate_text(text: str, max_length: int) -> str:
    """Return `text` truncated to `max_length` characters, ending in an ellipsis if it was longer."""
    return text if len(text) <= max_length else text[: max_length - 1].rstrip(" ,") + "…"
