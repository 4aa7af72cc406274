"""The members of one broker, as processes, and the steps that an operator takes with them."""

from pathlib import Path
from typing import Any, Self

from harness.configuration import Json, Part, configuration
from harness.group import Group
from harness.pod import Pod, control_secret
from harness.server import HOST
from harness.waiting import wait_until


class Broker:
    """`broker[n]` is the pod that serves member n. Use it with `with`."""

    def __init__(self, folder: Path, *parts: Part, replicas: int = 1, **settings: Any) -> None:
        self.folder, self.replicas = folder, replicas
        self.parts, self.settings = parts, settings
        self.secret = control_secret(folder / "secret")
        self.groups: list[Group] = []
        self.staying = 0
        # The port at which the others reach a member, where that is not its own.
        self.detours: dict[int, int] = {}
        self.pods: list[Pod] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for pod in self.pods:
            pod.close()

    def __getitem__(self, index: int) -> Pod:
        group = self.groups[index]
        return group.leader() if self.replicas > 1 else group.pods[0]

    def add(self, programs: Path | None = None) -> None:
        """Starts one more member, with an empty store and no configuration."""
        size = self.replicas if self.replicas > 1 else 0
        group = Group(self.folder / f"pods-{len(self.pods)}", size, [HOST] * self.replicas, self.secret)
        self.groups.append(group)
        self.pods += group.all
        for pod in group.all:
            pod.programs = programs
        group.start()

    def resize(self, count: int) -> None:
        """Members past `count` begin to leave."""
        while len(self.groups) < count:
            self.add()
        self.staying = count
        self.push()

    def remove_drained(self) -> None:
        """Removes each leaving member with its store, from the top, once it says that it is drained."""
        while len(self.groups) > self.staying:
            wait_until(lambda: self.member(len(self.groups) - 1)["state"] == "Drained", "the last member to drain")
            for pod in self.groups.pop().all:
                pod.wipe()
            self.push()

    def apply(self, *parts: Part) -> None:
        self.parts = parts
        self.push()

    def push(self) -> None:
        """Configures every member that runs."""
        for index, group in enumerate(self.groups):
            if any(pod.running for pod in group.pods):
                self[index].update({"configuration": self.configuration(index)})

    def configuration(self, index: int) -> Json:
        addresses = [
            [f"{HOST}:{self.detours.get(member, pod.control_port)}" for pod in group.pods]
            for member, group in enumerate(self.groups)
        ]
        members = {"index": index, "addresses": addresses, "staying": self.staying} if len(addresses) > 1 else None
        return {**configuration(*self.parts, **self.settings), "members": members}

    def member(self, index: int) -> Json:
        return dict(self[index].status()["member"])

    def reaches(self, index: int, other: int) -> bool:
        return any(each["index"] == other and each["reachable"] for each in self.member(index)["others"])

    def wait_linked(self) -> None:
        count = len(self.groups)
        pairs = [(index, other) for index in range(count) for other in range(count) if index != other]
        wait_until(lambda: all(self.reaches(*pair) for pair in pairs), "every member to reach every other")

    def depths(self, address: str) -> list[int]:
        return [self[index].depth(address) for index in range(len(self.groups))]
