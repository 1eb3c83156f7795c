"""The web server: static files, and one WebSocket per browser tab."""

import mimetypes
import os
import re
import socket
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path

import uvicorn
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import Headers, MutableHeaders
from starlette.middleware import Middleware
from starlette.responses import PlainTextResponse
from starlette.routing import Mount, WebSocketRoute
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from starlette.websockets import WebSocket, WebSocketDisconnect

from neurosim.common.errors import InputError
from neurosim.playground import limits
from neurosim.playground.data_sources import check_startup_data
from neurosim.playground.session import Session

LOOPBACK_ADDRESS = "127.0.0.1"
DEFAULT_PORT = 8750
_TRY_AGAIN_LATER = 1013  # a WebSocket close code
_RESPONSE_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",  # an upgrade must not mix old and new modules
}
# Windows takes these types from its registry, where .js may be text/plain.
mimetypes.add_type("text/javascript", ".js")


class SameOriginMiddleware:
    """Refuses requests from other sites, and adds `_RESPONSE_HEADERS`.

    The Host check defeats DNS rebinding. It accepts any port, so that SSH forwarding works.
    """

    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_RESPONSE_HEADERS)
            await send(message)

        headers = Headers(scope=scope)
        host = headers.get("host", "")
        is_local = re.fullmatch(r"(127\.0\.0\.1|localhost)(:[0-9]+)?", host)
        if is_local and headers.get("origin", f"http://{host}") == f"http://{host}":
            await self.app(scope, receive, send_with_headers)
        elif scope["type"] == "websocket":
            await WebSocket(scope, receive, send).close()  # before the handshake, this is a 403
        else:
            response = PlainTextResponse("Host and Origin must be this server's address", 403)
            await response(scope, receive, send)


def create_app(startup_data: str | None) -> Starlette:
    """Returns the application. `startup_data` is the only path that it reads data from."""
    connections: set[int] = set()

    async def serve_tab(websocket: WebSocket) -> None:
        await websocket.accept()
        if len(connections) >= limits.MAX_SESSIONS:
            reason = f"{limits.MAX_SESSIONS} tabs are open, which is the limit: close one"
            await websocket.close(_TRY_AGAIN_LATER, reason)
            return
        connections.add(id(websocket))
        try:
            with closing(Session(startup_data)) as session, suppress(WebSocketDisconnect):
                async for request in websocket.iter_text():
                    reply = await run_in_threadpool(session.handle_request, request)
                    await websocket.send_text(reply)
        finally:
            connections.remove(id(websocket))

    static_files = StaticFiles(directory=Path(__file__).with_name("static"), html=True)
    return Starlette(
        routes=[WebSocketRoute("/session", serve_tab), Mount("/", static_files)],
        middleware=[Middleware(SameOriginMiddleware)],
    )


def run_server(data: str | None, port: int | None, on_listening: Callable[[str], None]) -> None:
    """Serves the playground on the loopback interface until it is interrupted.

    Args:
        data: The data that the page opens with: a path, or the name of a built-in data set.
        port: The TCP port, or 0 for any. Default: `DEFAULT_PORT` if it is free, and else any.
        on_listening: Called with the page's URL once connections are accepted.

    Raises:
        InputError: `data` does not exist, or `port` is unavailable.
    """
    if data is not None:
        check_startup_data(data)
    config = uvicorn.Config(
        create_app(data),
        ws="websockets-sansio",
        ws_max_size=limits.MAX_REQUEST_BYTES,
        ws_per_message_deflate=False,
        ws_ping_interval=None,  # a suspended laptop must keep its sessions
        lifespan="off",
        log_level="warning",
    )
    with open_listener(port) as listener, suppress(KeyboardInterrupt):
        on_listening(f"http://{LOOPBACK_ADDRESS}:{listener.getsockname()[1]}/")
        uvicorn.Server(config).run([listener])


def open_listener(port: int | None) -> socket.socket:
    """Returns a listening socket on the loopback interface. `port` is as in `run_server`."""
    try:
        listener = socket.create_server((LOOPBACK_ADDRESS, DEFAULT_PORT if port is None else port))
    except OSError as error:
        if port is None:
            return open_listener(0)
        cause = os.strerror(error.errno or 0)
        raise InputError(f"cannot listen on port {port}: {cause}; choose another --port") from None
    # Accepted sockets inherit this. Nagle's algorithm would delay a frame by up to 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
