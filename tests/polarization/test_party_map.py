import numpy as np
import polars as pl
import pytest
from scipy.spatial.distance import pdist

from dissensus.polarization.party_map import build_party_map


def test_party_map_keeps_distances_and_orientation_when_party_leaves():
    points = dict(zip("abcde", np.random.default_rng(0).normal(size=(5, 2)), strict=True))

    def build_distances(parties):
        rows = [
            (a, b, replicate, np.sum((points[a] - points[b]) ** 2))
            for a in parties
            for b in parties
            for replicate in range(3)
            if a < b
        ]
        return pl.DataFrame(rows, ["party_a", "party_b", "replicate", "squared_distance"], orient="row")

    tables = build_party_map([build_distances("bcde"), build_distances("abcde"), build_distances("acd")], 1)
    reference = tables[1].select("x", "y").to_numpy()
    assert pdist(reference) == pytest.approx(pdist(list(points.values())))
    assert tables[0].select("x", "y").to_numpy() == pytest.approx(reference[1:])
    assert tables[2].select("x", "y").to_numpy() == pytest.approx(reference[[0, 2, 3]])
