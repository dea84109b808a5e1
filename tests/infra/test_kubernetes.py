import json

import jsonschema
import kubernetes_validate
import pytest
import yaml

from dissensus.tasks.clients import STAN_RESOURCE
from dissensus.tasks.worker import SINGLE_THREAD_ENVIRONMENT
from tests.infra.dask_schemas import SCHEMA_PATH
from tests.infra.helpers import ROOT, VERSION, is_secret

DIRECTORY = ROOT / "infra/kubernetes"
KUBERNETES_VERSION = "1.33"
KUSTOMIZATION = yaml.safe_load((DIRECTORY / "kustomization.yaml").read_text())
RESOURCES = {
    f"{resource['kind']} {resource['metadata']['name']}": resource
    for name in KUSTOMIZATION["resources"]
    for resource in yaml.safe_load_all((DIRECTORY / name).read_text())
}


def find_mappings(key, tree=RESOURCES):
    """Return every mapping in `tree`, at any depth, that contains `key`."""
    children = tree.values() if isinstance(tree, dict) else tree if isinstance(tree, list) else ()
    matches = [tree] if isinstance(tree, dict) and key in tree else []
    return matches + [*find_mappings(key, child) for child in children]


def get_specs(kind):
    return [resource.get("spec") for resource in RESOURCES.values() if resource["kind"] == kind]


@pytest.mark.parametrize("resource", RESOURCES.values(), ids=RESOURCES)
def test_resource_matches_schema(resource):
    if resource["apiVersion"] == "kubernetes.dask.org/v1":
        schema = json.loads(SCHEMA_PATH.read_text()) | {"$ref": f"#/$defs/{resource['kind']}"}
        jsonschema.Draft202012Validator(schema).validate(resource["spec"])
    else:
        kubernetes_validate.validate(resource, KUBERNETES_VERSION, strict=True)


def test_manifests_expose_no_external_port():
    services = get_specs("Service") + [scheduler["service"] for scheduler in find_mappings("service")]
    assert {service["type"] for service in services} == {"ClusterIP"}
    assert not [*find_mappings(key) for key in ("hostPort", "hostNetwork", "externalIPs", "backend")]


def test_network_policies_deny_ingress_by_default():
    default_policy = RESOURCES["NetworkPolicy own-pods-only"]["spec"]
    assert default_policy["podSelector"] == {} and "Ingress" in default_policy["policyTypes"]
    for rule in [*policy["ingress"] for policy in get_specs("NetworkPolicy")]:
        assert rule["from"]  # An empty list or selector matches every source.
        assert all(peer["podSelector"] and peer.get("namespaceSelector") != {} for peer in rule["from"])


def test_network_policy_allows_stack_pods():
    [peer] = RESOURCES["NetworkPolicy own-pods-only"]["spec"]["ingress"][0]["from"]
    template = RESOURCES["Deployment prefect-worker"]["spec"]["template"]
    for owner in (RESOURCES["DaskCluster dissensus"], RESOURCES["DaskWorkerGroup dissensus-stan"], template):
        assert peer["podSelector"]["matchLabels"].items() <= owner["metadata"]["labels"].items()


def test_manifests_contain_no_secrets():
    names = [variable.get("name", "") for variable in find_mappings("value")]
    names += [*config_map["data"] for config_map in find_mappings("data")]
    assert "DISSENSUS_CLUSTER" in names and not list(filter(is_secret, names))
    assert not get_specs("Secret")


def test_pods_run_project_image_without_privileges():
    pods = find_mappings("containers")
    assert len(pods) == 4
    for pod in pods:
        assert pod["securityContext"]["runAsNonRoot"] and pod["securityContext"]["runAsUser"] > 0
        assert pod["automountServiceAccountToken"] is False
        [container] = pod["containers"]
        assert container["image"] == "dissensus"
        assert container["securityContext"] == {
            "allowPrivilegeEscalation": False,
            "readOnlyRootFilesystem": True,
            "capabilities": {"drop": ["ALL"]},
        }


def test_kustomization_lists_every_file_and_project_version():
    assert {path.name for path in DIRECTORY.iterdir()} == {"kustomization.yaml", *KUSTOMIZATION["resources"]}
    assert [(image["name"], image["newTag"]) for image in KUSTOMIZATION["images"]] == [("dissensus", VERSION)]


def test_kubernetes_workers_match_flow_requirements():
    speech, stan = (group["worker"]["spec"]["containers"][0] for group in find_mappings("worker"))
    assert "--nthreads=1" in speech["args"]
    assert f"--resources={STAN_RESOURCE}=1" in stan["args"]
    assert RESOURCES["ConfigMap one-thread"]["data"] == SINGLE_THREAD_ENVIRONMENT
    for worker in (speech, stan):
        assert worker["envFrom"] == [
            {"configMapRef": {"name": "one-thread"}},
            {"secretRef": {"name": "store"}},
        ]
