"""What the command line prints."""

import json
import re
import subprocess

import pytest
from command import Command

from harness import Authority, broker, message, messages, queue, secret, topic, user
from harness.weir import binary

# Clears the screen, sets the title, rings, starts a sequence by its one-byte form, and reverses the text.
ESCAPES = "\x1b[2J\x1b]0;owned\x07\x9b31m\u202e\rEND"


def test_browsing_is_paged_and_consumes_nothing(start):
    weir = start(broker(messageBuffer="1Mi"), queue("orders"))
    client, weir_ = weir.connect(), Command(weir)
    client.sender("orders").send_all(messages(2300, size=1000))
    client.receiver("orders").receive()
    everything = weir_.json("messages", "orders")
    assert [item["properties"]["seq"] for item in everything] == list(range(2300))
    assert [(item["states"], item["deliveryCount"]) for item in everything[:2]] == [(["receive"], 0), (["visible"], 0)]
    assert len(weir_.json("messages", "orders", "--selector", "seq < 5", "--state", "visible")) == 4
    assert weir_.json("messages", "orders", "--state", "paused") == []
    table = weir_.run("messages", "orders")
    assert len(table.stdout.splitlines()) == 101
    rest = re.search(r"--from (\d+)", table.stderr.decode())[1]
    assert weir_.json("messages", "orders", "--from", rest, "--limit", 1)[0]["properties"] == {"seq": 100}
    assert (weir.depth("orders"), weir.destination("orders")["delivered"]) == (2300, 1)


def test_body_of_each_kind_is_shown_and_a_large_one_only_in_part(start):
    weir = start(queue("orders"))
    weir.connect().sender("orders").send_all(
        message(0, body) for body in ["one\ntwo", b"\xff", [1, "a"], b"x" * 2_000_000]
    )
    listed = Command(weir).json("messages", "orders", "--body")
    assert [item["body"] for item in listed] == [
        {"text": "one\ntwo", "truncated": False},
        {"base64": "/w==", "truncated": False},
        {"value": [1, "a"], "truncated": False},
        {"text": "x" * 65536, "truncated": True},
    ]
    assert Command(weir)("show", "orders", listed[0]["sequence"]).endswith("seq=0\n\none\ntwo\n")


def test_lists_show_who_holds_what(start):
    weir = start(queue("orders"), topic("prices"), user("billing", "secret"))
    client, weir_ = weir.connect("billing", "secret", container="billing-7"), Command(weir)
    sender = client.sender("orders")
    sender.send_all(messages(3))
    sender.send(message(9), client.transaction())
    client.receiver("orders", selector="seq < 2").take(2, accept=False)
    client.receiver("prices", subscription="all", selector="a = 1")
    client.transaction()

    def rows(*arguments):
        return [" ".join(line.split()) for line in weir_(*arguments).splitlines()[1:]]

    (connection,) = weir_.json("connections")
    assert (connection["sendsTo"], connection["receivesFrom"]) == (["orders"], ["orders", "prices"])
    id_ = connection["connection"]
    assert re.fullmatch(rf"{id_} billing billing-7 127.0.0.1:\d+ \w+ 1 2 orders orders, prices", *rows("connections"))
    assert re.fullmatch(rf"orders {id_} billing billing-7 2 2 \w+ 0 seq < 2", *rows("consumers", "orders"))
    assert len(rows("consumers")) == 2
    assert re.fullmatch(rf"\d+ \w+ 1 0 {id_} billing billing-7 orders Open -", *rows("transactions"))
    assert rows("transactions", "prices") == []
    assert re.fullmatch(r"prices \d+ all billing-7 durable 0 1 - a = 1", *rows("subscriptions"))
    assert re.fullmatch(r"orders Queue 4 .* 1 1 - 1 visible, 2 receive, 1 send, 1 transaction", rows("destinations")[0])
    assert "4 messages" in weir_("status")


