import asyncio

import pytest
from starlette.responses import PlainTextResponse

from workbench.host.guard import Guard, is_loopback

LINK = {"sec-fetch-site": "cross-site", "sec-fetch-mode": "navigate", "sec-fetch-dest": "document"}


def first_message(headers, method="GET", has_password=False, kind="http"):
    fields = [(name.encode(), value.encode()) for name, value in ({"host": "127.0.0.1:7860"} | headers).items()]
    sent = []

    async def send(message):
        sent.append(message)

    guard = Guard(PlainTextResponse("ok"), has_password=has_password)
    asyncio.run(guard({"type": kind, "method": method, "headers": fields}, None, send))
    return sent[0]


@pytest.mark.parametrize(
    ("headers", "method", "status"),
    [
        ({}, "POST", 200),
        ({"host": "LOCALHOST"}, "POST", 200),
        ({"host": "[::1]:9000"}, "POST", 200),
        ({"host": "other.example"}, "GET", 403),
        ({"host": "localhost.other.example"}, "GET", 403),
        ({"host": "127.0.0.1:80@other.example"}, "GET", 403),
        ({"host": "other.example", "sec-fetch-site": "same-origin"}, "GET", 403),
        ({"origin": "http://127.0.0.1:7860"}, "POST", 200),
        ({"origin": "http://127.0.0.1:3000"}, "POST", 403),
        ({"origin": "null"}, "POST", 403),
        ({"sec-fetch-site": "same-origin"}, "POST", 200),
        ({"sec-fetch-site": "none"}, "GET", 200),
        ({"sec-fetch-site": "same-site"}, "GET", 403),
        ({"sec-fetch-site": "cross-site"}, "GET", 403),
        (LINK, "GET", 200),
        (LINK, "POST", 403),
        (LINK | {"sec-fetch-dest": "iframe"}, "GET", 403),
    ],
)
def test_without_a_password(headers, method, status):
    assert first_message(headers, method)["status"] == status


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"host": "box.example", "origin": "http://box.example"}, 200),
        ({"x-forwarded-host": "box.example", "origin": "http://box.example"}, 200),
        ({"host": "box.example", "origin": "http://other.example"}, 403),
        ({"host": "box.example", "origin": "null"}, 403),
    ],
)
def test_with_a_password_any_name_is_taken_but_no_other_site(headers, status):
    assert first_message(headers, has_password=True)["status"] == status


def test_a_websocket_from_another_site_is_closed():
    assert first_message({"origin": "http://other.example"}, kind="websocket")["type"] == "websocket.close"


def test_what_counts_as_loopback():
    assert all(map(is_loopback, ["localhost", "127.0.0.1", "127.8.0.1", "::1", "[::1]"]))
    assert not any(map(is_loopback, ["", "0.0.0.0", "::", "192.0.2.1", "127.0.0.1.other.example"]))
