"""Store trial records as JSON Lines, and format them and their ratios as Markdown tables."""

import json
import statistics
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from benchmarks.ratios import RATIOS, Ratio
from benchmarks.usage import Usage

type Metrics = dict[str, float]
type Measurements = dict[str, list[Record]]


@dataclass(frozen=True)
class Record(Usage):
    """The result of one trial. `metrics` contains the accuracy and the partial timings that the job reported.

    `repeat` starts at 1. A record supersedes those of the same `name` and `scale` with an equal or higher `repeat`.
    """

    name: str
    scale: float
    repeat: int
    commit: str
    metrics: Metrics


def append_record(path: Path, record: Record) -> None:
    """Append `record` to the JSON Lines file at `path`."""
    with path.open("a", encoding="utf-8") as file:
        print(json.dumps(asdict(record)), file=file)


def load_records(path: Path, scale: float) -> Measurements:
    """Read the records at `scale` from `path`, and return those not superseded, by measurement name."""
    measurements: Measurements = {}
    for line in path.read_text(encoding="utf-8").splitlines() if path.exists() else ():
        if (record := Record(**json.loads(line))).scale == scale:
            measurements[record.name] = [*measurements.get(record.name, [])[: record.repeat - 1], record]
    return measurements


def format_markdown(measurements: Measurements, *, use_cpu_time: bool = False) -> str:
    """Return a table of the medians of `measurements`, and a table of the ratios that they determine.

    With `use_cpu_time`, CPU time replaces wall time in the ratios. Their targets apply only to wall time at scale 1.
    """
    header = ("Measurement", "Runs", "Wall, s", "Range", "CPU, s", "Peak, GB", "Commit", "Metrics")
    medians = _format_table(header, _iter_measurement_rows(measurements))
    rows = _iter_ratio_rows(measurements, "cpu" if use_cpu_time else "wall")
    scale = min((records[0].scale for records in measurements.values()), default=1)
    if use_cpu_time or scale < 1:
        heading = "Value" + " by CPU time" * use_cpu_time + f" at scale {scale:g}" * (scale < 1)
        ratios = _format_table(("Ratio", heading), (row[:2] for row in rows))
    else:
        ratios = _format_table(("Ratio", "Value", "Threshold", "Goal", ""), rows)
    return f"{medians}\n\n{ratios}"


def _compute_median(records: Sequence[Record], quantity: str) -> float:
    return statistics.median((vars(record) | record.metrics)[quantity] for record in records)


def _iter_measurement_rows(measurements: Measurements) -> Iterator[list[str]]:
    for name, all_records in measurements.items():
        records = [record for record in all_records if record.status == all_records[0].status]
        wall_times = [record.wall for record in records]
        metric_names = [key for key in records[0].metrics if all(key in record.metrics for record in records)]
        yield [
            name,
            ", ".join([str(len(all_records)), *{record.status for record in all_records} - {"done"}]),
            _format_number(_compute_median(records, "wall")),
            f"{_format_number(min(wall_times))} to {_format_number(max(wall_times))}" if records[1:] else "",
            _format_number(_compute_median(records, "cpu")),
            f"{_compute_median(records, 'memory'):.2f}",
            ", ".join(dict.fromkeys(record.commit for record in records)),
            "; ".join(f"{key} {_format_number(_compute_median(records, key))}" for key in metric_names),
        ]


def _iter_ratio_rows(measurements: Measurements, time_quantity: str) -> Iterator[list[str]]:
    timed_out: list[str] = []

    def get_median(name: str, quantity: str = "wall") -> float:
        if not (records := [record for record in measurements[name] if record.status != "failed"]):
            raise KeyError(name)
        timed_out.extend(name for record in records if record.status == "timeout")
        return _compute_median(records, time_quantity if quantity == "wall" else quantity)

    for ratio in RATIOS:
        timed_out.clear()
        try:
            value = ratio.compute_value(get_median)
        except KeyError:
            continue
        sign = "≤" if ratio.lower_is_better else "≥"
        bounds = [f"{sign} {bound:g}" if bound else "" for bound in (ratio.threshold, ratio.goal)]
        status = f"{timed_out[0]} timed out" if timed_out else _format_status(ratio, value)
        yield [ratio.label, _format_number(value), *bounds, status]


def _format_status(ratio: Ratio, value: float) -> str:
    for bound, status in ((ratio.goal, "goal met"), (ratio.threshold, "threshold met")):
        if bound and (value <= bound if ratio.lower_is_better else value >= bound):
            return status
    return "MISSED" if ratio.threshold else ""


def _format_number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def _format_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(cells)} |" for cells in (header, ["---"] * len(header), *rows))
