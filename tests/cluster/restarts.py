"""How long Qpid JMS waits while the pods of a broker with three replicas are restarted on purpose.

One pair of clients has the manual's URL for TLS, and another its URL for the plain port. Neither sets any time-out.
"""

import argparse

from rig import SLOW_S, Kubernetes, Namespace, Release
from rig.jms_flow import JmsFlow

from harness import wait_until

GOAL_S = 5.0


def restart_leader(site: Namespace) -> None:
    leader = site.leader()
    before = site.process(leader)
    site.delete("Pod", leader)
    wait_until(lambda: site.process(leader) not in ("", before), "a new pod", SLOW_S)


def restart_all(site: Namespace, mark: int) -> None:
    """A change to the pods' template has the operator replace each in turn."""
    site.patch("Broker", "main", pod={"annotations": {"restart": str(mark)}})


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--restarts", type=int, default=20)
    count = parser.parse_args().restarts
    cluster = Kubernetes()
    Release(cluster).install()
    site = Namespace(cluster)
    site.start_broker(site.manifest("Queue", "plain"), replicas=3)
    site.wait_whole(3)

    waits = []
    with JmsFlow(site, "orders", site, "orders") as secure, JmsFlow(site, "plain", site, "plain", tls=False) as plain:
        for restart in range(count):
            for flow in (secure, plain):
                flow.wait_flowing()
                flow.take_longest_wait()
            if restart % 4 == 3:
                restart_all(site, restart)
            else:
                restart_leader(site)
            site.wait_whole(3)
            for flow in (secure, plain):
                flow.wait_flowing()
            waits.append(max(secure.take_longest_wait(), plain.take_longest_wait()))
            print(f"restart {restart + 1}: {waits[-1]:.2f} s", flush=True)
    cluster.close()

    verdict = "met" if max(waits) < GOAL_S else "MISSED"
    print(f"longest wait between two commits: median {sorted(waits)[count // 2]:.2f} s, at most {max(waits):.2f} s")
    print(f"goal {GOAL_S} s, {verdict}")
    return int(max(waits) >= GOAL_S)


if __name__ == "__main__":
    raise SystemExit(main())
