import pkgutil
import re
import shlex

import pytest
from prefect.settings import Settings
from prefect.settings.legacy import _get_valid_setting_names

from infra.stack import MINIO_PACKAGE
from tests.infra.helpers import PROJECT, ROOT, is_secret

DOCKERFILE = (ROOT / "infra/Dockerfile").read_text()
TELEMETRY_VARIABLES = {
    "dissensus": {
        "DO_NOT_TRACK": "1",
        "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
        "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
    },
    "minio": {"MINIO_UPDATE": "off", "MINIO_CALLHOME_ENABLE": "off"},
}


@pytest.fixture(scope="module")
def build_stages():
    """The base image, user and variables of each build stage, including inherited values."""
    stages = {}
    for instruction, arguments in re.findall(r"(?m)^([A-Z]+) (.*)", DOCKERFILE.replace("\\\n", "")):
        if instruction == "FROM":
            parent, _, name = arguments.split()
            stage = stages[name] = dict(stages.get(parent, {"image": parent, "user": "0", "variables": {}}))
        elif instruction == "USER":
            stage["user"] = arguments
        elif instruction in ("ENV", "ARG"):
            assignments = dict(pair.partition("=")[::2] for pair in shlex.split(arguments))
            stage["variables"] = stage["variables"] | assignments
    return stages


@pytest.mark.parametrize("target", TELEMETRY_VARIABLES)
def test_image_runs_as_non_root_without_telemetry(build_stages, target):
    assert re.match("[1-9]", build_stages[target]["user"])  # Kubernetes' runAsNonRoot needs a numeric user.
    assert TELEMETRY_VARIABLES[target].items() <= build_stages[target]["variables"].items()


def test_image_contains_no_secret_variables(build_stages):
    assert not [*filter(is_secret, stage["variables"]) for stage in build_stages.values()]


def test_image_pins_project_python_and_dependencies(build_stages):
    [image] = {stage["image"] for stage in build_stages.values()}
    python_version = (ROOT / ".python-version").read_text().strip()
    assert re.fullmatch(rf"python:{re.escape(python_version)}\.\d+-slim-\w+", image)
    [requirement] = re.findall(r"pip install (?:--\S+ )*(.+)", DOCKERFILE)
    assert re.fullmatch(r"uv==\d+\.\d+\.\d+", requirement)
    assert set(re.findall(r"uv sync (\S+)", DOCKERFILE)) == {"--locked"}
    assert f"'{MINIO_PACKAGE}'" in DOCKERFILE


def test_image_build_imports_existing_functions():
    imports = re.findall(r"from (dissensus\S*) import (\w+);", DOCKERFILE)
    assert len(imports) == 3
    for module, name in imports:
        assert callable(pkgutil.resolve_name(f"{module}:{name}"))


def test_prefect_variables_are_valid_settings():
    """Prefect ignores a misspelled variable, which could disable the server's authentication."""
    text = DOCKERFILE + (ROOT / "infra/compose.yaml").read_text()
    assert set(re.findall(r"\bPREFECT_\w+", text)) - _get_valid_setting_names(Settings) == set()


def test_build_context_contains_only_package_files():
    patterns = [
        line for line in (ROOT / ".dockerignore").read_text().splitlines() if not line.startswith("#")
    ]
    assert patterns[0] == "*"
    assert {pattern[1:] for pattern in patterns if pattern.startswith("!")} == {
        *PROJECT["tool"]["setuptools"]["package-dir"].values(),
        *PROJECT["project"]["license-files"],
        PROJECT["project"]["readme"],
        *("pyproject.toml", "uv.lock", "prefect.yaml"),
    }
