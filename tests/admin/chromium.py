"""Debian's Chromium, headless, driven by Playwright."""

import shutil
import sys
from contextlib import contextmanager
from pathlib import Path

from harness.cache import cached, run

REQUIREMENTS = Path(__file__).with_name("requirements.txt")
TIMEOUT_MS = 30_000


def _install(folder):
    run(sys.executable, "-m", "pip", "install", "--quiet", "--target", folder, "-r", REQUIREMENTS)


sys.path.append(str(cached("playwright", _install, REQUIREMENTS)))
from playwright.sync_api import expect, sync_playwright  # noqa: E402

expect.set_options(timeout=TIMEOUT_MS)


@contextmanager
def chromium(host="127.0.0.1"):
    """In it every name under `.example` is `host`, and no other name or address resolves."""
    names = f"--host-resolver-rules=MAP *.example {host}, MAP * ~NOTFOUND, EXCLUDE {host}"
    flags = [names, "--no-proxy-server", "--disable-gpu", "--disable-quic"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=flags, timeout=4 * TIMEOUT_MS)
