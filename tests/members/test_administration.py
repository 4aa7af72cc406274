"""The admin API and the command line, behind an address that leads to any member."""

import http.client
import itertools
import json
import subprocess
import threading
from contextlib import closing, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from harness import message, messages, stays
from harness.configuration import queue, topic
from harness.server import HOST
from harness.waiting import TIMEOUT_S
from harness.weir import binary


@contextmanager
def ingress(ports):
    """The address of a proxy that gives each request to the next of the ports."""

    class Forward(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def forward(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            with closing(http.client.HTTPConnection(HOST, next(ports), timeout=TIMEOUT_S)) as member:
                member.request(self.command, self.path, body, dict(self.headers))
                answer = member.getresponse()
                self.send_response_only(answer.status)
                for name, value in answer.getheaders():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(answer.read())

        do_GET = do_POST = forward

    with ThreadingHTTPServer((HOST, 0), Forward) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield f"{HOST}:{server.server_port}"
        server.shutdown()


def filled(form):
    broker = form(3, queue("orders"))
    for index in range(3):
        broker[index].connect().sender("orders").send_all(messages(5 + index))
    return broker


def every_member(broker):
    return ingress(itertools.cycle(broker[index].admin_port for index in (1, 2, 0)))


def weir(address, *arguments):
    words = [binary("weir"), *arguments, "--server", address]
    return subprocess.run(words, input="", capture_output=True, text=True, timeout=TIMEOUT_S)


def test_request_for_another_member_has_no_effect(form):
    broker = filled(form)
    status, answer = broker[1].admin("POST", "/v1/messages/delete", {"address": "orders"}, **{"Weir-Member-Index": "2"})
    assert (status, answer) == (421, {"error": "this is member 1, and the request is for another"})
    assert broker.depths("orders") == [5, 6, 7]


def test_command_covers_every_member_or_the_one_that_is_named(form):
    broker = filled(form)
    with every_member(broker) as address:
        assert weir(address, "purge", "orders", "--yes", "--member", "1").stdout == "Deleted 6 messages.\n"
        assert broker.depths("orders") == [5, 0, 7]
        assert weir(address, "purge", "orders", "--yes").stdout == "Deleted 12 messages.\n"
    assert broker.depths("orders") == [0, 0, 0]


def test_export_removes_from_each_member_only_what_it_has_written_from_there(form, tmp_path):
    broker = filled(form)
    # The same sequence is another message on each member.
    broker[0].connect().sender("orders").send(message(0))
    with every_member(broker) as address:
        exported = weir(address, "export", "orders", tmp_path / "file", "--remove", "-s", "seq > 0", "-o", "json")
    assert json.loads(exported.stdout) == {"done": 15, "removed": 15}
    assert broker.depths("orders") == [2, 1, 1]


def test_command_changes_nothing_through_an_address_that_misses_a_member(form):
    broker = filled(form)
    with ingress(itertools.cycle(broker[index].admin_port for index in (0, 2))) as address:
        result = weir(address, "purge", "orders", "--yes")
    assert result.returncode == 1
    assert "does not lead to member 1; for member" in result.stderr
    assert broker.depths("orders") == [5, 6, 7]


def test_message_that_is_lent_to_other_members_is_listed_exported_and_counted_once(form):
    broker = form(3, queue("orders"), topic("prices"))
    receivers = [broker[1].connect().receiver("orders")]
    receivers += [broker[index].connect().receiver("prices") for index in (1, 2)]
    for address in ("orders", "prices"):
        broker[0].connect().sender(address).send(message(1, group_id="unit"))
    for receiver in receivers:
        receiver.receive()
    with every_member(broker) as server:
        for address in ("orders", "prices"):
            listed = json.loads(weir(server, "messages", address, "-o", "json").stdout)
            assert [each["member"] for each in listed] == [0]
            exported = weir(server, "export", address, "-")
            assert (exported.stdout.count('"amqp"'), exported.stderr) == (1, "Exported 1 message.\n")
            assert f"Delete 1 message from {address} " in weir(server, "purge", address).stderr
        assert len(json.loads(weir(server, "messages", "prices", "--member", "2", "-o", "json").stdout)) == 1


def test_listing_of_a_subscription_goes_on_as_it_suggests(form):
    broker = form(3, topic("prices"))
    with broker[1].connect(container="till") as client:
        client.receiver("prices", subscription="all")
    broker[0].connect().sender("prices", kind="topic").send_all(messages(3))
    with every_member(broker) as server:
        listing = ["messages", "prices", "--subscription", "all", "-o", "json"]
        advice = weir(server, *listing, "--limit", "2").stderr.split("Go on with ")[1].rstrip(".\n")
        assert [it["properties"]["seq"] for it in json.loads(weir(server, *listing, *advice.split()).stdout)] == [2]
        assert "choose one with --member" in weir(server, "messages", "prices", *advice.split()).stderr


def test_consumer_gets_messages_from_other_members_after_its_own_part_is_purged(form):
    broker = form(2, queue("orders", forwardDelayMs=0))
    receiver = broker[0].connect().receiver("orders")
    broker[0].connect().sender("orders").send_all(messages(100))
    held = receiver.receive()
    assert stays(lambda: broker.depths("orders") == [100, 0])
    broker[1].connect().sender("orders").send(message(100))
    assert stays(lambda: broker.depths("orders") == [100, 1])
    assert broker[0].control("POST", "/v1/messages/delete", {"address": "orders", "all": True})[1]["done"] == 99
    held.accept()
    assert receiver.receive().seq == 100
