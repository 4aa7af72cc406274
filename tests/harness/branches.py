"""XA branches by the requests that Weir's Java client sends, for tests that need one without a JVM."""

from harness.client import Client
from harness.links import message

REQUESTS = "$temporary/weir/requests"


def prepare_send(client: Client, xid: str, address: str, seq: int) -> None:
    """Leaves a branch prepared that has sent one message."""
    requests, sender, branch = client.sender(REQUESTS), client.sender(address), {"xid": xid, "session": 1}
    requests.send(message(properties={"request": "start", **branch}))
    transaction = client.transaction()
    sender.send(message(seq), transaction)
    requests.send(message(properties={"request": "marker", "end": "success", "receives": 0, **branch}), transaction)
    transaction.commit()
    requests.send(message(properties={"request": "prepare", **branch}))
