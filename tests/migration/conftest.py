from contextlib import ExitStack

import pytest

from harness.providers import provider


def pytest_configure(config):
    config.addinivalue_line("markers", "soak: takes minutes, so it runs only when it is asked for")


@pytest.fixture
def start_provider(tmp_path):
    """`start_provider(name)` gives a running JMS provider, with a few queues and the topic `news`."""
    with ExitStack() as running:

        def start(name):
            made = provider(name, tmp_path / name, ["outbox", "inbox", "state", "replies"], ["news"])
            running.enter_context(made.server)
            running.callback(lambda: print(f"--- {made.server.log_file}\n{made.server.log()[-2000:]}"))
            return made

        yield start
