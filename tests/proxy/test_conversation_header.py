"""The header by which an application names its conversation to the proxy."""

import pytest

from tests.proxy.test_proxy import chat, started
from tests.support.samples import stored
from workbench.storage.conversations import Conversations


@pytest.mark.slow
def test_it_joins_repaired_and_passed_requests_and_is_not_sent_on(server):
    server.reply("Yes.").reply("No.")
    named = {"X-Workbench-Conversation": "order 7"}
    with started(server, "--repair") as proxy:
        chat(proxy, headers=named)
        chat(proxy, headers=named | {"X-Workbench-Repair": "off"})
        runs = stored(2)
    assert set(Conversations().get("order 7").runs) == {run.id for run in runs}
    assert not any("x-workbench-conversation" in headers for headers in server.headers)
