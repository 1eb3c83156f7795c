import signal
import subprocess
import sys

import pytest


@pytest.fixture(scope="session")
def server_url(tmp_path_factory):
    """Runs `neurosim playground` in a process of its own, and stops it as Ctrl-C does."""
    command = [sys.executable, "-m", "neurosim", "playground", "--port", "0", "--no-browser"]
    directory = tmp_path_factory.mktemp("server")
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, cwd=directory) as server:
        try:
            yield next(word for word in server.stdout.readline().split() if "://" in word)
        finally:
            server.send_signal(signal.SIGINT)
        assert server.wait(timeout=60) == 0
