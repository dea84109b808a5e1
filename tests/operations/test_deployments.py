"""Test prefect.yaml on a real Prefect server and worker, a separate Dask cluster, and MinIO."""

import json
import re
from datetime import UTC, datetime, timedelta

import httpx
import polars as pl
import pyarrow.parquet as pq
import pytest
import s3fs
import yaml
from polars.testing import assert_frame_equal
from prefect.utilities.templating import apply_values

from dissensus import open_run
from dissensus.settings import Settings
from dissensus.store.filesystem import Store
from dissensus.store.lease import acquire_lease
from infra.processes import wait_until
from infra.stack import PREFECT_FILE
from tests.manual import read_code_blocks
from validation.runs import assert_same_tables, is_stan_running

STORE_URL = "s3://dissensus/results"


class RetryingClient(httpx.Client):
    """Retries on status 503, which Prefect returns while SQLite is locked."""

    def send(self, request, **options):
        send = super().send
        return wait_until(lambda: (response := send(request, **options)).status_code != 503 and response)


@pytest.fixture(scope="module")
def prefect_api(prefect_stack, inputs):
    PREFECT_FILE.copy_into(prefect_stack.directory)
    locations = {"DISSENSUS_SPEECHES": str(inputs / "speeches"), "DISSENSUS_VOTES": str(inputs / "votes.csv")}
    prefect_stack.run_prefect("deploy", "--all", **locations)
    url, password = (prefect_stack.variables[f"PREFECT_API_{name}"] for name in ("URL", "AUTH_STRING"))
    with RetryingClient(base_url=url, auth=tuple(password.split(":")), timeout=60) as client:
        # A cron schedule could trigger during the tests.
        prefect_stack.run_prefect("deployment", "schedule", "pause", "--all")
        yield client


@pytest.fixture(scope="module")
def on_demand_run(prefect_api, prefect_stack):
    prefect_stack.run_prefect("deployment", "run", "dissensus/on-demand", "--watch", "--watch-interval", "1")
    return open_run(STORE_URL)


def test_deployments_have_schedules_and_typed_parameters(prefect_api):
    deployments = {record["name"]: record for record in prefect_api.post("/deployments/filter").json()}
    crons = {
        name: [s["schedule"]["cron"] for s in record["schedules"]] for name, record in deployments.items()
    }
    assert crons == {"speeches-nightly": ["30 3 * * *"], "votes-weekly": ["30 5 * * 0"], "on-demand": []}
    assert deployments["speeches-nightly"]["parameters"]["settings"]["speeches"] == {
        "vocabulary_from": "pinned"
    }
    schema = deployments["on-demand"]["parameter_openapi_schema"]
    assert schema["definitions"]["VoteSettings"]["properties"]["method"]["enum"] == ["advi", "nuts"]


def test_deployment_run_matches_local_run(on_demand_run, local_run):
    assert on_demand_run.manifest["settings"]["cluster"]["address"].startswith("tcp://127.0.0.1")
    assert_same_tables(on_demand_run, local_run)
    path = f"{STORE_URL}/runs/{on_demand_run.run_id}/salience.parquet"
    assert pq.read_table(path, filesystem=s3fs.S3FileSystem(skip_instance_cache=True)).equals(
        local_run.table("salience")
    )


def test_deployment_defaults_to_local_cluster():
    (deployment, *_) = yaml.safe_load(PREFECT_FILE.read_text())["deployments"]
    settings = apply_values(deployment["parameters"]["settings"], {})
    assert Settings.model_validate(settings).cluster.address is None


