import pytest

from harness import Weir, broker, queue, wait_until
from harness.confinement import Volume

MIB = 1 << 20


class Backlog:
    """Runs a test once for each place where a stored message can be when it is next needed."""

    def __init__(self, start, place):
        self._start, self._place = start, place

    def start(self, *resources):
        buffer = {"messageBuffer": "1Mi"} if self._place == "paged" else {}
        return self._start(broker(**buffer), queue("marker"), *resources)

    def shelve(self, weir, address):
        """Moves what `address` holds to this run's place. Open clients may not survive it."""
        if self._place == "paged":

            def paged():
                status = weir.destination(address)
                return status["pagedMessages"] == status["stored"]["messages"]

            # A full buffer evicts only as much as it must, so for a moment there is none.
            weir.apply(broker(messageBuffer=1))
            wait_until(paged, f"the messages of {address} to leave memory")
            weir.apply(broker(messageBuffer="1Mi"))
        elif self._place == "restarted":
            weir.restart()
        elif self._place == "crashed":
            weir.crash_and_restart()


@pytest.fixture(params=["in_memory", "paged", "restarted", "crashed"])
def backlog(request, start):
    return Backlog(start, request.param)


@pytest.fixture
def volume(tmp_path):
    with Volume(tmp_path, 256 * MIB) as volume:
        yield volume


@pytest.fixture
def fault(tmp_path):
    """What `weir check` says of resources that it must refuse."""

    def check(*resources):
        weir = Weir(tmp_path / "checked", *resources)
        result = weir.command("check", "-f", weir.manifests)
        weir.close()
        assert result.returncode != 0, result.stdout
        return result.stdout

    return check
