"""CustomResourceDefinitions, generated from the models of this package."""

from typing import Any

from volcano_py.api.base import STORED_DEFAULT, Json
from volcano_py.api.kinds import Definition, Kind
from volcano_py.catalogue import definitions


def own_kinds() -> list[Kind[Any]]:
    """The kinds whose CRDs we ship."""
    kinds = [value for value in definitions("volcano_py.api") if isinstance(value, Kind)]
    return [kind for kind in sorted(kinds, key=str) if kind.definition]


def custom_resource_definitions() -> list[Json]:
    return [_crd(kind, kind.definition) for kind in own_kinds() if kind.definition]


def _crd(kind: Kind[Any], definition: Definition) -> Json:
    names: Json = {
        "kind": kind.name,
        "listKind": f"{kind.name}List",
        "plural": kind.plural,
        "singular": kind.name.lower(),
    }
    if definition.short_names:
        names["shortNames"] = list(definition.short_names)
    version: Json = {"name": kind.version, "served": True, "storage": True}
    if definition.status_subresource:
        version["subresources"] = {"status": {}}
    if definition.columns:
        version["additionalPrinterColumns"] = [
            {"name": c.name, "jsonPath": c.path, "type": c.type, "priority": int(c.wide_only)}
            for c in definition.columns
        ]
    version["schema"] = {"openAPIV3Schema": _schema(kind)}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": str(kind)},
        "spec": {
            "group": kind.group,
            "scope": "Namespaced" if kind.namespaced else "Cluster",
            "names": names,
            "versions": [version],
        },
    }


def _schema(kind: Kind[Any]) -> Json:
    source = kind.model.model_json_schema()
    source["properties"] = {
        "apiVersion": {"type": "string"},
        "kind": {"type": "string"},
        **source["properties"],
        "metadata": {"type": "object"},
    }
    schema = _structural(source, source.pop("$defs"))
    schema["required"].remove("metadata")
    if not schema["required"]:
        del schema["required"]
    return schema


def _structural(source: Json, shared: Json) -> Json:
    """Rewrite JSON Schema in the subset that Kubernetes takes: no references, unions or nulls."""
    schema = {key: value for key, value in source.items() if key != "title"}
    if reference := schema.pop("$ref", None):
        return _structural(shared[reference.rpartition("/")[2]] | schema, shared)
    if {"type": "null"} in schema.get("anyOf", ()):
        (option,) = (option for option in schema.pop("anyOf") if option != {"type": "null"})
        return _structural(option | schema, shared)
    if not schema.pop(STORED_DEFAULT, False):
        schema.pop("default", None)
    if "properties" in schema:
        schema["properties"] = {n: _structural(p, shared) for n, p in schema["properties"].items()}
    if schema.get("additionalProperties") is True:
        del schema["additionalProperties"]
        schema["x-kubernetes-preserve-unknown-fields"] = True
    for key in ("items", "additionalProperties"):
        if key in schema:
            schema[key] = _structural(schema[key], shared)
    return schema
