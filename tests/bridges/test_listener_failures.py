"""Failed deliveries, and endpoints that cannot be reached."""

import os
import signal
import time
from email.utils import formatdate
from itertools import groupby, pairwise

import pytest
from bridging import events, take_all
from listening import listener, status, wait_state

from harness import idle, message, messages, queue, stays, wait_equal, wait_until
from harness.endpoint import retry_after

STRICT = {"redelivery": {"limit": 0}, "errorDestination": "failed"}


def fail_times(endpoint, seq, times):
    endpoint.reply = lambda request: 500 if request.seq == seq and endpoint.seqs().count(seq) <= times else 200


def failing_with(weir):
    """The answers that the metric names."""
    return [labels["answer"] for name, labels, _ in weir.metrics().samples if name == "weir_listener_failing"]


def gaps(endpoint, seq):
    return [later - earlier for earlier, later in pairwise(each.at for each in endpoint.requests if each.seq == seq)]


def test_only_a_2xx_acknowledges_and_redirects_are_not_followed(start, endpoint):
    endless_head = b"HTTP/1.1 200 OK\r\n" + b"X-Filler: %s\r\n" % (b"x" * 2000) * 90 + b"\r\n"
    long_body = b"HTTP/1.1 200 OK\r\nContent-Length: 99999999999\r\n\r\n" + bytes(1 << 20)
    replies = [200, 307, 404, 299, 503, b"", b"nonsense\r\n\r\n", endless_head, long_body, 202]
    endpoint.reply = lambda request: replies[request.seq]
    weir = start(queue("in", **STRICT), queue("failed"), listener(endpoint))
    weir.connect().sender("in").send_all(messages(len(replies)))
    wait_equal(lambda: weir.depth("in"), 0)
    assert take_all(weir, "failed") == [1, 2, 4, 5, 6, 7]
    assert {request.path for request in endpoint.requests} == {"/in"}
    assert (status(weir)["delivered"], status(weir)["failed"]) == (4, 6)
    assert "307" in events(weir, "DeliveryFailed")[0]["message"]


def test_timeout_is_a_failed_delivery(start, endpoint):
    endpoint.let_pass(0)
    weir = start(queue("in", **STRICT), queue("failed"), listener(endpoint, settings={"timeout": "200ms"}))
    weir.connect().sender("in").send(message(0))
    wait_equal(lambda: weir.depth("failed"), 1)


@pytest.mark.parametrize("sessions", [1, 4])
def test_retries_back_off_with_no_redelivery_delay_and_end_at_the_limit(start, endpoint, sessions):
    endpoint.reply = lambda _: 500
    rules = {"redelivery": {"limit": 3}, "errorDestination": "failed"}
    weir = start(queue("in", **rules), queue("failed"), listener(endpoint, maxSessions=sessions))
    weir.connect().sender("in").send(message(0))
    wait_equal(lambda: weir.depth("failed"), 1)
    assert [request.headers["ce-deliverycount"] for request in endpoint.requests] == ["1", "2", "3", "4"]
    assert all(gap >= least for gap, least in zip(gaps(endpoint, 0), [0.1, 0.2, 0.4], strict=True))


def test_with_one_session_a_failed_message_holds_back_the_rest_for_its_delay(start, endpoint):
    fail_times(endpoint, 1, 2)
    weir = start(queue("in", redelivery={"delay": "700ms"}), listener(endpoint))
    weir.connect().sender("in").send_all(messages(4))
    endpoint.wait_for(6)
    assert endpoint.seqs() == [0, 1, 1, 1, 2, 3]
    assert min(gaps(endpoint, 1)) >= 0.7


def test_with_more_sessions_a_failed_message_holds_back_only_its_unit_of_order(start, endpoint):
    fail_times(endpoint, 0, 1)
    weir = start(queue("in", redelivery={"delay": "1h"}), listener(endpoint, maxSessions=4))
    weir.connect().sender("in").send_all(message(seq, group_id="ab"[seq % 2]) for seq in range(20))
    endpoint.wait_for(11)
    assert stays(lambda: [seq for seq in endpoint.seqs() if seq] == list(range(1, 20, 2)))
    assert weir.destination("in")["states"]["delayed"] == 1


