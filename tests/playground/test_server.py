"""The server's guards, tested against a server that the tests start."""

import json
import socket
from contextlib import ExitStack
from http.client import HTTPConnection
from urllib.parse import urlsplit

import pytest
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

from neurosim.playground import limits, server


def fetch_page(server_url, path="/", **headers):
    connection = HTTPConnection(urlsplit(server_url).netloc)
    connection.request("GET", path, headers=headers)
    response = connection.getresponse()
    response.read()
    connection.close()
    return response


def open_session(server_url, origin=None):
    address = urlsplit(server_url).netloc
    return connect(f"ws://{address}/session", origin=origin or f"http://{address}", proxy=None)


def fetch_catalog(websocket):
    websocket.send('["get_catalog", {}]')
    return json.loads(websocket.recv())


def test_page_may_load_only_its_own_files(server_url):
    response = fetch_page(server_url)
    assert response.status == 200
    assert "default-src 'self'" in response.getheader("Content-Security-Policy")


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "localhost:9000"}, 200),
        ({"Host": "other.example"}, 403),
        ({"Host": "localhost.other.example"}, 403),
        ({"Origin": "http://other.example"}, 403),
        ({"Origin": "null"}, 403),
    ],
)
def test_host_and_origin_headers_are_checked(server_url, headers, status):
    assert fetch_page(server_url, **headers).status == status


@pytest.mark.parametrize("origin", ["http://other.example", "http://127.0.0.1:1"])
def test_session_from_another_origin_is_refused(server_url, origin):
    with pytest.raises(InvalidStatus, match="403"), open_session(server_url, origin):
        pass


def test_files_outside_the_static_directory_are_not_served(server_url):
    assert fetch_page(server_url, "/../server.py").status == 404


def test_session_count_is_limited_and_open_sessions_continue(server_url):
    with ExitStack() as stack:
        sessions = []
        with pytest.raises(ConnectionClosed, match="close one"):
            for _ in range(limits.MAX_SESSIONS + 1):
                websocket = stack.enter_context(open_session(server_url))
                fetch_catalog(websocket)
                sessions.append(websocket)
        assert "xor" in fetch_catalog(sessions[0])["datasets"]


def test_oversized_request_closes_the_session(server_url):
    with open_session(server_url) as websocket, pytest.raises(ConnectionClosed):
        websocket.send(" " * (limits.MAX_REQUEST_BYTES + 1))
        websocket.recv()


def test_busy_port_is_an_error_only_if_it_was_requested(cli, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as occupied:
        port = occupied.getsockname()[1]
        result = cli("playground", "--port", port, "--no-browser")
        assert result.code == 2 and f"cannot listen on port {port}" in result.err
        monkeypatch.setattr(server, "DEFAULT_PORT", port)
        with server.open_listener(None) as listener:
            address, other_port = listener.getsockname()
    assert address == "127.0.0.1" and other_port != port


def test_missing_data_is_reported_before_the_server_starts(cli):
    result = cli("playground", "absent.csv", "--no-browser")
    assert result.code == 2 and "absent.csv: no such file" in result.err
