"""One run of the fault test: a group under load, one fault after another, and the checker's verdict."""

import random
import time
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from harness import idle, wait_until
from harness.group import SETTLE_TIMEOUT_S, Group
from replicas.checker import check, lacking_progress
from replicas.faults import SURVIVABLE, Fault, Scene
from replicas.history import History, Outcome, Phase
from replicas.network import Network
from replicas.workload import DESTINATIONS, Workload

# Small, so that checkpoints and paging happen within a short run.
BUFFER_BYTES = 1 << 20
VIOLATIONS_SHOWN = 10


def trial(folder: Path, replicas: int, seed: int, faults: Iterable[Fault], hold_s: float) -> str:
    """Returns a summary, or raises. A fault lasts until the clients have got past it, and up to `hold_s` more.

    The seed fixes the choices, but not the timing. `folder` gets the pods' logs and the history.
    """
    chance = random.Random(seed)
    with Network() as network:
        group = network.group(folder, replicas)
        group.start().configure(*DESTINATIONS, messageBufferBytes=BUFFER_BYTES)
        workload = Workload(group.pods, seed)
        workload.subscribe(group.leader())
        history = workload.history
        try:
            with workload:
                progressing = _progress(history, "at the start")
                for fault in faults:
                    if not progressing:
                        break
                    leader = group.whole()
                    followers = chance.sample(group.others(leader), replicas - 1)
                    progressing = _suffer(fault, Scene(network, group, chance, leader, followers), history, hold_s)
            workload.drain(group.whole())
        finally:
            history.save(folder / "history.jsonl")
        assert not [pod.log_file for pod in group.pods if "panicked at" in pod.log()]
    violations = check(history)
    shown = "\n".join(f"{violation.kind}: {violation.detail}" for violation in violations[:VIOLATIONS_SHOWN])
    assert not violations, f"seed {seed}, {folder}: {dict(Counter(each.kind for each in violations))}\n{shown}"
    return _summary(history)


def _suffer(fault: Fault, scene: Scene, history: History, hold_s: float) -> bool:
    """Returns whether the clients made progress whenever they had to."""
    order = " ".join(pod.folder.name for pod in (scene.leader, *scene.followers))
    print(f"{time.strftime('%T', time.gmtime())} {fault.__name__}, leader first: {order}", flush=True)
    fault(scene)
    survived = fault not in SURVIVABLE or _progress(history, f"during {fault.__name__}")
    if not survived:
        print(scene.group.describe())
    idle(scene.chance.uniform(0, hold_s))
    _undo(scene.network, scene.group)
    return _progress(history, f"after {fault.__name__}") and survived


def _undo(network: Network, group: Group) -> None:
    network.heal()
    for pod in group.pods:
        assert pod.running or pod.exit_code in (0, -9), f"{pod.log_file} ended by itself:\n{pod.log()[-2000:]}"
        if not pod.running:
            pod.start()
        elif pod.paused:
            pod.resume()


def _progress(history: History, name: str) -> bool:
    began, first = time.monotonic(), len(history.operations)

    def made() -> bool:
        return not lacking_progress(history.operations[first:], began, time.monotonic())

    with suppress(TimeoutError):
        wait_until(made, timeout=SETTLE_TIMEOUT_S)
    verdict = made()
    history.phases.append(Phase(name, began, time.monotonic()))
    return verdict


def _summary(history: History) -> str:
    sends = Counter(each.outcome for each in history.operations if each.sends and not each.transacted)
    commits = Counter(each.outcome for each in history.operations if each.transacted)
    slowest = max(history.phases, key=lambda phase: phase.ended - phase.began)
    return (
        f"{sends[Outcome.DONE]} sends accepted and {sends[Outcome.UNKNOWN]} in doubt, "
        f"{commits[Outcome.DONE]} transactions committed and {commits[Outcome.UNKNOWN]} in doubt, "
        f"{len(history.deliveries)} deliveries; the longest wait for progress was "
        f"{slowest.ended - slowest.began:.1f} s, {slowest.name}"
    )