def test_order_holds_through_failures_and_restarts_of_the_broker(start, endpoint):
    healed = []

    def reply(request):
        stuck = request.seq in (20, 40) and request.seq not in healed
        return 500 if stuck or (request.seq % 7 == 3 and endpoint.seqs().count(request.seq) == 1) else 200

    endpoint.reply = reply
    weir = start(queue("in", redelivery={"delay": "150ms"}), listener(endpoint))
    weir.connect().sender("in").send_all(messages(60))
    for seq, restart in [(20, weir.crash_and_restart), (40, weir.restart)]:
        wait_until(lambda seq=seq: endpoint.seqs().count(seq) >= 2, "a message to keep failing")
        restart()
        tries = endpoint.seqs().count(seq)
        wait_until(lambda seq=seq, tries=tries: endpoint.seqs().count(seq) > tries, "it to be tried again")
        healed.append(seq)
    wait_equal(lambda: weir.depth("in"), 0)
    assert [seq for seq, _ in groupby(endpoint.seqs())] == list(range(60))


def test_endpoint_that_is_down_for_a_minute_costs_no_redelivery(start, endpoint):
    queues = [queue(name, **STRICT) for name in ("one", "many")]
    weir = start(queues, queue("failed"), listener(endpoint, "one"), listener(endpoint, "many", maxSessions=8))
    senders = [weir.connect().sender(name) for name in ("one", "many")]
    for sender in senders:
        sender.send_all(messages(10))
    wait_equal(lambda: weir.depth("one") + weir.depth("many"), 0)
    endpoint.stop()
    stopped_at = time.monotonic()
    for sender in senders:
        sender.send_all(messages(20, first=10))
    for name in ("one", "many"):
        wait_state(weir, "BackingOff", "EndpointUnreachable", name)
        wait_equal(lambda name=name: weir.destination(name)["states"]["visible"], 20)
    idle(60 - (time.monotonic() - stopped_at))
    assert weir.status()["listenerThreadsUsed"] == 0

    endpoint.start()
    requests = endpoint.wait_for(60)
    assert {request.headers["ce-deliverycount"] for request in requests} == {"1"}
    assert [request.seq for request in requests if request.path == "/one"] == list(range(30))
    wait_state(weir, "Running", name="one")
    assert weir.depth("failed") == 0


def test_resend_after_the_server_gives_up_a_kept_alive_connection_is_marked_and_costs_no_redelivery(start, endpoint):
    endpoint.reply = lambda request: b"" if sum(each.port == request.port for each in endpoint.requests) > 1 else 200
    weir = start(queue("in", **STRICT), queue("failed"), listener(endpoint))
    weir.connect().sender("in").send_all(messages(6))
    wait_equal(lambda: status(weir)["delivered"], 6)
    assert len(endpoint.requests) > 6
    assert weir.depth("failed") == 0
    for seq in range(6):
        tries = [request.headers for request in endpoint.requests if request.seq == seq]
        assert [int(headers["ce-deliverycount"]) for headers in tries] == list(range(1, len(tries) + 1))
        assert len({headers["ce-id"] for headers in tries}) == 1


def test_resend_after_a_crash_is_marked_and_costs_no_redelivery(start, endpoint):
    endpoint.let_pass(0)
    weir = start(queue("in", **STRICT), queue("failed"), listener(endpoint))
    weir.connect().sender("in").send(message(0))
    endpoint.wait_for(1)
    weir.crash_and_restart()
    first, second = (request.headers for request in endpoint.wait_for(2))
    assert (first["ce-deliverycount"], second["ce-deliverycount"], second["ce-id"]) == ("1", "2", first["ce-id"])


@pytest.mark.parametrize("sessions", [1, 4])
def test_status_names_the_message_and_the_answer_until_a_delivery_succeeds(start, endpoint, sessions):
    weir = start(queue("in"), listener(endpoint, maxSessions=sessions))
    sender = weir.connect().sender("in")
    sender.send(message(0))
    wait_equal(lambda: status(weir)["delivered"], 1)
    endpoint.reply = lambda _: 500
    sender.send(message(1, id="order-7"))
    wait_state(weir, "BackingOff", "DeliveryFailed")
    assert status(weir)["message"] == "message 1 (id order-7) failed: the reply was 500 Internal Server Error"
    for reply, answer in [(500, "500"), (400, "400"), (b"nonsense\r\n\r\n", "none")]:
        endpoint.reply = lambda _, reply=reply: reply
        wait_equal(lambda: (status(weir)["answer"], failing_with(weir)), (answer, [answer]))
    endpoint.reply = lambda _: 204
    wait_state(weir, "Running")
    assert (status(weir)["answer"], status(weir)["message"], failing_with(weir)) == (None, "", [])


