"""The top-level settings model, with the cluster and check settings."""

from pydantic import Field, field_validator

from dissensus.settings.base import Location, SettingsModel
from dissensus.settings.fetch import FetchSettings
from dissensus.settings.speeches import SpeechSettings
from dissensus.settings.votes import VoteSettings


class ClusterSettings(SettingsModel):
    """The `cluster` table: the Dask cluster to use. These settings do not affect results."""

    address: str | None = None
    """A Dask scheduler, such as `tcp://scheduler:8786`. By default, a cluster is started on this machine."""
    workers: int | None = Field(None, ge=1)
    """The number of local workers, by default one per core. With `address`, the number of workers to wait for."""
    wait_seconds: float = Field(120, ge=0)
    """The timeout, in seconds, to wait for a cluster that has no workers."""

    @field_validator("address")
    @classmethod
    def _validate_address(cls, address: str | None) -> str | None:
        if "@" in (address or ""):
            raise ValueError("a Dask address must not contain a password")
        return address or None  # prefect.yaml passes "" for an unset variable.


class CheckSettings(SettingsModel):
    """The `checks` table: the conditions under which a run fails instead of publishing."""

    max_shrinkage: float = Field(0.2, ge=0, le=1)
    """The maximum fraction by which the input can shrink from the store's last run. 1 disables the check."""
    wait_minutes: float = Field(360, ge=0)
    """The timeout, in minutes, to wait while another run is writing to the store."""


class Settings(SettingsModel):
    """All settings of a run."""

    out: Location = "dissensus-out"
    """The store: a directory, or `s3://bucket/prefix`."""
    seed: int = Field(1, ge=0, lt=2**31)
    """The random seed. The same input, settings and seed give the same tables."""
    speeches: SpeechSettings = SpeechSettings()
    votes: VoteSettings = VoteSettings()
    fetch: FetchSettings = FetchSettings()
    cluster: ClusterSettings = ClusterSettings()
    checks: CheckSettings = CheckSettings()
