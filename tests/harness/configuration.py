"""Builders for what the control port takes: plain JSON, in the shape of broker/config. Fields keep their JSON names."""

import base64
import hashlib
import hmac
from typing import Any

from harness.certificates import Certificate

NAMESPACE = "default"

Json = dict[str, Any]
# A part of a configuration: the name of its list, and the entry.
Part = tuple[str, Json]


def configuration(*parts: Part, **settings: Any) -> Json:
    """`settings` are the broker's own, such as `allowAnonymous=False`."""
    whole: Json = {"broker": {"name": "weir", "namespace": NAMESPACE, "allowAnonymous": True, **settings}}
    for section, entry in parts:
        whole.setdefault(section, []).append(entry)
    return whole


def _part(section: str, name: str, fields: Json) -> Part:
    return section, {"id": {"namespace": NAMESPACE, "name": name, "uid": f"{section}-{name}"}, **fields}


def queue(address: str, **fields: Any) -> Part:
    return _part("destinations", address, {"address": address, "kind": "Queue", **fields})


def topic(address: str, **fields: Any) -> Part:
    return queue(address, kind="Topic", **fields)


def quota(name: str, **fields: Any) -> Part:
    return _part("quotas", name, {"shared": True, "policy": "FIFO", **fields})


def factory(name: str, **fields: Any) -> Part:
    return _part("factories", name, fields)


def user(login: str, password: str, permissions: dict[str, list[str]] | None = None, **fields: Any) -> Part:
    """`permissions` maps addresses to actions. By default the user may do anything but impersonate."""
    granted = {"*": ["Send", "Receive", "Browse", "Manage"]} if permissions is None else permissions
    rules = [{"address": address, "allow": allow} for address, allow in granted.items()]
    verifier = _verifier(login.encode(), password)
    return _part("users", login, {"login": login, "verifier": verifier, "permissions": rules, **fields})


def bridge(name: str, source: Json, target: Json, **fields: Any) -> Part:
    return _part("bridges", name, {"source": source, "target": target, **fields})


def end(address: str, url: str | None = None) -> Json:
    """A queue at one end of a bridge. Without `url` it is this broker's."""
    return {"address": address, "remote": {"url": url} if url else None}


def listener(name: str, address: str, url: str, **fields: Any) -> Part:
    return _part("listeners", name, {"address": address, "endpoint": {"url": url}, **fields})


def tls(certificate: Certificate) -> Json:
    """The `tls` setting. Clients may log in with a certificate of the same authority."""
    key_pair = {"certificate": certificate.file.read_text(), "key": certificate.key_file.read_text()}
    return {"keyPair": key_pair, "clientAuthority": certificate.authority_file.read_text()}


def _verifier(salt: bytes, password: str, iterations: int = 4096) -> Json:
    salted = hashlib.pbkdf2_hmac("sha256", password.encode(), salt, iterations)
    client_key, server_key = (hmac.digest(salted, label, "sha256") for label in (b"Client Key", b"Server Key"))
    parts = {"salt": salt, "storedKey": hashlib.sha256(client_key).digest(), "serverKey": server_key}
    return {"iterations": iterations, **{name: base64.b64encode(value).decode() for name, value in parts.items()}}