def test_endpoint_that_comes_back_is_still_failing_until_it_accepts_a_message(start, endpoint):
    endpoint.reply = lambda _: 500
    weir = start(queue("in"), listener(endpoint))
    weir.connect().sender("in").send(message(0))
    wait_state(weir, "BackingOff", "DeliveryFailed")
    endpoint.stop()
    wait_state(weir, "BackingOff", "EndpointUnreachable")
    endpoint.let_pass(0)
    endpoint.start()
    wait_until(lambda: endpoint.open, "the next request")
    assert (status(weir)["reason"], len(failing_with(weir))) == ("DeliveryFailed", 1)


def test_listener_that_has_lost_its_source_no_longer_blames_its_endpoint(start, endpoint):
    endpoint.reply = lambda _: 500
    weir = start(queue("in"), listener(endpoint))
    weir.connect().sender("in").send(message(0))
    wait_equal(lambda: failing_with(weir), ["500"])
    weir.delete("Queue", "in")
    wait_state(weir, "Waiting", "SourceNotFound")
    assert failing_with(weir) == []


@pytest.mark.parametrize(
    ("busy", "pauses_s"),
    [
        (lambda: 429, [0.1, 0.2, 0.4]),
        (lambda: retry_after(429, "soon"), [0.1]),
        (lambda: retry_after(429, 1), [1]),
        (lambda: retry_after(503, 1), [1]),
        # A date has whole seconds, so this one is between two and three away.
        (lambda: retry_after(503, formatdate(time.time() + 3, usegmt=True)), [1.9]),
    ],
    ids=["429", "429 with nonsense", "429 with seconds", "503 with seconds", "503 with a date"],
)
def test_busy_endpoint_gets_its_pause_at_no_cost_in_redeliveries(start, endpoint, busy, pauses_s):
    endpoint.reply = lambda _: busy() if len(endpoint.requests) <= len(pauses_s) else 204
    weir = start(queue("in", **STRICT), queue("failed"), listener(endpoint, maxRetries=1))
    weir.connect().sender("in").send_all(messages(2))
    wait_equal(lambda: status(weir)["delivered"], 2)
    assert endpoint.seqs() == [0] * (len(pauses_s) + 1) + [1]
    assert all(gap >= least for gap, least in zip(gaps(endpoint, 0), pauses_s, strict=True))
    assert (status(weir)["state"], status(weir)["failed"], weir.depth("failed")) == ("Running", 0, 0)
    assert events(weir, "EndpointBusy")[0]["warning"]


def test_pause_holds_every_session_for_an_hour_at_most_and_ends_with_another_url(start, serve):
    busy, sound = serve(), serve()
    busy.let_pass(0)
    busy.reply = lambda request: retry_after(429, 86_400) if request is busy.requests[0] else 204
    weir = start(queue("in", **STRICT), queue("failed"), listener(busy, maxSessions=2))
    weir.connect().sender("in").send_all(messages(4))
    busy.wait_for(2)
    busy.let_pass(1)
    wait_state(weir, "BackingOff", "EndpointBusy")
    busy.let_pass(None)
    wait_equal(lambda: status(weir)["delivered"], 1)
    assert stays(
        lambda: (len(busy.requests), status(weir)["reason"], failing_with(weir)) == (2, "EndpointBusy", ["429"])
    )
    assert status(weir)["message"].endswith("with 429 Too Many Requests, so nothing is sent for 1h0m")

    weir.apply(listener(sound, maxSessions=2))
    sound.wait_for(3)
    wait_state(weir, "Running")
    assert weir.depth("failed") == 0


def test_endpoint_that_is_gone_halts_the_listener_at_no_cost_in_redeliveries(start, serve):
    gone, sound = serve(), serve()
    gone.reply = lambda _: 410
    weir = start(queue("in", **STRICT), queue("failed"), listener(gone))
    weir.connect().sender("in").send_all(messages(2))
    wait_state(weir, "Halted", "EndpointGone")
    assert "for message 0, the reply was 410 Gone" in status(weir)["message"]
    weir.apply(listener(sound))
    wait_equal(sound.seqs, [0, 1])
    assert (gone.seqs(), weir.depth("failed")) == ([0], 0)


