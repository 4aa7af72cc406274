"""The replicas of one member, as processes, and the steps that an operator takes with them."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Self

from harness.configuration import Json
from harness.pod import Pod, control_secret
from harness.server import HOST
from harness.waiting import idle, wait_until

SETTLE_TIMEOUT_S = 60.0
# Each look takes a TLS handshake with every pod.
LOOK_INTERVAL_S = 0.05


class Group:
    """Has a pod for each of `hosts`, of which the first `size` are replicas. Use it with `with`."""

    def __init__(self, folder: Path, size: int, hosts: Sequence[str] = (), secret: Path | None = None) -> None:
        secret = secret or control_secret(folder / "secret")
        self.all = [Pod(folder / f"pod-{n}", secret, host=host) for n, host in enumerate(hosts or [HOST] * size)]
        self.arrange(size)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for pod in self.all:
            pod.close()

    def arrange(self, peers: int, replicas: int | None = None) -> None:
        """Sets the flags of each pod's next start. With no peers, the first pod runs alone."""
        self.pods = self.all[: replicas or peers or 1]
        names = ",".join(pod.peer for pod in self.all[:peers])
        voting = [f"--replicas={replicas}"] if replicas else []
        for ordinal, pod in enumerate(self.all):
            pod.flags = [f"--peer={pod.peer}", f"--peers={names}", f"--replica={ordinal}", *voting] if peers else []

    def start(self) -> Pod:
        """Starts the replicas that are down, and returns the leader once the group is whole."""
        for pod in self.pods:
            if not pod.running:
                pod.start()
        return self.whole()

    def others(self, *pods: Pod) -> list[Pod]:
        return [pod for pod in self.pods if pod not in pods]

    def leader(self, among: Sequence[Pod] = (), timeout: float = SETTLE_TIMEOUT_S) -> Pod:
        """Waits for a pod that serves."""
        return self._wait(lambda: _leading(among or self.all)[0], "a leader", timeout)

    def whole(self, timeout: float = SETTLE_TIMEOUT_S) -> Pod:
        """Waits until exactly the replicas vote and all are in sync, by the leader's word and by their own."""
        return self._wait(self._leader_of_all, "the group to be whole", timeout)

    def roll(self) -> None:
        """Restarts each running pod, followers first, each when the voters are in sync."""
        waiting = [pod for pod in self.all if pod.running]
        while waiting:
            leader = self._wait(self._leader_in_sync, "the voters to be in sync", SETTLE_TIMEOUT_S)
            pod = next((pod for pod in waiting if pod is not leader), leader)
            assert pod.stop() == 0
            pod.start()
            waiting.remove(pod)

    def resize(self, size: int) -> Pod:
        """Grows or shrinks a whole group as the operator does, and returns its leader. Volumes are left behind."""
        before = len(self.pods)
        if size < before:
            self.arrange(before, size)
            self.roll()
            self.whole()
            for pod in self.all[size:before]:
                assert pod.stop() == 0
        self.arrange(size if size > 1 else 0)
        self.roll()
        return self.start()

    def promote(self, pod: Pod, configuration: Json) -> None:
        """Makes `pod` the leader of three, by leaving it alone with the newest entry: the configuration, once more."""
        while (leader := self.whole()) is not pod:
            (stale,) = self.others(leader, pod)
            stale.kill()
            leader.update({"configuration": configuration, "digest": str(leader.replica()["applied"])})
            leader.kill()
            stale.start()
            assert self.leader() is pod, "a replica that lacks a committed entry was elected"
            leader.start()

    def describe(self) -> str:
        return "\n".join(f"{pod.folder.name}: {pod.replica() or 'no answer'}" for pod in self.all if pod.log())

    def _wait(self, find: Callable[[], Pod | None], what: str, timeout: float) -> Pod:
        def look() -> Pod | None:
            if not (found := find()):
                idle(LOOK_INTERVAL_S)
            return found

        try:
            return wait_until(look, what, timeout)
        except TimeoutError as error:
            raise TimeoutError(f"{error}:\n{self.describe()}") from None

    def _leader_in_sync(self) -> Pod | None:
        leader, status = _leading(self.all)
        if not leader or status["role"] == "Alone":
            return leader
        # The leader's word about a pod can be older than that pod's last start.
        voters = [self.all[ordinal].replica() for ordinal in status["voters"]]
        agreed = all(
            voter.get("role") in ("Leader", "Follower")
            and (voter["leader"], voter["term"]) == (status["ordinal"], status["term"])
            and voter["applied"] >= status["applied"]
            for voter in voters
        )
        return leader if agreed and status["inSync"] == status["voters"] else None

    def _leader_of_all(self) -> Pod | None:
        leader = self._leader_in_sync()
        status = leader.replica() if leader else {}
        everyone = list(range(len(self.pods)))
        if status.get("role") == "Alone":
            return leader if everyone == [0] else None
        return leader if status.get("inSync") == status.get("voters") == everyone else None


def _leading(pods: Sequence[Pod]) -> tuple[Pod | None, Json]:
    statuses = [(pod, pod.replica()) for pod in pods]
    serving = [(pod, status) for pod, status in statuses if status.get("role") in ("Leader", "Alone")]
    return max(serving, key=lambda found: found[1]["term"]) if serving else (None, {})