def test_escape_codes_do_not_reach_the_terminal(start):
    weir = start(queue("orders"), topic("prices"))
    client, weir_ = weir.connect(container=ESCAPES), Command(weir)
    hostile = message(0, ESCAPES, {ESCAPES: ESCAPES}, id=ESCAPES, subject=ESCAPES, correlation_id=ESCAPES)
    sender = client.sender("orders")
    sender.send_all([hostile] * 4)
    sender.send(hostile, client.transaction())
    client.receiver("orders", selector=f"seq = 0 OR a = '{ESCAPES}'").receive()
    client.receiver("prices", subscription=ESCAPES)
    first, connection = weir.list_messages("orders")[0]["sequence"], weir_.json("connections")[0]["connection"]
    lists = [[name] for name in ("connections", "consumers", "subscriptions", "transactions")]
    browsing = [["messages", "orders", "--body"], ["show", "orders", first], ["why", "orders"], ["receive", "orders"]]
    runs = [[*words, "-o", format_] for words in lists + browsing for format_ in ("table", "json")]
    for words in [*runs, ["messages", ESCAPES], ["close", connection], ["unsubscribe", "prices", ESCAPES]]:
        _, shown = weir_.at_terminal(*words, answer=b"n\n")
        assert "END" in shown, words
        assert not re.search("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202e]", shown.replace("\r\n", "\n")), words
    assert "needs a pipe" in weir_.at_terminal("receive", "orders", "--to", "-")[1]
    assert json.loads(weir_("receive", "orders", "-o", "json"))[0]["body"]["text"] == ESCAPES
    weir_("close", connection, "--yes")
    assert not re.search("[\x07\x1b\x9b\r]", weir.log())


def test_kubectl_plugin_calls_itself_so_and_takes_flags_first(start, tmp_path):
    weir = start(queue("orders"))
    weir.connect().sender("orders").send(message(1))
    (plugin := tmp_path / "kubectl-weir").symlink_to(binary("weir"))
    words = [plugin, "--server", Command(weir).server, "-otable", "why", "orders"]
    assert "$ kubectl weir connections" in subprocess.check_output(words, text=True)
    assert "Usage: kubectl weir why" in subprocess.check_output([plugin, "why", "--help"], text=True)


def test_bash_completes_subcommands_and_states():
    def complete(*words):
        script = f"""source <('{binary("weir")}' completions bash)
        COMP_WORDS=({" ".join(words)}); COMP_CWORD={len(words) - 1}
        _weir weir {words[-1]} {words[-2]}; echo "${{COMPREPLY[@]}}" """
        return subprocess.check_output(["bash", "-c", script], text=True).split()

    assert complete("weir", "pur") == ["purge"]
    assert complete("weir", "messages", "orders", "--state", "red") == ["redelivery_count_exceeded"]


def test_https_server_is_verified_and_carries_amqp(start, tmp_path):
    certificate = Authority(tmp_path / "authority").issue("localhost")
    tls = [broker(tls={"secretName": "tls"}), secret("tls", certificate.secret_data())]
    weir = start(tls, queue("orders"), trust=certificate.authority_file)
    weir_ = Command(weir)
    weir_.server = f"https://localhost:{weir.admin_port}"
    assert "certificate" in weir_.error("destinations")
    weir_("send", "orders", "x", "--ca-file", certificate.authority_file)
    assert weir.depth("orders") == 1


@pytest.mark.parametrize(
    ("port", "complaint"),
    [("metrics_port", "this port serves /metrics"), ("tls_port", "cannot reach"), ("port", "Weir admin port")],
)
def test_wrong_port_is_said_to_be_one(start, port, complaint):
    weir = start()
    weir_ = Command(weir)
    weir_.server = f"http://127.0.0.1:{getattr(weir, port)}"
    assert complaint in weir_.error("destinations")
    assert "do not apply" in weir_.error("destinations", "-n", "production")
    assert "do not apply" in weir_.error("destinations", "--kubeconfig", "production.yaml")
