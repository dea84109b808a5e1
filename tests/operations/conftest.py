import uuid

import pytest

from dissensus.simulation.votes import simulate_chamber
from dissensus.votes import compile_vote_model
from infra.stack import Stack

SHORT_POLLING_VARIABLES = {
    "PREFECT_WORKER_QUERY_SECONDS": "0.5",
    "PREFECT_SERVER_SERVICES_SCHEDULER_LOOP_SECONDS": "2",
}


@pytest.fixture(scope="package")
def stack(tmp_path_factory):
    """A stack with MinIO and a Dask cluster. This process has its S3 variables."""
    compile_vote_model()
    with Stack(tmp_path_factory.mktemp("stack")) as stack, pytest.MonkeyPatch.context() as patch:
        stack.variables["TEST_PROCESS_TAG"] = uuid.uuid4().hex
        # Disable botocore's retries, so that even a brief outage depends on those of the store.
        stack.variables["AWS_MAX_ATTEMPTS"] = "1"
        stack.start_minio()
        stack.start_dask()
        for name in stack.variables:
            if name.startswith("AWS_"):
                patch.setenv(name, stack.variables[name])
        yield stack


@pytest.fixture(scope="module")
def prefect_stack(stack):
    """`stack` with a Prefect server and worker, which are stopped early because they use CPU while idle."""
    stack.start_prefect(**SHORT_POLLING_VARIABLES)
    yield stack
    for name in ("prefect-worker", "prefect-server"):
        stack.services[name].stop_process()


@pytest.fixture
def store_url(stack):
    return f"s3://dissensus/{uuid.uuid4().hex}"


@pytest.fixture(scope="package")
def slow_votes(tmp_path_factory):
    """A votes file and settings whose Stan fit takes minutes."""
    path = tmp_path_factory.mktemp("slow") / "votes.parquet"
    simulate_chamber(voters=80, periods=6, roll_calls=100).votes.write_parquet(path)
    return str(path), {"votes": {"method": "nuts"}}
