"""The vote stages: one Stan fit on one node, the word regression that names its dimensions, and the tables."""

import os
from dataclasses import dataclass
from functools import partial

import polars as pl

from dissensus.io import find_column, read_table
from dissensus.io.columns import VOTE_COLUMN_ALIASES
from dissensus.io.members import Roster, load_roster
from dissensus.io.source import Inventory, RowBatch
from dissensus.io.votes.speaker_ids import parse_speaker_table
from dissensus.pipeline.analysis import AnalysisResult, TablePart
from dissensus.pipeline.executor import CachedExecutor, Progress
from dissensus.provenance import compute_code_fingerprint
from dissensus.settings import Settings, VoteSettings
from dissensus.settings.readers import VoteReaderSettings
from dissensus.store.cache import Cache, CacheEntry, compute_digest
from dissensus.store.schemas.votes import VOTE_TABLES
from dissensus.votes import Chamber, build_chamber, fit_vote_model
from dissensus.votes.labels import WordRegressionProblem, build_word_problem, label_dimensions, regress_words


@dataclass(frozen=True)
class VoteInput:
    """The settings and the input of the vote analysis."""

    settings: VoteSettings
    seed: int
    inventory: Inventory
    rows: RowBatch
    chamber: Chamber
    holdout_fingerprint: str
    cache_key: str
    """The key of the fit, and the prefix of the other vote entries."""
    roster: Roster
    speaker_table: pl.DataFrame | None
    """The pairs of `voter` and `speaker_id` that the user supplied."""


def load_vote_input(
    settings: Settings, inventory: Inventory, rows: RowBatch, speaker_table: pl.DataFrame | None = None
) -> VoteInput:
    """Index the `rows` that were read from `inventory`, apply `settings.votes`, and return the input.

    `speaker_table` replaces the file `votes.speakers`. Votes fit in memory, so this runs before a cluster starts.
    Raises InputError if they cannot be fitted, or a table that the settings name is invalid.
    """
    votes = settings.votes
    holdout = _read_holdout(votes.holdout_file, votes) if votes.holdout_file else None
    if votes.speakers and speaker_table is None:
        speaker_table = parse_speaker_table(read_table(votes.speakers, votes), votes.speakers)
    chamber = build_chamber(rows.data, votes, settings.seed, holdout)
    descriptions = rows.data.select("roll_call", "description").unique("roll_call", maintain_order=True)
    model = votes.model_dump(
        mode="json", exclude={*VoteReaderSettings.model_fields, "holdout_file", "speakers"}
    )
    code = compute_code_fingerprint("votes"), os.environ.get("CMDSTAN")
    digest = compute_digest(rows.data.drop("description"), descriptions, holdout, model, settings.seed, code)
    return VoteInput(
        votes,
        settings.seed,
        inventory,
        rows,
        chamber,
        compute_digest(holdout),
        f"votes/{digest}",
        load_roster(inventory, votes),
        speaker_table,
    )


def fit_ideal_points(inputs: VoteInput, executor: CachedExecutor) -> CacheEntry:
    """Fit the vote model to `inputs` on reserved cores of `executor`, and return its tables and diagnostics.

    Raises FitError if Stan fails or does not converge.
    """
    chamber_key = f"{inputs.cache_key}-chamber"
    executor.put_if_missing(chamber_key, vars(inputs.chamber))
    job = partial(_fit_chamber, executor.cache, chamber_key, inputs.settings, inputs.seed)
    return executor.run_exclusive_job("Fitting ideal points", inputs.cache_key, job)


def name_dimensions(inputs: VoteInput, executor: CachedExecutor, fit: CacheEntry) -> CacheEntry:
    """Regress the descriptions' words on the loadings of `fit`, in blocks on `executor`.

    Returns `dimension_labels` and, if `inputs` has usable descriptions, `dimension_terms`.
    """
    key = f"{inputs.cache_key}-words"
    if (tables := executor.find_entries([key])[key]) is None:
        problem = build_word_problem(fit["salient_loadings"])
        tables = {"dimension_labels": label_dimensions(fit["poles"], problem)}
        if problem:
            jobs = {
                f"{key}-{index}": partial(_regress_block, block)
                for index, block in enumerate(problem.split_into_batches())
            }
            terms = pl.concat(
                entry["terms"] for entry in executor.run_jobs("Naming dimensions", jobs).values()
            )
            terms = terms.sort("dimension", "coefficient", "term", descending=[False, True, False])
            tables["dimension_terms"] = terms
        executor.cache.put(key, tables)
    return tables


def build_vote_tables(inputs: VoteInput, fit: CacheEntry, names: CacheEntry) -> AnalysisResult:
    """Return the tables of `fit` and `names`, with the row counts and notices of `inputs`."""
    rows, chamber, frames = inputs.rows, inputs.chamber, fit | names
    tables: dict[str, list[TablePart]] = {
        table.name: [frames[table.name]] if table.name in frames else [] for table in VOTE_TABLES
    }
    notices = [*inputs.inventory.notices, *rows.notices, *chamber.notices, *fit["notices"]]
    if "dimension_terms" not in names:
        notices.append("The roll calls have no descriptions, so the labels of dimensions have no words.")
    metadata = {
        "bodies": rows.data["body"].drop_nulls().unique().sort().to_list(),
        "tables_given": {
            "holdout_file": inputs.holdout_fingerprint,
            "members": compute_digest(inputs.roster.fingerprint),
        },
        "diagnostics": fit["diagnostics"],
    }
    excluded = rows.excluded + chamber.excluded
    result = AnalysisResult("votes", tables, rows.rows_read, len(chamber.vote), excluded, notices, metadata)
    return result.add_inventory(inputs.inventory, inputs.inventory.skipped)


def _read_holdout(location: str, settings: VoteSettings) -> pl.DataFrame:
    table = read_table(location, settings)
    columns = {
        name: find_column(table.columns, *VOTE_COLUMN_ALIASES[name], table_name=location)
        for name in ("roll_call", "voter")
    }
    return table.select(**{name: table[column] for name, column in columns.items() if column})


def _fit_chamber(
    cache: Cache, chamber_key: str, settings: VoteSettings, seed: int, thread_count: int, progress: Progress
) -> CacheEntry:
    fit = fit_vote_model(Chamber(**cache.get(chamber_key)), settings, seed, thread_count, progress)
    return fit.tables | {
        "salient_loadings": fit.salient_loadings,
        "poles": fit.poles,
        "diagnostics": fit.diagnostics,
        "notices": fit.notices,
    }


def _regress_block(block: WordRegressionProblem) -> CacheEntry:
    return {"terms": regress_words(block)}
