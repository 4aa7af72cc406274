"""The faults of the fault test. Each begins with a whole group, and the trial undoes it."""

import random
from collections.abc import Callable
from dataclasses import dataclass

from harness import idle
from harness.group import Group
from harness.pod import Pod
from replicas.network import Network


@dataclass(frozen=True)
class Scene:
    network: Network
    group: Group
    chance: random.Random
    leader: Pod
    # In a random order.
    followers: list[Pod]

    @property
    def spare(self) -> int:
        """How many replicas the group can do without."""
        return len(self.followers) // 2

    @property
    def minority(self) -> list[Pod]:
        """The largest one, with the leader in it."""
        return [self.leader, *self.followers[: self.spare - 1]]

    @property
    def majority(self) -> list[Pod]:
        return self.followers[self.spare - 1 :]


Fault = Callable[[Scene], None]


def kill_followers(scene: Scene) -> None:
    for pod in scene.followers[: scene.spare]:
        pod.kill()


def kill_leader(scene: Scene) -> None:
    for pod in scene.minority:
        pod.kill()


def kill_each_new_leader(scene: Scene) -> None:
    """Each dies with the entries of the one before barely settled."""
    scene.leader.kill()
    dead = scene.leader
    for _ in range(2):
        successor = scene.group.leader()
        idle(scene.chance.uniform(0, 0.1))
        successor.kill()
        dead.start()
        dead = successor


def stop_leader(scene: Scene) -> None:
    assert scene.leader.stop() == 0


def pause_follower(scene: Scene) -> None:
    scene.followers[0].pause()


def pause_leader(scene: Scene) -> None:
    scene.leader.pause()


def wipe_follower(scene: Scene) -> None:
    scene.followers[0].wipe()
    scene.followers[0].start()


def wipe_leader(scene: Scene) -> None:
    scene.leader.wipe()
    scene.leader.start()


def isolate_leader(scene: Scene) -> None:
    scene.network.split(scene.minority, scene.majority)


def isolate_follower(scene: Scene) -> None:
    scene.network.split(scene.followers[:1], scene.group.others(scene.followers[0]))


def cut_one_link(scene: Scene) -> None:
    """The others hear both a leader and a follower that wants a new one."""
    scene.network.split([scene.leader], scene.followers[:1])


def deafen_leader(scene: Scene) -> None:
    """What it sends is stored, and it never learns that."""
    scene.network.drop(scene.followers, [scene.leader])


def mute_leader(scene: Scene) -> None:
    scene.network.drop([scene.leader], scene.followers)


def block_calls_from_leader(scene: Scene) -> None:
    scene.network.drop([scene.leader], scene.followers, dialled_only=True)


def block_calls_to_follower(scene: Scene) -> None:
    """It can ask for votes, and hears no leader."""
    scene.network.drop(scene.group.others(scene.followers[0]), scene.followers[:1], dialled_only=True)


def kill_all(scene: Scene) -> None:
    # Stopped first, so that none outlives another.
    for pod in scene.group.pods:
        pod.pause()
    for pod in scene.group.pods:
        pod.kill()


def isolate_all(scene: Scene) -> None:
    for pod in scene.group.pods:
        scene.network.drop(scene.group.others(pod), [pod])
    idle(scene.chance.uniform(0, 3))


def kill_during_rebuild(scene: Scene) -> None:
    wipe_follower(scene)
    idle(scene.chance.uniform(0, 0.5))
    scene.chance.choice([scene.leader, scene.followers[0]]).kill()


# These leave a majority that can talk, so the group must serve while they last.
SURVIVABLE: list[Fault] = [
    kill_followers,
    kill_leader,
    kill_each_new_leader,
    stop_leader,
    pause_follower,
    pause_leader,
    wipe_follower,
    wipe_leader,
    isolate_leader,
    isolate_follower,
    cut_one_link,
    deafen_leader,
    mute_leader,
    block_calls_from_leader,
    block_calls_to_follower,
]
FAULTS: list[Fault] = [*SURVIVABLE, kill_all, isolate_all, kill_during_rebuild]
