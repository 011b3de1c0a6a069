"""Leaving out the prompt's text holds however, and wherever, something else quotes the prompt."""

import base64
import html
import json
import random
import re
import string
from urllib.parse import quote

import pytest
from plotly.offline import get_plotlyjs

from tests.support.commands import workbench
from tests.support.samples import pair, response, searched
from tests.support.servers import Response, chunk, event
from workbench import api
from workbench.capture.importing import import_text
from workbench.messages import speaking
from workbench.storage.preset_files import load_preset, save_preset
from workbench.storage.store import Store
from workbench.types.errors import InputError
from workbench.types.record import Delivery, Run
from workbench.views.exports import export_run
from workbench.views.report import run_report

SEEDS = range(8)
QUOTINGS = [
    str,
    json.dumps,
    repr,
    ascii,
    html.escape,
    quote,
    str.upper,
    lambda text: json.dumps(json.dumps(text)),
    lambda text: base64.b64encode(text.encode()).decode(),
    lambda text: text[3:40] + "...",
    lambda text: max(text.split(), key=len),
]


class Secret:
    """A prompt of words that occur nowhere else, and one way to quote it."""

    def __init__(self, seed):
        chance = random.Random(seed)
        alphabets = [string.ascii_lowercase, string.ascii_letters + string.digits, "甲乙丙丁戊己庚辛壬癸", "абвгдежзик"]
        words = ["".join(chance.choices(chance.choice(alphabets), k=chance.randint(9, 14))) for _ in range(8)]
        self.prompt = "".join(word + chance.choice([" ", "\n", ' "', " <", "'s ", " \\ "]) for word in words)
        self.quoted = chance.choice(QUOTINGS)(self.prompt)
        self.error = chance.choice(["{}", "Invalid input: {}", "Cannot take {} here", "{} is too long"]).format(
            self.quoted
        )
        self.signs = {sign[:7].lower() for sign in [*words, *re.findall(r"[\w%]{9,}", self.quoted)]}
        self.request = {"model": "m", "messages": [{"role": "user", "content": self.prompt}], "max_tokens": 16}

    def found_in(self, text):
        lowered = text.lower()
        return [sign for sign in self.signs if sign in lowered]


def live(server, secret):
    return api.run("plain", secret.prompt, base_url=server.url, model="m", max_rounds=1, retries=1)


def refused(server, secret):
    server.error(400, secret.error, repeat=True, code=secret.quoted, param=secret.quoted)
    return live(server, secret)


def failed_validation(server, secret):
    server.send({"detail": [{"loc": ["body"], "input": secret.request}]}, status=422, repeat=True)
    return live(server, secret)


def error_page(server, secret):
    server.send(f"<html>{secret.error}</html>".encode(), status=403, headers={"Content-Type": "text/html"}, repeat=True)
    return live(server, secret)


def error_in_the_stream(server, secret):
    server.send(chunk("Half"), event({"error": {"message": secret.error}}), repeat=True)
    return live(server, secret)


def error_in_a_continuation(server, secret):
    server.reply("Half", finish="length").error(400, secret.error, repeat=True)
    return live(server, secret)


def refusal(server, secret):
    server.reply({"refusal": secret.error}, repeat=True)
    return live(server, secret)


def imported(server, secret):
    url = f"{server.url}/chat/completions?q={quote(secret.quoted)}"
    return import_text(pair(secret.request, {"error": {"message": secret.error}}, status=400, url=url))[0]


def ticket_without_the_request(server, secret):
    error = {"error": {"message": f"Invalid input: {secret.quoted}", "type": "invalid_request_error"}}
    return import_text(f"It fails.\n\nopenai.BadRequestError: Error code: 400 - {error}\n")[0]


def error_in_a_rerun(server, secret):
    """Only what the search for the cause noted holds the error."""
    (run,) = import_text(pair(secret.request))
    server.respond(lambda _: Response([response()])).error(400, secret.error, repeat=True)
    searched(run, base_url=server.url)
    return Store().get(run.id)


def record_without_codes(server, secret):
    """Its sentences are plain texts, with the error inside them."""

    def plain(value):
        if isinstance(value, dict):
            return {name: plain(item) for name, item in value.items() if name != "said"}
        return [plain(item) for item in value] if isinstance(value, list) else value

    return Run.read(json.dumps(plain(refused(server, secret).model_dump(mode="json"))))


