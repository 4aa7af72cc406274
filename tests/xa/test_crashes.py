"""Rows and messages agree exactly, whatever dies during a two-phase commit."""

import os
import random

import pytest

from harness import idle
from xa.applications import Atomikos, Liberty, Narayana, WildFly
from xa.billing import BROKERS, Billing

DEFAULT_BROKER = {WildFly: "alone", Liberty: "members", Narayana: "replicas", Atomikos: "members"}
PAIRS = [
    pytest.param(application, kind, marks=[] if kind == default else [pytest.mark.every_broker])
    for application, default in DEFAULT_BROKER.items()
    for kind in BROKERS
]
SOAK_KILLS = 200
# The application is at work at each kill, and yet has little to catch up on at the end.
SOAK_BACKLOG = 50


@pytest.mark.timeout(900)
@pytest.mark.parametrize(("application", "kind"), PAIRS)
def test_fault_after_each_prepare_and_between_the_commits(stack, tmp_path, application, kind):
    billing = Billing(stack, tmp_path, application, kind)
    for fault in billing.faults:
        print("fault:", fault)
        billing.hold_commits()
        in_broker, in_database = billing.prepared()
        assert in_broker >= 1
        assert in_database >= 2
        billing.inflict(fault)
        billing.wait_recovered()
    billing.check_agreement()


@pytest.mark.soak
@pytest.mark.timeout(7200)
@pytest.mark.parametrize(("application", "kind"), [(Narayana, "replicas"), (Atomikos, "members")])
def test_random_kills(stack, tmp_path, application, kind):
    seed = int(os.environ.get("WEIR_SEED", "1"))
    chance = random.Random(seed)
    billing = Billing(stack, tmp_path, application, kind)
    # An application's start takes longest, so it is the rarest victim.
    weights = {"database": 3, "broker": 2, "leader": 4, "application": 1}
    for fault in chance.choices(list(weights), list(weights.values()), k=SOAK_KILLS):
        billing.wait_billing()
        billing.order(max(0, SOAK_BACKLOG - sum(billing.broker.depths("orders"))))
        idle(chance.uniform(0, 0.1))
        billing.inflict(fault)
    billing.check_agreement()
