"""The server runs users' Python, so every request passes this guard first, and the default is no."""

import secrets
from urllib.parse import urlencode

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; connect-src 'self'; "
        "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "no-cache",
}
NO_TOKEN = "Open the address that `loaderlens serve` printed, with its token. Scripts send: Authorization: Bearer TOKEN"
OTHER_SITE = (
    "This request came from another site. To follow a LoaderLens link, paste it into the address bar."
)


class Guard:
    def __init__(self, app: ASGIApp, token: str, port: int) -> None:
        self._app, self._token = app, token
        self._hosts = (f"127.0.0.1:{port}", f"localhost:{port}")
        self._cookie = f"loaderlens-{port}"  # cookies are shared among all ports of a host

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._app(scope, receive, send)
        if scope["type"] != "http":
            return await send({"type": "websocket.close"})

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(HEADERS)
            await send(message)

        await (self._answer(Request(scope)) or self._app)(scope, receive, send_with_headers)

    def _is_token(self, text: str | None) -> bool:
        return text is not None and secrets.compare_digest(
            text.encode(errors="replace"), self._token.encode()
        )

    def _answer(self, request: Request) -> Response | None:
        """The guard's own answer, or None to let the request through."""
        host, origin = request.headers.get("host"), request.headers.get("origin")
        if host not in self._hosts:
            return PlainTextResponse(f"LoaderLens answers only at http://{self._hosts[0]}/", 403)
        if origin not in (None, f"http://{host}"):
            return PlainTextResponse(OTHER_SITE, 403)
        if request.method == "GET" and self._is_token(request.query_params.get("token")):
            return self._trade_for_cookie(request)
        site = request.headers.get("sec-fetch-site")
        if site not in (None, "none", "same-origin"):
            return PlainTextResponse(OTHER_SITE, 403)
        scheme, _, bearer = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer" and self._is_token(bearer):
            return None
        if not self._is_token(request.cookies.get(self._cookie)):
            return PlainTextResponse(NO_TOKEN, 401, {"WWW-Authenticate": "Bearer"})
        vouched = origin is not None or site == "same-origin"
        return None if vouched or request.method in ("GET", "HEAD") else PlainTextResponse(OTHER_SITE, 403)

    def _trade_for_cookie(self, request: Request) -> Response:
        query = urlencode(
            [pair for pair in request.query_params.multi_items() if pair[0] != "token"], safe=":,"
        )
        path = "/" + request.scope["path"].lstrip("/\\")  # "//host" would lead elsewhere
        response = RedirectResponse(f"{path}?{query}" if query else path, 303)
        response.set_cookie(self._cookie, self._token, httponly=True, samesite="strict")
        return response