def test_schedule_triggers_deployment_run(prefect_api, on_demand_run, prefect_stack, local_run):
    out = "s3://dissensus/scheduled"
    nightly = prefect_api.get("/deployments/name/dissensus/speeches-nightly").json()
    # A short interval would start runs faster than they finish.
    start_time = datetime.now(UTC) + timedelta(seconds=15)
    schedule = {
        "schedule": {"interval": 86400, "anchor_date": start_time.isoformat()},
        "parameters": {"out": out},
    }
    prefect_api.post(f"/deployments/{nightly['id']}/schedules", json=[schedule]).raise_for_status()
    wait_until(lambda: Store(out).read("latest.json"), 240)
    run = open_run(out)
    assert_same_tables(run, local_run, [name for name in run.table_names if name != "exclusions"])
    assert any(
        record["auto_scheduled"] and record["start_time"]
        for record in prefect_api.post("/flow_runs/filter").json()
    )


def test_deployment_run_creates_artifact_and_leaks_no_credentials(prefect_api, on_demand_run, prefect_stack):
    artifacts = prefect_api.post("/artifacts/filter").json()
    (artifact,) = (record["data"] for record in artifacts if on_demand_run.run_id in record["data"])
    assert "What changed" in artifact and re.search(r"0\.\d\d", artifact)
    logs = prefect_api.post("/logs/filter").json()
    assert any("Measuring periods" in line["message"] for line in logs)
    recorded = [
        artifacts,
        logs,
        prefect_api.post("/flow_runs/filter").json(),
        prefect_api.post("/deployments/filter").json(),
    ]
    service_logs = [service.log_path.read_text() for service in prefect_stack.services.values()]
    assert prefect_stack.variables["AWS_SECRET_ACCESS_KEY"] not in json.dumps(
        [recorded, service_logs, on_demand_run.manifest]
    )


def test_prefect_cancellation_stops_stan(prefect_api, prefect_stack, slow_votes, store_url):
    votes, settings = slow_votes
    settings = settings | {"cluster": {"address": prefect_stack.variables["DISSENSUS_CLUSTER"]}}
    weekly = prefect_api.get("/deployments/name/dissensus/votes-weekly").json()
    parameters = {"votes": votes, "out": store_url, "settings": settings}
    flow_run = prefect_api.post(
        f"/deployments/{weekly['id']}/create_flow_run", json={"parameters": parameters}
    ).json()

    tag = prefect_stack.variables["TEST_PROCESS_TAG"]
    wait_until(lambda: is_stan_running(tag), 240)
    prefect_stack.run_prefect("flow-run", "cancel", flow_run["id"])
    wait_until(
        lambda: prefect_api.get(f"/flow_runs/{flow_run['id']}").json()["state_type"] == "CANCELLED", 90
    )
    wait_until(lambda: not is_stan_running(tag), 30)
    assert Store(store_url).read("latest.json") is None


def test_deployment_run_survives_server_restart(prefect_api, on_demand_run, prefect_stack):
    nightly = prefect_api.get("/deployments/name/dissensus/speeches-nightly").json()
    assert nightly["global_concurrency_limit"] is None  # Its lease would be lost at the next renewal.
    server = prefect_stack.services["prefect-server"]
    with acquire_lease(Store(STORE_URL), 0):  # The flow waits for the store.
        flow_run = prefect_api.post(f"/deployments/{nightly['id']}/create_flow_run", json={}).json()

        def get_state():
            return prefect_api.get(f"/flow_runs/{flow_run['id']}").json()["state_type"]

        wait_until(lambda: get_state() == "RUNNING", 240)
        server.stop_process(timeout=0)
        server.start_process()
        server.wait_until_ready()
    wait_until(lambda: get_state() != "RUNNING", 240)
    assert get_state() == "COMPLETED" and open_run(STORE_URL).run_id > on_demand_run.run_id
    assert_same_tables(open_run(STORE_URL), on_demand_run)


def test_documented_s3_readers_return_same_table(on_demand_run, local_run):
    namespace = {}
    exec(
        "".join(read_code_blocks("docs/reading.md", "python")).replace("s3://bucket/prefix", STORE_URL),
        namespace,
    )
    for library in ("dissensus", "pandas", "polars", "pyarrow", "duckdb"):
        assert_frame_equal(
            pl.DataFrame(namespace[f"with_{library}"]), local_run.frame("polarization"), check_dtypes=False
        )
