"""Settings of the vote analysis."""

from datetime import date
from typing import Annotated, Literal

from pydantic import Field

from dissensus.settings.base import Location, OneOrMore
from dissensus.settings.readers import VoteReaderSettings


class VoteSettings(VoteReaderSettings):
    """The `votes` table: settings to read roll calls and fit the vote model."""

    period: Literal["year", "session", "all"] = "year"
    """The time unit of salience and positions. In Voteview, a session is a Congress. `all` is a single period."""
    splits: dict[str, Annotated[list[date], OneOrMore]] = {}
    """Voter -> dates at which it becomes a new voter, such as a revolution or a change of party."""
    anchors: Annotated[list[str], OneOrMore] = []
    """Voters on the positive side of dimensions 1, 2 and so on. The first also has the positive `positions`."""
    distances_to: Annotated[list[str], OneOrMore] = []
    """Voters whose distances to all other voters are reported even in periods of more than 250 voters."""
    preset: Literal["paper"] | None = None
    """`paper`: the paper's priors, fixed ideal points, random initialization, Stan's stopping rule and raw salience."""
    drift: bool | None = None
    """Whether ideal points move from period to period. By default they do, except under the preset."""
    dimensions: int = Field(20, ge=1, le=100)
    """The maximum number of dimensions."""
    regimes: int = Field(20, ge=1, le=100)
    """The maximum number of blocs in a period, and of components in the prior of ideal points."""
    method: Literal["advi", "nuts"] = "advi"
    """The inference algorithm: `advi` (variational), or the much slower `nuts` (No-U-Turn sampler)."""
    holdout: int = Field(1000, ge=0)
    """The number of votes of each class to hold out at random as a test set, capped at 5% of the class."""
    holdout_file: Location | None = None
    """A table of `roll_call`, `voter` to hold out, instead of a random sample."""
    speakers: Location | None = None
    """A table of `voter` and `speaker_id` (or `speaker`), which joins voters to speakers in place of their own ids."""

    @property
    def has_drift(self) -> bool:
        """`drift`, with its default resolved."""
        return not self.preset if self.drift is None else self.drift
