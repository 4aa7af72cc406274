from contextlib import ExitStack

import pytest

LOG_TAIL_CHARACTERS = 8000


def pytest_configure(config):
    config.addinivalue_line(
        "markers", "every_broker: the pairs of application and broker that a default run leaves out"
    )
    config.addinivalue_line("markers", "soak: random kills, for some minutes")


@pytest.fixture
def stack(tmp_path):
    """Closes what the test has started, and shows the logs."""
    with ExitStack() as opened:
        yield opened
    logs = {file: file.read_text(errors="replace") for file in tmp_path.rglob("log") if file.is_file()}
    for file, text in logs.items():
        print(f"--- {file}\n{text[-LOG_TAIL_CHARACTERS:]}")
    assert not any("panicked at" in text for text in logs.values())
