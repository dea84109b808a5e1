import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from hypothesis import settings

# Set before Prefect or boto is imported, so that tests stay on loopback regardless of the machine's settings.
for name in [name for name in os.environ if name.startswith(("AWS_", "PREFECT_"))]:
    del os.environ[name]
_prefect_home = tempfile.TemporaryDirectory(prefix="prefect-")
os.environ.update(
    DO_NOT_TRACK="1",
    PREFECT_SERVER_ANALYTICS_ENABLED="false",
    PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY="false",
    PREFECT_HOME=_prefect_home.name,
    AWS_EC2_METADATA_DISABLED="true",
    AWS_ACCESS_KEY_ID="testing",
    AWS_SECRET_ACCESS_KEY="testing-secret",
    AWS_ENDPOINT_URL="http://127.0.0.1:9",
)

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def real_data():
    """The directory of real data that `DISSENSUS_TEST_DATA` names. The test is skipped if it is not set."""
    root = os.environ.get("DISSENSUS_TEST_DATA")
    if not root or not Path(root).is_dir():
        pytest.skip("DISSENSUS_TEST_DATA is not set")
    return Path(root).resolve()


@pytest.fixture(scope="session")
def cli():
    """A function that runs the installed command with `arguments` and returns the completed process."""

    def run_command(*arguments, **options):
        command = [Path(sys.executable).with_name("dissensus"), *map(str, arguments)]
        return subprocess.run(command, capture_output=True, text=True, timeout=900, **options)

    return run_command


@pytest.fixture(scope="session")
def demo(cli, tmp_path_factory):
    """The working directory and the completed process of `dissensus demo`."""
    directory = tmp_path_factory.mktemp("demo")
    process = cli("demo", "--format", "json", cwd=directory)
    assert process.returncode == 0, process.stderr
    return directory, process


@pytest.fixture(scope="session")
def demo_store(demo):
    """A store with one run of both analyses. A test must copy it before writing."""
    return demo[0] / "dissensus-demo"


@pytest.fixture(scope="session")
def parliament():
    """Five simulated sessions, 2001 to 2005, in the canonical columns."""
    from dissensus.simulation.speeches import simulate_parliament

    separations = (0.2, 0.4, 0.6, 0.8, 1.0)
    return simulate_parliament(
        separations, speakers_per_party=16, speeches_per_speaker=8, n_words=300
    ).speeches


@pytest.fixture(scope="session")
def chamber():
    """The votes of 30 voters in 3 periods of 40 roll calls, in the canonical columns."""
    from dissensus.simulation.votes import simulate_chamber

    return simulate_chamber(voters=30, periods=3, roll_calls=40).votes


@pytest.fixture(scope="session")
def inputs(parliament, chamber, tmp_path_factory):
    """A directory with `speeches/` (one file per session) and `votes.csv`."""
    directory = tmp_path_factory.mktemp("données [1]")
    (directory / "speeches").mkdir()
    for (session,), speeches in parliament.group_by("session"):
        speeches.write_parquet(directory / "speeches" / f"{session}.parquet")
    chamber.write_csv(directory / "votes.csv")
    return directory


@pytest.fixture(scope="session")
def local_run(cli, inputs, tmp_path_factory):
    """The reference run: both analyses of `inputs` on a local cluster, with no injected fault."""
    from dissensus import open_run

    out = tmp_path_factory.mktemp("local")
    process = cli("run", "--speeches", inputs / "speeches", "--votes", inputs / "votes.csv", "--out", out)
    assert process.returncode == 0, process.stderr
    return open_run(out)
