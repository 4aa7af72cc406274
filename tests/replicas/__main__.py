"""The long fault test: trials with 3 and 5 replicas in turn, until the time is up or one fails."""

import argparse
import itertools
import random
import shutil
import signal
import tempfile
import time
from pathlib import Path

from replicas.faults import FAULTS
from replicas.trial import trial

FAULTS_PER_TRIAL = 25
HOLD_S = 3.0


def main() -> None:
    parser = argparse.ArgumentParser(prog="tests/replicas/soak", description=__doc__)
    parser.add_argument("seconds", nargs="?", type=float, default=600)
    parser.add_argument("first_seed", nargs="?", type=int, default=random.randrange(10**6), help="an odd seed has 5")
    arguments = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that the pods are stopped.
    deadline = time.monotonic() + arguments.seconds
    for seed in itertools.count(arguments.first_seed):
        replicas, folder = 5 if seed % 2 else 3, Path(tempfile.mkdtemp(prefix="weir-faults-"))
        print(f"Seed {seed}, {replicas} replicas. A failure leaves its logs and history in {folder}.", flush=True)
        planned = random.Random(seed).choices(FAULTS, k=FAULTS_PER_TRIAL)
        faults = itertools.takewhile(lambda _: time.monotonic() < deadline, planned)
        print(trial(folder, replicas, seed, faults, HOLD_S), flush=True)
        shutil.rmtree(folder)
        if time.monotonic() > deadline:
            return


main()
