"""The settings models, shared by the TOML file, `--set`, the flow parameters and the Python functions."""

from dissensus.settings.loading import load_settings
from dissensus.settings.run import Settings
from dissensus.settings.speeches import SpeechSettings
from dissensus.settings.votes import VoteSettings

__all__ = ["Settings", "SpeechSettings", "VoteSettings", "load_settings"]