def handed_on(run, before=None):
    texts = {"report": run_report(run, before, with_prompt=False).replace(get_plotlyjs(), "")}
    for form in ("json", "curl", "python", "pytest"):
        try:
            texts[form] = export_run(run, form, with_prompt=False)
        except InputError:
            assert form == "pytest" or not run.rounds[0].request, "only a run with no request has no script"
    return texts


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize(
    "scene",
    [
        refused,
        failed_validation,
        error_page,
        error_in_the_stream,
        error_in_a_continuation,
        refusal,
        imported,
        ticket_without_the_request,
        error_in_a_rerun,
        record_without_codes,
    ],
)
@pytest.mark.slow
def test_no_quotation_of_the_prompt_is_handed_on(server, scene, seed):
    secret = Secret(f"{scene.__name__} {seed}")
    run = scene(server, secret)
    assert secret.found_in(export_run(run, "json"))
    with speaking("zh" if seed % 2 else "en"):
        texts = handed_on(run)
    assert {form: found for form, text in texts.items() if (found := secret.found_in(text))} == {}
    assert Run.read(texts["json"]).outcome == run.outcome


@pytest.mark.parametrize("quoting", [str, json.dumps, str.upper])
def test_an_error_that_was_read_as_the_reply_loses_its_quotation(quoting):
    secret = Secret(1)
    (run,) = import_text(pair(secret.request, f"The gateway would not take {quoting(secret.prompt)}"))
    texts = handed_on(run)
    assert secret.found_in(run.text) and not secret.found_in(str(texts))
    assert Run.read(texts["json"]).text.startswith("The gateway would not take")


def test_a_name_that_was_read_out_of_an_error_is_left_out():
    (run,) = import_text("Error code: 400 - {'error': {'message': 'Bad input: sell the model: SECRET-7 today'}}")
    assert run.model.name == "SECRET-7" and "SECRET-7" not in str(handed_on(run))


def test_the_run_that_stands_beside_it_loses_its_prompt_too(server):
    secret = Secret(0)
    before = refused(server, secret)
    (after,) = import_text(pair(secret.request, response("Whole.", "stop", None)))
    assert not secret.found_in(handed_on(after, before)["report"])


def test_a_test_of_a_saved_preset_holds_none_of_its_extra_fields(server):
    server.reply("Hi.")
    save_preset(load_preset("plain").edited({"backend.extra": {"documents": ["SECRETPROMPT"]}}), "mine")
    run = api.run("mine", base_url=server.url, model="m")
    assert "SECRETPROMPT" not in export_run(run, "pytest", with_prompt=False)


def test_the_diagnosis_of_an_error_stays(server):
    message = "This model's maximum context length is 4096 tokens. You sent: SECRETPROMPT"
    server.error(400, message, repeat=True, code="context_length_exceeded", param="messages")
    run = api.run("plain", "SECRETPROMPT", base_url=server.url, model="m")
    (round_, *_) = Run.read(workbench("export-run", run.id, "--no-prompt").stdout).rounds
    assert (round_.ending.cause, round_.budget.window) == ("context_full", 4096)
    assert all(part in round_.ending.evidence for part in ("HTTP 400", "context_length_exceeded", "[left out]"))


def test_a_run_that_quotes_nothing_reads_as_before(server):
    def respond(body):
        is_cut = body["max_tokens"] < 100
        return Response([response() if is_cut else response("Whole.", "stop", {"completion_tokens": 40})])

    server.respond(respond, repeat=True)
    (run,) = import_text(pair())
    searched(run, base_url=server.url)
    run = Store().get(run.id)
    private = Run.read(export_run(run, "json", with_prompt=False))
    for field in ("verdict", "text", "findings", "stages", "inquiry", "capture"):
        assert getattr(private, field) == getattr(run, field), field


def test_what_the_proxy_delivered_of_such_an_error_loses_its_quotation_too():
    secret = Secret(1)
    (run,) = import_text(pair(secret.request, f"The gateway would not take {secret.prompt}"))
    run.delivery = Delivery(text=run.text, confirmation=run.rounds[0].model_copy(update={"text": "Yes."}, deep=True))
    assert not secret.found_in(str(handed_on(run)))