def test_edit_while_it_drains_toward_a_halt_resumes_the_listener(start, serve):
    failing, sound = serve(), serve()
    failing.let_pass(0)
    failing.reply = lambda request: 500 if request is failing.requests[0] else 200
    weir = start(queue("in"), listener(failing, maxRetries=1, maxSessions=2))
    weir.connect().sender("in").send_all(messages(2))
    failing.wait_for(2)
    failing.let_pass(1)
    wait_state(weir, "Draining")
    weir.apply(listener(sound, maxRetries=1, maxSessions=2))
    failing.let_pass(None)
    wait_equal(sound.seqs, [failing.requests[0].seq])


@pytest.mark.parametrize("sessions", [1, 4])
def test_listener_stops_itself_at_max_retries_and_says_how_to_resume(start, endpoint, sessions):
    fail_times(endpoint, 0, 4)
    spec = {"maxRetries": 3, "maxSessions": sessions}
    weir = start(queue("in"), listener(endpoint, **spec))
    weir.connect().sender("in").send(message(0, id="poison"))
    wait_state(weir, "Halted", "MaxRetriesReached")
    assert all(words in status(weir)["message"] for words in ("poison", "500", "set started to false"))
    assert events(weir, "MaxRetriesReached")[0]["warning"]
    weir.apply(queue("unrelated"))
    assert stays(lambda: len(endpoint.requests) == 3 and weir.depth("in") == 1, 1)

    weir.apply(listener(endpoint, started=False, **spec))
    wait_state(weir, "Stopped")
    weir.apply(listener(endpoint, **spec))
    wait_equal(lambda: weir.depth("in"), 0)
    assert len(endpoint.requests) == 5


@pytest.mark.parametrize(("answer", "reason"), [(500, "MaxRetriesReached"), (410, "EndpointGone")])
def test_halt_lasts_through_restarts_and_so_does_its_end(start, endpoint, answer, reason):
    endpoint.reply = lambda _: answer
    weir = start(queue("in"), listener(endpoint, maxRetries=1))
    weir.connect().sender("in").send(message(0))
    wait_state(weir, "Halted", reason)
    said = status(weir)["message"]
    endpoint.reply = lambda _: 204
    for restart in (weir.crash_and_restart, weir.restart):
        restart()
        wait_state(weir, "Halted", reason)
    assert stays(lambda: (status(weir)["message"], len(endpoint.requests)) == (said, 1))

    weir.apply(listener(endpoint, maxRetries=1, started=False))
    wait_state(weir, "Stopped")
    weir.apply(listener(endpoint, maxRetries=1))
    wait_equal(lambda: weir.depth("in"), 0)
    weir.crash_and_restart()
    wait_state(weir, "Running")


def test_stop_of_the_broker_while_the_listener_drains_toward_a_halt_keeps_the_halt(start, endpoint):
    endpoint.let_pass(0)
    endpoint.reply = lambda request: 500 if request is endpoint.requests[0] else 204
    weir = start(queue("in"), listener(endpoint, maxRetries=1, maxSessions=2))
    weir.connect().sender("in").send_all(messages(2))
    endpoint.wait_for(2)
    endpoint.let_pass(1)
    wait_state(weir, "Draining")
    os.kill(weir.pid, signal.SIGTERM)
    assert stays(lambda: weir.running)
    endpoint.let_pass(None)
    wait_until(lambda: not weir.running, "the broker to stop")
    weir.start()
    wait_state(weir, "Halted", "MaxRetriesReached")
    assert len(endpoint.requests) == 2


def test_halted_listener_that_is_deleted_and_applied_again_starts_afresh(start, endpoint):
    endpoint.reply = lambda _: 410 if len(endpoint.requests) == 1 else 204
    weir = start(queue("in"), listener(endpoint))
    weir.connect().sender("in").send(message(0))
    wait_state(weir, "Halted")
    weir.delete("Listener", "in")
    weir.apply(listener(endpoint))
    wait_equal(lambda: weir.depth("in"), 0)
