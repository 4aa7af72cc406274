"""The short fault test. tests/replicas/soak is the long one."""

import random
from pathlib import Path

import pytest

from replicas import faults
from replicas.trial import trial
from replicas.workload import KEPT

HOLD_S = 0.5


@pytest.mark.timeout(400)
@pytest.mark.parametrize("half", [0, 1])
def test_three_replicas_keep_every_guarantee_through_each_fault(tmp_path: Path, half: int) -> None:
    shuffled = random.Random(0).sample(faults.FAULTS, len(faults.FAULTS))
    print(trial(tmp_path, 3, half, shuffled[half::2], HOLD_S))


@pytest.mark.timeout(400)
def test_five_replicas_keep_every_guarantee_without_two(tmp_path: Path) -> None:
    chosen = [faults.kill_leader, faults.isolate_leader, faults.wipe_leader, faults.deafen_leader, faults.kill_all]
    print(trial(tmp_path, 5, 0, chosen, HOLD_S))


def test_trial_notices_when_a_real_broker_loses_messages(tmp_path: Path) -> None:
    def delete_behind_the_clients(scene: faults.Scene) -> None:
        assert scene.leader.admin("POST", "/v1/messages/delete", {"address": KEPT, "all": True})[1]["done"]

    with pytest.raises(AssertionError, match="torn: nobody consumed"):
        trial(tmp_path, 3, 0, [delete_behind_the_clients], 0)
