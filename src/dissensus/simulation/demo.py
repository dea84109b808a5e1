"""The demo: a simulated legislature, and a comparison of a run's estimates with the true values."""

import io
from dataclasses import dataclass

import polars as pl
from sklearn.metrics import adjusted_rand_score

from dissensus.simulation.speeches import SimulatedParliament, simulate_parliament
from dissensus.simulation.votes import SimulatedChamber, simulate_chamber
from dissensus.store.filesystem import Store
from dissensus.store.runs import Run

_LOW_SEPARATIONS, _HIGH_SEPARATIONS = (0.15,) * 8, (0.65,) * 8
_GOVERNMENT_CHANGE_INDEX = 4


@dataclass(frozen=True)
class Legislature:
    """Simulated speeches and votes, each with its true parameters."""

    parliament: SimulatedParliament
    chamber: SimulatedChamber


def simulate_legislature() -> Legislature:
    """Return 16 sessions of speeches, with a change of government and a later rise in separation, and votes."""
    parliament = simulate_parliament(
        _LOW_SEPARATIONS + _HIGH_SEPARATIONS, office=0.4, government_changes=[_GOVERNMENT_CHANGE_INDEX]
    )
    return Legislature(parliament, simulate_chamber(dimensions=2, blocs=3, drift=0.05, jumps=0.01))


def write_demo_input(legislature: Legislature, store: Store) -> list[str]:
    """Write the speeches, governments and votes of `legislature` to `simulated/` in `store`, and return the URLs."""
    tables = {
        "simulated/speeches.parquet": legislature.parliament.speeches,
        "simulated/governments.parquet": legislature.parliament.governments,
        "simulated/votes.parquet": legislature.chamber.votes,
    }
    for name, table in tables.items():
        table.write_parquet(content := io.BytesIO())
        store.write(name, content.getvalue())
    return [store.get_url(name) for name in tables]


def compare_with_truth(legislature: Legislature, run: Run) -> pl.DataFrame:
    """Return `what`, `truth` and `found`: the true values of `legislature` and their estimates in `run`."""
    sessions, chamber = legislature.parliament.sessions["session"], legislature.chamber
    breaks = run.frame("breaks").filter(measure="new_speaker_accuracy")
    reversals = run.frame("polarization").filter(pl.col("high") < 0.5, measure="transfer_accuracy")
    dimensions = run.frame("dimensionality")["active_dimensions"].max()
    blocs = run.frame("blocs").fill_null(0).join(chamber.blocs, on="voter")
    salience = run.frame("salience").join(chamber.salience, on=["period", "dimension"])
    points = run.frame("ideal_points").join(chamber.ideal_points, on=["voter", "dimension"])
    agreement = min(points.group_by("dimension").agg(r=pl.corr("mean", "ideal_point").abs())["r"])
    rows = [
        (
            "Last session before the parties move apart",
            sessions[len(_LOW_SEPARATIONS) - 1],
            ", ".join(breaks["period"]),
        ),
        (
            "Session in which power changes hands",
            sessions[_GOVERNMENT_CHANGE_INDEX],
            ", ".join(reversals["period"]),
        ),
        ("Dimensions of voting", str(len(chamber.topics)), str(dimensions)),
        (
            "Blocs (adjusted Rand index)",
            "1.00",
            f"{adjusted_rand_score(blocs['bloc'], blocs['bloc_right']):.2f}",
        ),
        ("Salience (correlation)", "1.00", f"{salience.select(pl.corr('mean', 'salience')).item():.2f}"),
        ("Ideal points (correlation, worse dimension)", "1.00", f"{agreement:.2f}"),
    ]
    return pl.DataFrame(rows, ["what", "truth", "found"], orient="row")
