"""Project metadata and predicates shared by the tests of the image, the Compose file and the manifests."""

import re
import tomllib
from pathlib import Path

ROOT = Path(__file__).parents[2]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())
VERSION = PROJECT["project"]["version"]


def is_secret(variable_name):
    """Return whether `variable_name` denotes a credential."""
    return bool(re.search("PASSWORD|SECRET|KEY|TOKEN|AUTH|ROOT_USER|CONNECTION_URL", variable_name))


def is_pinned(image):
    """Return whether the tag of `image` has a minor version, such as `17.11-bookworm` but not `17` or `latest`."""
    return bool(re.search(r":\d+\.\d+[^:/]*$", image))
