"""This module is the box for an API key, and decides which key the page may send to which server."""

from collections.abc import Callable

from workbench.backends.choose import capabilities_of
from workbench.backends.server.keys import key_for, origin
from workbench.messages import say
from workbench.types.errors import InputError, about
from workbench.types.preset import BackendSettings
from workbench.ui.frame.desk import Desk, FieldValue
from workbench.ui.frame.panel import Panel, action


class KeyBox(Panel):
    """This panel takes an API key. A typed key stays in the server's memory, and is never drawn.

    The key may go to one server only: the one whose address was in the form when the key was typed, or else the first
    one that it is sent to.
    """

    template = "frame/key"

    def __init__(self, desk: Desk, name: str, address: Callable[[], str]) -> None:
        super().__init__(desk, name)
        self._address = address
        self._typed = ""
        self._owner = ""
        """The origin of the one server that the typed key may go to, once that is known."""

    @property
    def holds_a_key(self) -> bool:
        return bool(self._typed)

    def set(self, name: str, value: FieldValue) -> None:
        try:
            url = BackendSettings(base_url=self._address()).base_url
        except ValueError:
            url = ""
        self._typed = str(value).strip()
        self._owner = origin(url) if url else ""

    @action
    def forget(self) -> None:
        self._typed = ""
        self._owner = ""

    def key(self, settings: BackendSettings, *, to_send: bool = True) -> str | None:
        """Returns the key for this backend. Raises InputError if the key belongs to another server.

        A preview is drawn for each half-typed address, so only a key that is `to_send` gets an owner.
        """
        if not capabilities_of(settings).transport:
            return None
        if not self._typed:
            return self._from_environment(settings)
        server = origin(settings.base_url)
        if not self._owner:
            if not to_send:
                return None
            self._owner = server
        if self._owner != server:
            raise InputError(about("api_key", say("page.key.other_server", owner=self._owner, server=server)))
        return self._typed

    def _from_environment(self, settings: BackendSettings) -> str | None:
        """Returns a key from the environment. A visitor must not get to pick both the variable and the address."""
        launched = self.desk.launch.preset.backend
        is_launched_server = origin(settings.base_url) == origin(launched.base_url)
        if is_launched_server and settings.api_key_env == launched.api_key_env:
            return key_for(settings)
        # With no variable named, only a vendor's usual variable is read, and only for that vendor's own host.
        vendors_key = key_for(settings.model_copy(update={"api_key_env": ""}))
        if settings.api_key_env and not vendors_key:
            raise InputError(about("backend.api_key_env", say("page.key.variable_refused")))
        return vendors_key
