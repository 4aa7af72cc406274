"""Temporary destinations."""

import uuid

from proton import Terminus, symbol

from harness import Client, Receiver


def temporary(client: Client, kind: str) -> Receiver:
    link = client.session().receiver(str(uuid.uuid4()))
    link.source.dynamic = True
    link.source.expiry_policy = Terminus.EXPIRE_WITH_LINK
    link.source.capabilities.put_symbol(symbol(kind))
    return Receiver(client, link)
