"""Extract the schemas of the Dask operator's resources, without descriptions, into `dask_schemas.json`.

The schemas are vendored because dask-kubernetes installs four Kubernetes clients and registers a plugin in
every `dask` command. To update them: `pip download --no-deps dask-kubernetes`, then run this module on the wheel.
"""

import json
import sys
import zipfile
from pathlib import Path

import yaml

SCHEMA_PATH = Path(__file__).with_suffix(".json")
_CRDS = "dask_kubernetes/operator/deployment/helm/dask-kubernetes-operator/crds"


def _forbid_additional_properties(schema, definitions):
    """Forbid unknown fields in `schema`, since Kubernetes drops them. Move the pod schema to `definitions`."""
    strict = {key: value for key, value in schema.items() if key != "description"}
    for key in ("items", "additionalProperties"):
        if isinstance(schema.get(key), dict):
            strict[key] = _forbid_additional_properties(schema[key], definitions)
    if fields := schema.get("properties"):
        strict["properties"] = {
            name: _forbid_additional_properties(field, definitions) for name, field in fields.items()
        }
        strict["additionalProperties"] = False
        if "containers" in fields:
            assert definitions.setdefault("pod", strict) == strict
            return {"$ref": "#/$defs/pod"}
    return strict


def extract_schemas(wheel):
    """Write the DaskCluster and DaskWorkerGroup schemas in the dask-kubernetes `wheel` to `SCHEMA_PATH`."""
    definitions = {}
    with zipfile.ZipFile(wheel) as archive:
        for kind in ("DaskCluster", "DaskWorkerGroup"):
            [version] = yaml.safe_load(archive.read(f"{_CRDS}/{kind.lower()}.yaml"))["spec"]["versions"]
            definitions[kind] = _forbid_additional_properties(
                version["schema"]["openAPIV3Schema"]["properties"]["spec"], definitions
            )
    credit = f"From {Path(wheel).name}: the Dask developers, BSD 3-Clause licence."
    SCHEMA_PATH.write_text(
        json.dumps({"$comment": credit, "$defs": definitions}, separators=(",", ":")) + "\n"
    )


if __name__ == "__main__":
    extract_schemas(sys.argv[1])
