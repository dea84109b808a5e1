"""Score the predictions of held-out votes."""

import numpy as np
import polars as pl
from scipy.special import expit

from dissensus.votes.data import VOTE_LABELS, Chamber


def score_holdout(
    chamber: Chamber, draws: dict[str, np.ndarray], point_index: np.ndarray, rng: np.random.Generator
) -> tuple[dict[str, pl.DataFrame], dict[str, float]]:
    """Predict the held-out votes of `chamber` from `draws`, given the `point_index` of each voter-period.

    Each draw samples its predictions with `rng`, as in the paper. Predicting the mode would give a higher F1.
    Returns the tables `holdout_predictions` and `holdout_f1`, and `macro_f1` and `log_loss` if any vote is held out.
    """
    voter_index, roll_call_index, vote = (
        array[chamber.is_held_out] for array in (chamber.voter_index, chamber.roll_call_index, chamber.vote)
    )
    rows = chamber.build_paths().find_indices(voter_index, chamber.period_index[roll_call_index])
    class_counts = np.bincount(vote, minlength=3)
    classes = np.flatnonzero(class_counts)
    draw_count, _, dimension_count = draws["point"].shape
    probabilities, f1 = np.zeros((3, len(vote))), np.empty((draw_count, len(classes)))
    for draw in range(draw_count):
        roll_calls = draws["roll_call"][draw, roll_call_index].astype(float)
        discriminations, upper, log_gap = np.split(roll_calls, [dimension_count, dimension_count + 1], axis=1)
        excess = np.vecdot(draws["point"][draw, point_index[rows]], discriminations) - upper[:, 0]
        p_no, p_not_yes = expit(-excess - np.exp(log_gap).sum(axis=1)), expit(-excess)
        probabilities += [p_no, p_not_yes - p_no, 1 - p_not_yes]
        uniform = rng.random(len(vote))
        predicted = (uniform > p_no).astype(int) + (uniform > p_not_yes)
        true_positives = np.bincount(vote[predicted == vote], minlength=3)
        f1[draw] = 2 * true_positives[classes] / (class_counts + np.bincount(predicted, minlength=3))[classes]
    probabilities /= draw_count

    predictions = chamber.roll_calls.select("roll_call")[roll_call_index].with_columns(
        *chamber.get_voter_period_columns(rows).drop("period", "period_order"),
        vote=pl.Series(VOTE_LABELS).gather(vote),
        **{f"p_{label}": column for label, column in zip(VOTE_LABELS, probabilities, strict=True)},
    )
    f1_table, scores = pl.DataFrame(schema={"draw": pl.Int32, "label": pl.String, "f1": pl.Float64}), {}
    if len(vote):
        labels = [*(VOTE_LABELS[code] for code in classes), "macro"]
        numbers = np.repeat(np.arange(1, draw_count + 1, dtype=np.int32), len(labels))
        values = np.column_stack([f1, f1.mean(axis=1)]).ravel()
        f1_table = pl.DataFrame({"draw": numbers, "label": labels * draw_count, "f1": values})
        log_loss = -np.log(np.maximum(probabilities[vote, np.arange(len(vote))], 1e-15)).mean()
        scores = {"macro_f1": float(f1.mean()), "log_loss": float(log_loss)}
    return {"holdout_predictions": predictions, "holdout_f1": f1_table}, scores
