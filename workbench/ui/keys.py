"""Which key the page may send where."""

import gradio as gr

from workbench.backends.server.keys import key_for, origin
from workbench.types.errors import InputError
from workbench.types.preset import BackendSettings
from workbench.ui.launch import Launch
from workbench.ui.session import Session, Sessions
from workbench.ui.widgets import Values, on


class KeyBox:
    """A typed key belongs to the address that stood beside it, or else to the first one that it is used for."""

    def __init__(self, launch: Launch, sessions: Sessions, url: gr.Textbox) -> None:
        self._launched, self._sessions, self._url = launch.preset.backend, sessions, url
        self.box = gr.Textbox(label="API key", type="password", placeholder="never stored", min_width=120)
        on([self.box.input], self._bind, [url])

    def key(self, values: Values, session: Session, settings: BackendSettings) -> str | None:
        if not settings.base_url:
            return None
        server = origin(settings.base_url)
        if not (typed := (values[self.box] or "").strip()):
            return self._from_environment(settings)
        owner = session.key_origins.get(id(self)) or server
        if owner != server:
            raise InputError(f"API key: it was typed for {owner}; clear it, or type it again for {server}")
        session.key_origins[id(self)] = owner
        return str(typed)

    def _from_environment(self, settings: BackendSettings) -> str | None:
        """Whoever can open the page must not be able to pick both the variable and the address."""
        launched = self._launched
        if (settings.api_key_env, origin(settings.base_url)) == (launched.api_key_env, origin(launched.base_url)):
            return key_for(settings)
        vendors = key_for(settings.model_copy(update={"api_key_env": ""}))
        if settings.api_key_env and not vendors:
            raise InputError(
                "backend.api_key_env: the page reads a variable only for the server that it was started with; "
                "type the key, or start it with --base-url and --api-key-env"
            )
        return vendors

    def _bind(self, values: Values, request: gr.Request) -> None:
        try:
            url = BackendSettings(base_url=values[self._url] or "").base_url
        except ValueError:
            url = ""
        self._sessions.of(request).key_origins[id(self)] = url and origin(url)
