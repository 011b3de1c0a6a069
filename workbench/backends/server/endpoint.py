"""An `Endpoint` gives a server's addresses, and the headers that carry its key."""

from dataclasses import dataclass, field

from workbench.backends.apis.chat import CHAT
from workbench.backends.apis.shape import ApiShape
from workbench.types.profile import MODELS
from workbench.types.schemas import Json

_AZURE_DEPLOYMENT = "/deployments/"
_AZURE_VERSION = "api-version=2024-10-21"


@dataclass(frozen=True)
class Endpoint:
    base_url: str
    key: str | None = field(default=None, repr=False)

    @property
    def _is_classic_azure(self) -> bool:
        return f"/openai{_AZURE_DEPLOYMENT}" in self.base_url

    @property
    def _versioned(self) -> str:
        """The base URL, with the `api-version` that classic Azure demands."""
        lacks_version = self._is_classic_azure and "?" not in self.base_url
        return f"{self.base_url}?{_AZURE_VERSION}" if lacks_version else self.base_url

    def url_for(self, api: ApiShape, request: Json) -> str:
        """Returns the address to which a round's request goes."""
        return api.url(self._versioned, request)

    def url_of(self, path: str) -> str:
        """Returns the address of a lookup, or of the tokenizer."""
        base, mark, query = self._versioned.partition("?")
        if self._is_classic_azure:
            base = base.partition(_AZURE_DEPLOYMENT)[0]
        root = base.removesuffix("/v1")
        address = f"{base}/{path}" if path == MODELS else root + path
        return address + mark + query

    def headers(self, api: ApiShape = CHAT) -> dict[str, str]:
        headers = dict(api.headers)
        if self.key:
            name = "api-key" if self._is_classic_azure else api.key_header
            headers[name] = f"Bearer {self.key}" if name == "authorization" else self.key
        return headers
