import pytest

from workbench import api
from workbench.backends import choose


@pytest.fixture(autouse=True)
def forget_servers():
    """A port can come round again, with another server behind it."""
    choose._server.cache_clear()


@pytest.fixture
def run(server):
    """One round against the scripted server, unless the options allow more."""

    def run(preset="plain", input=None, **options):
        defaults = {"base_url": server.url, "model": "m", "profile": "generic", "max_rounds": 0, "retries": 0}
        return api.run(preset, input, **defaults | {"save": False} | options)

    return run
