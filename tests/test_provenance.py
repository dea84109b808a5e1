import importlib.util
import re
from pathlib import Path

import pytest

from dissensus.provenance import RESULT_MODULES, compute_code_fingerprint

# These cannot change a result, except `settings`, whose values are part of each cache key.
EXEMPT_MODULES = {
    "atomic",
    "credentials",
    "errors",
    "provenance",
    "retry",
    "settings",
    "threads",
    "toolchain",
}


def list_source_files(module):
    origin = Path(importlib.util.find_spec(f"dissensus.{module}").origin)
    return list(origin.parent.rglob("*.py")) if origin.name == "__init__.py" else [origin]


@pytest.mark.parametrize("analysis", RESULT_MODULES)
def test_result_modules_include_their_imports(analysis):
    modules = set(RESULT_MODULES[analysis])
    # `pipeline` also imports the other analysis and the report.
    source = "".join(
        path.read_text(encoding="utf-8")
        for module in modules - {"pipeline"}
        for path in list_source_files(module)
    )
    assert set(re.findall(r"from dissensus\.(\w+)", source)) <= modules | EXEMPT_MODULES


@pytest.mark.parametrize(
    ("module", "expected"),
    [
        ("ordering", {"speeches", "votes", "members"}),
        ("polarization", {"speeches"}),
        ("votes", {"votes"}),
        ("agreement", {"members"}),
        ("report", set()),
    ],
)
def test_code_fingerprint_changes_only_with_result_modules(monkeypatch, module, expected):
    before = {analysis: compute_code_fingerprint(analysis) for analysis in RESULT_MODULES}
    edited_path, read_bytes = list_source_files(module)[0], Path.read_bytes
    monkeypatch.setattr(Path, "read_bytes", lambda path: read_bytes(path) + b"#" * (path == edited_path))
    after = {analysis: compute_code_fingerprint.__wrapped__(analysis) for analysis in RESULT_MODULES}
    assert {analysis for analysis in before if before[analysis] != after[analysis]} == expected
