import json
import re
from importlib import resources

import jsonschema
import yaml

from dissensus.tasks.clients import STAN_RESOURCE
from dissensus.tasks.worker import SINGLE_THREAD_ENVIRONMENT
from tests.infra.helpers import ROOT, VERSION, is_pinned, is_secret

COMPOSE = yaml.safe_load((ROOT / "infra/compose.yaml").read_text())
SERVICES = COMPOSE["services"]


def test_compose_matches_specification():
    schema = resources.files("check_jsonschema") / "builtin_schemas/vendor/compose-spec.json"
    jsonschema.Draft202012Validator(json.loads(schema.read_text())).validate(COMPOSE)


def test_compose_publishes_only_authenticated_loopback_ports():
    ports = {name: service["ports"] for name, service in SERVICES.items() if "ports" in service}
    assert ports == {"prefect-server": ["127.0.0.1:4200:4200"], "minio": ["127.0.0.1:9000:9000"]}
    assert "PREFECT_SERVER_API_AUTH_STRING" in SERVICES["prefect-server"]["environment"]
    assert "MINIO_ROOT_PASSWORD" in SERVICES["minio"]["environment"]
    assert not [name for name, service in SERVICES.items() if "network_mode" in service]


def test_compose_isolates_dask_on_internal_network():
    networks = [
        service["networks"] for service in SERVICES.values() if service.get("command", "").startswith("dask")
    ]
    assert networks == [["dask"]] * 3
    assert COMPOSE["networks"]["dask"] == {"internal": True}


def test_compose_requires_secrets_from_environment():
    variables = [*service.get("environment", {}).items() for service in SERVICES.values()]
    assert any(is_secret(name) for name, _ in variables)
    for name, value in variables:
        # `${NAME:?message}` makes Compose fail if the variable is unset or empty.
        assert re.fullmatch(r"(\w+:)?\$\{\w+:\?[^}]*\}", value) if is_secret(name) else "@" not in value, name


def test_compose_drops_privileges():
    for name, service in SERVICES.items():
        assert service["user"].partition(":")[0] not in ("0", "root"), name
        assert service["cap_drop"] == ["ALL"] and service["read_only"] and "privileged" not in service, name
        assert all(mount["read_only"] for mount in service["volumes"] if isinstance(mount, dict)), name


def test_compose_pins_images_and_never_pulls_local_builds():
    for name, service in SERVICES.items():
        assert is_pinned(service["image"]), name
        assert "dissensus" not in service["image"] or service["pull_policy"] == "never", name


def test_compose_addresses_resolve_on_shared_networks():
    links = [
        (name, host, port)
        for name, service in SERVICES.items()
        for host, port in re.findall(r"(?:http|tcp)://([a-z-]+):(\d+)", str(service.get("environment")))
    ]
    assert len(links) == 7
    for name, host, port in links:
        assert set(SERVICES[name]["networks"]) & set(SERVICES[host]["networks"]), (name, host)
        assert port in SERVICES[host]["command"]


def test_compose_workers_match_flow_requirements():
    speech, stan, flow = (SERVICES[name] for name in ("dask-worker", "dask-stan", "prefect-worker"))
    assert speech["image"] == stan["image"] == flow["image"] == f"dissensus:{VERSION}"
    assert "--nthreads 1 " in speech["command"] and "--resources" not in speech["command"]
    assert f"--resources {STAN_RESOURCE}=1" in stan["command"]
    store_variables = {name: value for name, value in flow["environment"].items() if name.startswith("AWS_")}
    for worker in (speech, stan):
        assert (SINGLE_THREAD_ENVIRONMENT | store_variables).items() <= worker["environment"].items()
    for deployment in yaml.safe_load((ROOT / "prefect.yaml").read_text())["deployments"]:
        assert f"--pool {deployment['work_pool']['name']} " in flow["command"]
