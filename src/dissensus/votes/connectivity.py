"""Find the groups of voters that shared roll calls connect, and so place on a common scale."""

import numpy as np
import polars as pl
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from dissensus.errors import InputError

_MIN_COMPONENT_SIZE = 3
"""A smaller connected component of voters is treated as a recording error, and cannot form a dimension."""


def label_connected_voters(voter_index: np.ndarray, event_index: np.ndarray, voter_count: int) -> np.ndarray:
    """Return the connected component of each of `voter_count` voters in a bipartite graph.

    Each edge joins a voter in `voter_index` to the roll call or period in `event_index`.
    """
    node_count = voter_count + int(event_index.max()) + 1
    edges = voter_index, voter_count + event_index
    graph = sparse.coo_array((np.ones(len(voter_index), bool), edges), (node_count, node_count))
    return connected_components(graph, directed=False)[1][:voter_count]


def validate_connectivity(rows: pl.DataFrame, voters: pl.DataFrame) -> list[str]:
    """Raise InputError if a period of `rows` has disconnected `voters`. Return a notice of disconnected eras."""
    labels = label_connected_voters(
        rows["voter_index"].to_numpy(), rows["roll_call_index"].to_numpy(), voters.height
    )
    components = (
        rows.select("voter_index", "period")
        .unique()
        .with_columns(component=pl.lit(pl.Series(labels)).gather("voter_index"))
        .filter(pl.col("voter_index").n_unique().over("component") >= _MIN_COMPONENT_SIZE)
        .group_by("period", "component")
        .agg(pl.min("voter_index"))
        .sort("period", "voter_index")
    )
    if (concurrent := components.filter(pl.col("period").is_duplicated())).height:
        first, second = voters["voter_name"].gather(concurrent["voter_index"][:2])
        raise InputError(
            f"In period {concurrent['period'][0]}, voters fall into groups that share no roll call, such as those of "
            f"{first!r} and of {second!r}, so they have no common scale. Fit the groups separately, or give each "
            "person one identifier throughout."
        )
    if (era_count := components["component"].n_unique()) < 2:
        return []
    return [
        f"The votes fall into {era_count} eras with no voter in common. Directions, dimensions, blocs and similarities "
        "can be compared only within an era. If the same people have new identifiers, give each person one."
    ]
