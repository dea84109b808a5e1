"""Progress reports as lines of a log."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import timedelta

LOG_INTERVAL_SECONDS = 15


@dataclass
class _Stage:
    start_time: float
    log_time: float
    completed: int


@dataclass(frozen=True)
class ProgressLogger:
    """A progress callback that logs each stage's start and end, and its count every LOG_INTERVAL_SECONDS between."""

    log: Callable[[str], object]
    clock: Callable[[], float] = time.monotonic
    _stages: dict[str, _Stage] = field(default_factory=dict)

    def __call__(self, label: str, completed: int, total: int) -> None:
        """Log that `completed` of `total` jobs of the stage `label` are done, if a line is due."""
        now, stage = self.clock(), self._stages.get(label)
        if stage is None or completed < stage.completed:  # A lower count means that the stage started again.
            self._stages[label] = _Stage(now, now, completed)
            self.log(f"{label}: {completed:,} of {total:,}")
            return
        is_finished = stage.completed < completed == total
        stage.completed = completed
        if is_finished or (completed < total and now - stage.log_time >= LOG_INTERVAL_SECONDS):
            stage.log_time = now
            elapsed = timedelta(seconds=round(now - stage.start_time))
            self.log(
                f"{label}: {completed:,} of {total:,}, {'done in' if is_finished else 'after'} {elapsed}"
            )
