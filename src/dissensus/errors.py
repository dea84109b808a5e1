"""Exceptions with user-facing messages. The command line prints them without a traceback."""


class DissensusError(Exception):
    """The base class of all dissensus errors. `exit_code` is the command line's exit status."""

    exit_code = 1


class InputError(DissensusError, ValueError):
    """An input file, table or location is invalid."""

    exit_code = 2


class SettingsError(InputError):
    """A setting is unknown, malformed, or incompatible with the input."""


class TooLittleDataError(InputError):
    """The input is valid, but too few rows remain after filtering to compute a result."""


class FitError(DissensusError):
    """Stan could not be installed or compiled, stopped with an error, or did not converge."""


class StoreError(DissensusError):
    """A store operation failed, or a stored run is corrupt."""


class ClusterError(DissensusError):
    """The Dask cluster is unreachable, or its workers do not meet the run's requirements."""


class CheckError(DissensusError):
    """A result failed validation and was not published."""
