"""Simulated parliaments with a known answer to each question, for the validation checks and the tests."""

import polars as pl

from dissensus.simulation.speeches import simulate_speeches

_SIGNS = {"left": -1, "right": 1}


def simulate_parties(positions, sizes=30, years=(2001,), seed=0):
    """Return speeches of parties at `positions` (party -> x), with `sizes` speakers: one number, or one per party."""
    sizes = dict(zip(positions, [sizes] * len(positions) if isinstance(sizes, int) else sizes, strict=True))
    rows = [
        {"year": year, "speaker": f"{party} {index}", "party": party, "x": float(x)}
        for year in years
        for party, x in positions.items()
        for index in range(sizes[party])
    ]
    return simulate_speeches(pl.DataFrame(rows), seed=seed)


def simulate_sexes(effect, party_size=80, seed=0):
    """Return speeches in which women are 80% of one party and 20% of the other, and the sexes differ by `effect`."""
    rows = [
        {
            "year": 2001,
            "speaker": f"{party} {index}",
            "party": party,
            "sex": "F" if (is_woman := (index % 5 > 0) == (sign < 0)) else "M",
            "x": 0.5 * sign,
            "y": effect * is_woman,
        }
        for party, sign in _SIGNS.items()
        for index in range(party_size)
    ]
    return simulate_speeches(pl.DataFrame(rows), seed=seed)


def simulate_topics(separations, party_size=40, seed=0):
    """Return speeches on each topic in `separations`, which gives the parties' distance on it."""
    rows = [
        {
            "year": 2001,
            "speaker": f"{party} {index}",
            "party": party,
            "area": topic,
            "x": sign * separation / 2,
        }
        for party, sign in _SIGNS.items()
        for index in range(party_size)
        for topic, separation in separations.items()
    ]
    return simulate_speeches(pl.DataFrame(rows), seed=seed)


def simulate_turnover(before, continuing, entering, replaced_share=0.5, party_size=100, seed=0):
    """Return two years between which `replaced_share` of the speakers are replaced.

    The parties' distance is `before` in the first year. In the second it is `continuing` among the speakers who stay,
    and `entering` among the new ones.
    """
    rows = []
    for party, sign in _SIGNS.items():
        for index in range(party_size):
            is_replaced = index < replaced_share * party_size
            rows += [
                (2001, f"{party} {index}", party, sign * before / 2),
                (
                    2002,
                    f"{party} {index}{' new' * is_replaced}",
                    party,
                    sign * (entering if is_replaced else continuing) / 2,
                ),
            ]
    return simulate_speeches(pl.DataFrame(rows, ["year", "speaker", "party", "x"], orient="row"), seed=seed)
