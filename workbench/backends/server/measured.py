"""This module keeps what checks measured of a model on a server, and lays it over what a profile only guesses.

Each server and model has one small file in the home, which is read anew for each use. So a running page or proxy
follows a check made in another process. The file's name is a digest, and it holds neither an address nor a key.
"""

import hashlib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Literal
from urllib.parse import urlsplit

from pydantic import BaseModel, ValidationError

from workbench.backends.server.keys import origin
from workbench.backends.server.knowledge import Knowledge
from workbench.host import files, paths, privacy
from workbench.host.notices import notice
from workbench.messages import say
from workbench.types.errors import InputError, WorkbenchError
from workbench.types.measured import PREFILL_FORMS, FactName, MeasuredFact
from workbench.types.preset import BackendSettings
from workbench.types.profiles import PROFILES

_MOST_BYTES = 2**16
_LOCK_SECONDS = 5
_LIFETIME = timedelta(days=30)
"""Most servers tell nothing that would show a new model behind an old name."""


class _File(BaseModel):
    format: Literal[1] = 1
    server: str = ""
    """The kind of server that was recognised at this address. It is empty if the user named the kind."""
    model: str = ""
    """A digest of what the server told of its model. It is empty if the server told nothing."""
    facts: list[MeasuredFact] = []

    def is_about(self, server: str, model: str) -> bool:
        """Says whether the facts can be of these. Another program may have taken the port, or a model the name."""
        pairs = ((server, self.server), (model, self.model))
        return all(now == then for now, then in pairs if now and then)


def keep(settings: BackendSettings, name: FactName, value: int | str | None, known: Knowledge | None = None) -> None:
    """Stores a fact in place of the older one, or with None only removes that. A failure to write is a notice.

    `known` is what the server told of itself while it was measured.
    """
    path = _path(settings)
    server = _recognised(settings, known) if known else ""
    model = _model_digest(known) if known else ""
    new = [] if value is None else [MeasuredFact(name=name, value=value, at=datetime.now(UTC))]
    try:
        with privacy.lock(path.with_name("lock")).acquire(timeout=_LOCK_SECONDS):
            stored = _read(path)
            if not stored.is_about(server, model):
                stored = _File()
            others = [fact for fact in stored.facts if fact.name != name]
            updated = _File(server=server or stored.server, model=model or stored.model, facts=others + new)
            files.write_text(path, updated.model_dump_json())
    except (OSError, InputError) as error:
        notice(say("measured.not_kept", why=str(error)))


def recall(settings: BackendSettings, known: Knowledge | None = None) -> list[MeasuredFact]:
    """Returns what was measured lately. With `known`, that is nothing if the server or its model is now another."""
    stored = _read(_path(settings))
    if known and not stored.is_about(_recognised(settings, known), _model_digest(known)):
        return []
    oldest = datetime.now(UTC) - _LIFETIME
    return [fact for fact in stored.facts if fact.at > oldest]


def forget(settings: BackendSettings) -> bool:
    """Removes what was measured, and says whether there was anything. Raises WorkbenchError."""
    path = _path(settings)
    try:
        if not path.exists():
            return False
        with privacy.lock(path.with_name("lock")).acquire(timeout=_LOCK_SECONDS):
            had_facts = bool(_read(path).facts)
            path.unlink(missing_ok=True)
    except OSError as error:
        raise WorkbenchError(say("measured.not_forgotten", why=files.refusal(error))) from None
    return had_facts


def with_measured(known: Knowledge, facts: Sequence[MeasuredFact]) -> Knowledge:
    """Returns the knowledge with those facts that neither the user's settings nor the server's own word overrule."""
    for fact in facts:
        if improved := _with_fact(known, fact):
            known = replace(improved, measured=(*known.measured, fact))
    return known


def _with_fact(known: Knowledge, fact: MeasuredFact) -> Knowledge | None:
    profile = known.profile
    if fact.name == "window":
        return None if known.window else replace(known, window=int(fact.value))
    if fact.name == "cap_name":
        names = {**profile.names, "max_tokens": str(fact.value)}
        return replace(known, profile=replace(profile, names=names))
    form = PREFILL_FORMS.get(str(fact.value))
    # What a server shows is how it renders a last assistant message that comes with no switch.
    has_switch = bool(form and (form.request or form.message))
    if known.prefill_is_told and known.takes_prefill != bool(form) and not has_switch:
        return None
    if form and profile.prefill:
        form = replace(form, echoed_unless_streamed=profile.prefill.echoed_unless_streamed)
        # A router may give the next request to another provider than the one that was checked.
        form = replace(form, doubtful=profile.prefill.doubtful)
    return replace(known, profile=replace(profile, prefill=form), takes_prefill=bool(form))


def _recognised(settings: BackendSettings, known: Knowledge) -> str:
    return known.profile.name if known.answered and settings.profile not in PROFILES else ""


def _model_digest(known: Knowledge) -> str:
    if not known.template:
        return ""
    told = f"{known.family}\n{known.trained_window}\n{known.template}"
    return hashlib.sha256(told.encode(errors="replace")).hexdigest()[:32]


def _path(settings: BackendSettings) -> Path:
    server = origin(settings.base_url).replace("//localhost:", "//127.0.0.1:")
    folder = urlsplit(settings.base_url).path
    model = settings.model.removesuffix(":latest")  # Ollama adds this tag to a name that has none.
    digest = hashlib.sha256(f"{server}{folder}\n{model}".encode(errors="replace")).hexdigest()
    return paths.home() / "measured" / f"{digest[:32]}.json"


def _read(path: Path) -> _File:
    """Returns the file's contents. One that is missing, damaged or of another format holds nothing."""
    with suppress(OSError, ValidationError), path.open("rb") as file:
        return _File.model_validate_json(file.read(_MOST_BYTES))
    return _File()
