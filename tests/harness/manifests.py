"""Resources as dictionaries. Keyword arguments are fields of `spec`, spelt as in YAML."""

from typing import Any

Resource = dict[str, Any]

BROKER_NAME = "main"


def _metadata(name: str) -> dict[str, str]:
    namespace, _, bare = name.rpartition("/")
    return {"name": bare, "namespace": namespace or "default"}


def resource(kind: str, name: str, /, **spec: Any) -> Resource:
    """Any kind, attached to the harness's Broker. `name` may be `namespace/name`."""
    metadata = _metadata(name)
    if kind not in ("Broker", "DestinationTemplate"):
        elsewhere = {} if metadata["namespace"] == "default" else {"namespace": "default"}
        spec = {"brokerRef": {"name": BROKER_NAME, **elsewhere}, **spec}
    return {"apiVersion": "weir.dev/v1", "kind": kind, "metadata": metadata, "spec": spec}


def broker(**spec: Any) -> Resource:
    """The Broker. It allows anonymous clients unless told otherwise."""
    return resource("Broker", BROKER_NAME, **{"allowAnonymous": True, **spec})


def queue(name: str, **spec: Any) -> Resource:
    return resource("Queue", name, **spec)


def topic(name: str, **spec: Any) -> Resource:
    return resource("Topic", name, **spec)


def template(name: str, **spec: Any) -> Resource:
    return resource("DestinationTemplate", name, **spec)


def quota(name: str, **spec: Any) -> Resource:
    return resource("MessageQuota", name, **spec)


def factory(name: str, **spec: Any) -> Resource:
    return resource("ConnectionFactory", name, **spec)


def secret(name: str, values: dict[str, str]) -> Resource:
    return {"apiVersion": "v1", "kind": "Secret", "metadata": _metadata(name), "stringData": values}


def user(name: str, password: str, allow: dict[str, list[str]] | None = None, **spec: Any) -> list[Resource]:
    """A User and its Secret. `allow` maps address patterns to actions; by default it sends and receives anywhere."""
    allow = {"*": ["Send", "Receive"]} if allow is None else allow
    permissions = [{"address": address, "allow": actions} for address, actions in allow.items()]
    return [resource("User", name, permissions=permissions, **spec), secret(name, {"password": password})]
