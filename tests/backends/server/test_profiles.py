"""What is sent to each kind of server, and what the workbench learns from it."""

import pytest

from tests.support.servers import Response, chunk
from workbench.backends.choose import capabilities_of, capabilities_of_run, list_models
from workbench.backends.server.backend import ServerBackend
from workbench.backends.server.lookups import pick
from workbench.fixes.setup import setup_advice
from workbench.fixes.setup.settings import SETTINGS
from workbench.messages import LANGUAGES, shown
from workbench.types.errors import InputError, WorkbenchError
from workbench.types.preset import BackendSettings
from workbench.types.profiles import PROFILES
from workbench.types.record import Capture, Run
from workbench.types.rounds import Round

EVERYTHING = {"temperature": 0.5, "top_p": 0.9, "top_k": 7, "min_p": 0.1, "repetition_penalty": 1.1, "seed": 3}
COMMON = {"model", "messages", "stream", "stream_options", "temperature", "top_p"}
SAMPLERS = {"top_k", "min_p", "seed", "max_tokens"}


def listing(owner, **fields):
    return {"data": [{"id": "other", "owned_by": owner}, {"id": "m", "owned_by": owner, **fields}]}


def warned(run):
    return [warning.code.removeprefix("backends.warning.") for warning in run.warnings]


@pytest.mark.parametrize(
    ("profile", "fields", "named"),
    [
        ("generic", SAMPLERS | {"repetition_penalty"}, {"top_k", "min_p", "repetition_penalty"}),
        ("openai", {"max_completion_tokens", "seed"}, {"top_k", "min_p", "repetition_penalty"}),
        ("azure", {"max_completion_tokens", "seed"}, {"top_k", "min_p", "repetition_penalty"}),
        ("gemini", {"max_tokens"}, {"top_k", "min_p", "repetition_penalty", "seed"}),
        ("dashscope", {"max_tokens", "top_k", "repetition_penalty", "seed"}, {"min_p"}),
        ("llama-server", SAMPLERS | {"repeat_penalty", "verbose"}, set()),
        ("vllm", SAMPLERS | {"repetition_penalty"}, set()),
        ("sglang", SAMPLERS | {"repetition_penalty"}, {"seed"}),
        ("ollama", {"max_tokens", "seed"}, {"top_k", "min_p", "repetition_penalty"}),
        ("lm-studio", SAMPLERS | {"repeat_penalty"}, {"min_p"}),
        ("deepseek", {"max_tokens"}, {"top_k", "min_p", "repetition_penalty", "seed"}),
        ("openrouter", SAMPLERS | {"repetition_penalty"}, {"top_k", "min_p", "repetition_penalty", "seed"}),
    ],
)
def test_parameters_go_by_the_servers_names_or_are_warned_of(server, run, profile, fields, named):
    server.reply("Yeast.")
    result = run(profile=profile, settings={"decode.chat": EVERYTHING | {"max_tokens": 64}})
    assert server.requests[0].keys() == COMMON | fields
    assert {warning.params["name"] for warning in result.warnings} == named
    assert (result.rounds[0].request, result.rounds[0].budget.cap) == (server.requests[0], 64)


def test_unset_parameters_are_not_sent_and_zero_is(server, run):
    server.reply("Yeast.")
    run(settings={"decode.chat": {"temperature": 0, "seed": 0}, "backend.stream": False})
    assert server.requests[0].keys() == {"model", "messages", "stream", "temperature", "seed"}


def test_extra_fields_pass_through_and_win(server, run):
    server.reply("Yeast", usage=(30, 5))
    extra = {"max_tokens": 5, "stream": False, "provider": {"order": ["a"]}}
    result = run(max_tokens=64, settings={"backend.extra": extra})
    assert server.requests[0].items() >= extra.items()
    assert "stream_options" not in server.requests[0]
    assert result.rounds[0].ending.cause == "max_tokens"


@pytest.mark.parametrize(
    ("url", "profile"),
    [
        ("https://api.openai.com/v1", "openai"),
        ("https://mine.openai.azure.com/openai/v1", "azure"),
        ("https://mine.services.ai.azure.com/openai/v1", "azure"),
        ("https://mine.cognitiveservices.azure.com/openai/deployments/d?api-version=2024-10-21", "azure"),
        ("https://api.anthropic.com/v1", "anthropic"),
        ("https://generativelanguage.googleapis.com/v1beta/openai/", "gemini"),
        ("https://dashscope-intl.aliyuncs.com/compatible-mode/v1", "dashscope"),
        ("https://api.openai.com.example/v1", "generic"),
        ("https://api.deepseek.com/beta", "deepseek"),
        ("https://openrouter.ai/api/v1", "openrouter"),
        ("https://notopenrouter.ai/v1", "generic"),
    ],
)
def test_a_vendor_is_known_by_its_host(url, profile):
    assert ServerBackend(BackendSettings(base_url=url)).model.backend == profile


LM_STUDIO = {"key": "m", "max_context_length": 99_999, "loaded_instances": [{"config": {"context_length": 700}}]}


@pytest.mark.parametrize(
    ("routes", "profile", "window"),
    [
        ({}, "generic", None),
        ({"*": {"data": "nonsense", "models": 3}}, "generic", None),
        ({"*": Response([b"<html>"])}, "generic", None),
        ({"/props": {"default_generation_settings": {"n_ctx": 700}}}, "llama-server", 700),
        ({"/v1/models": listing("vllm", max_model_len=700)}, "vllm", 700),
        ({"/v1/models": listing("sglang", max_model_len=700)}, "sglang", 700),
        ({"/api/ps": {"models": [{"name": "m:latest", "context_length": 700}]}}, "ollama", 700),
        ({"/api/ps": {"models": []}}, "ollama", None),
        ({"/api/v1/models": {"models": [LM_STUDIO]}}, "lm-studio", 700),
    ],
)
def test_a_server_is_recognised_and_its_window_sets_the_automatic_cap(server, run, routes, profile, window):
    for path, answer in routes.items():
        server.route(path, answer)
    server.reply("Yeast.")
    result = run(profile="auto")
    assert (result.model.backend, result.model.window, result.outcome) == (profile, window, "text")
    assert server.requests[0].get("max_tokens") == (window and window - result.rounds[0].budget.prompt - 256)


def test_openrouters_window_is_the_providers(server, run):
    server.route("/v1/models", listing("", context_length=99_999, top_provider={"context_length": 700})).reply("Yes.")
    assert run(profile="openrouter").model.window == 700


def test_a_prompt_that_fills_the_servers_window_is_not_sent(server, run):
    server.route("/v1/models", listing("vllm", max_model_len=700))
    with pytest.raises(InputError, match="700"):
        run(input="bread " * 800, profile="auto")
    assert server.requests == []


@pytest.mark.parametrize(("profile", "prefix", "field"), [("vllm", "", "prompt"), ("sglang", "/v1", "text")])
def test_the_servers_tokenizer_gives_exact_counts_and_the_prompt(server, run, profile, prefix, field):
    server.route(f"{prefix}/tokenize", lambda body: {"tokens": [0] * (41 if "messages" in body else 6)})
    server.route(f"{prefix}/detokenize", {field: "<|user|>Why?"}).reply("Yeast.")
    round_ = run(profile=profile).rounds[0]
    assert (round_.budget.parts, round_.budget.exact) == ({"contract": 6, "input": 6, "template": 29}, True)
    assert round_.prompt == "<|user|>Why?"


def test_without_a_tokenizer_counts_are_called_estimates(server, run):
    server.reply("Yeast makes gas.")
    round_ = run(profile="vllm").rounds[0]
    assert (round_.budget.exact, round_.usage.exact, round_.prompt) == (False, False, None)
    assert round_.usage.completion_tokens == 4


def test_a_template_that_drops_the_tools_is_warned_of(server, run):
    server.route("/apply-template", {"prompt": "<|user|>Where?"}).route("/tokenize", {"tokens": [0]}).reply("Here.")
    result = run("tool-contract", profile="llama-server", settings={"prompt.tools_in": "field"})
    assert warned(result) == ["template_drops_tools"]


def test_models_are_listed(server):
    server.route("/v1/models", listing("me"))
    assert list_models(BackendSettings(base_url=server.url), None) == ["m", "other"]


def test_a_refused_list_says_why_without_the_key(server):
    server.route("/v1/models", Response([{"error": {"message": "Bad key sk-0123456789abc"}}], 401))
    with pytest.raises(WorkbenchError, match=r"HTTP 401, Bad key \[key\]"):
        list_models(BackendSettings(base_url=server.url), "sk-0123456789abc")


@pytest.mark.parametrize(
    ("profile", "path", "message", "flags"),
    [
        ("llama-server", "/v1", {}, {}),
        ("vllm", "/v1", {}, {"continue_final_message": True, "add_generation_prompt": False}),
        ("sglang", "/v1", {}, {"continue_final_message": True}),
        ("ollama", "/v1", {}, {}),
        ("openrouter", "/v1", {}, {}),
        ("dashscope", "/v1", {"partial": True}, {}),
        ("deepseek", "/beta", {"prefix": True}, {}),
    ],
)
@pytest.mark.parametrize("echo", ["", "Yeast makes"])
def test_a_cut_is_continued_by_prefill(server, run, profile, path, message, flags, echo):
    server.reply("Yeast makes", finish="length").reply(*echo, " gas.")
    result = run(base_url=server.root + path, profile=profile, model="claude-sonnet-4.5", max_rounds=1)
    assert server.requests[1]["messages"][-1] == {"role": "assistant", "content": "Yeast makes", **message}
    assert server.requests[1].items() >= flags.items()
    assert (result.text, [found.code for found in result.findings]) == ("Yeast makes gas.", ["cut_by_length"])


@pytest.mark.parametrize("profile", ["auto", "openai", "lm-studio", "deepseek", "gemini", "anthropic"])
def test_a_cut_is_continued_by_asking_and_a_repeat_is_trimmed(server, run, profile):
    server.reply("Yeast eats sugar and makes", finish="length").reply(*"sugar and makes gas.")
    result = run(profile=profile, max_rounds=1)
    assert [message["role"] for message in server.requests[1]["messages"][-2:]] == ["assistant", "user"]
    assert (result.text, result.rounds[1].text) == ("Yeast eats sugar and makes gas.", "sugar and makes gas.")
    assert [found.code for found in result.findings] == ["cut_by_length", "seam_repeat"]


def test_a_llama_server_with_prefill_off_is_asked(server, run):
    server.route("/apply-template", lambda body: {"prompt": f"{body['messages'][-1]['content']}<|end|><|assistant|>"})
    server.reply("Yeast makes", finish="length").reply("Yeast makes gas.")
    assert run(profile="llama-server", max_rounds=1).rounds[1].seam.by == "ask"


@pytest.mark.parametrize(
    ("template", "by"),
    [
        ("{{ range .Messages }}{{ .Content }}<|im_end|>{{ end }}<|im_start|>assistant", "ask"),
        ("{{ range .Messages }}{{ .Content }}{{ if not $last }}<|im_end|>{{ end }}{{ end }}", "prefill"),
        ("{{ .Prompt }}", "prefill"),
    ],
)
def test_an_ollama_template_that_closes_the_last_message_is_asked(server, run, template, by):
    server.route("/api/show", {"template": template}).reply("Yeast makes", finish="length").reply(" gas.")
    assert run(profile="ollama", max_rounds=1).rounds[1].seam.by == by


def test_when_rounds_run_out_the_outcome_stays_truncated(server, run):
    server.reply("One,", finish="length").reply("One, two,", finish=None).reply("One, two, three,", finish="length")
    result = run(max_rounds=2)
    assert (result.text, result.outcome, len(server.requests)) == ("One, two, three,", "truncated", 3)


def test_a_prefill_starts_the_text_only_where_it_is_sent(server, run):
    server.reply(" gas.", repeat=True)
    settings = {"remedies.prefill": "Yeast makes"}
    assert run(profile="vllm", settings=settings).text == "Yeast makes gas."
    refused = run(profile="openai", settings=settings)
    assert refused.text == " gas."
    assert "no_prefill" in warned(refused)


@pytest.mark.parametrize(("choice", "sent"), [("auto", None), ("required", "required")])
def test_tools_go_in_the_field_with_the_choice(server, run, choice, sent):
    server.reply("No.")
    run("tool-contract", settings={"prompt.tools_in": "field", "prompt.tool_choice": choice})
    (request,) = server.requests
    assert (request["tools"][0]["function"]["name"], request.get("tool_choice")) == ("track_parcel", sent)
    assert "The tracking code" not in str(request["messages"])


def test_an_output_schema_goes_as_the_response_format(server, run):
    server.reply('{"title": "a", "summary": "b", "body": "c"}')
    result = run("json-article", profile="openai", settings={"remedies.constrain": True})
    described = server.requests[0]["response_format"]["json_schema"]
    assert (described["schema"], described["strict"]) == (result.preset.prompt.wanted_schema(), True)
    assert (result.outcome, warned(result)) == ("data", [])


@pytest.mark.parametrize(
    ("reply", "outcome"), [('[{"name": "track_parcel", "arguments": {"code": "A"}}]', "calls"), ("[]", "text")]
)
def test_constrained_calls_come_as_a_list_that_may_be_empty(server, run, reply, outcome):
    server.reply(reply)
    assert run("tool-contract", profile="vllm", settings={"remedies.constrain": True}).outcome == outcome
    schema = server.requests[0]["response_format"]["json_schema"]["schema"]
    assert (schema["type"], schema["minItems"]) == ("array", 0)


@pytest.mark.parametrize(
    ("preset", "profile", "settings", "absent", "said"),
    [
        ("tool-contract", "vllm", {"remedies.bias": "first_token"}, "logit_bias", "bias"),
        ("tool-contract", "openai", {"remedies.constrain": True}, "response_format", "constraint_needs_object"),
        (
            "tool-contract",
            "vllm",
            {"remedies.constrain": True, "prompt.tools_in": "field"},
            "response_format",
            "constraint_with_tools",
        ),
        (
            "json-article",
            "vllm",
            {"remedies.constrain": True, "remedies.prefill": "{"},
            "response_format",
            "constraint_after_prefill",
        ),
        ("json-article", "deepseek", {"remedies.constrain": True}, "json_schema", "json_without_schema"),
        (
            "tool-contract",
            "llama-server",
            {"probabilities": True, "prompt.tools_in": "field"},
            "logprobs",
            "logprobs_while_streaming",
        ),
        ("plain", "ollama", {"prompt.template_args": {"enable_thinking": False}}, "enable_thinking", "template_args"),
        ("plain", "llama-server", {"prompt.template": "{{ messages }}"}, "chat_template", "own_template"),
        ("json-article", "anthropic", {"remedies.constrain": True}, "response_format", "no_constraint"),
        ("plain", "vllm", {"decode.chat.stop": ["1", "2", "3", "4", "fifth"]}, "fifth", "too_many_stops"),
    ],
)
def test_a_remedy_that_the_server_cannot_give_is_warned_of(server, run, preset, profile, settings, absent, said):
    server.reply("No.")
    result = run(preset, profile=profile, settings=settings)
    assert absent not in str(server.requests[0])
    assert said in warned(result)


def test_probabilities_are_recorded(server, run):
    token = {"token": "Yes", "logprob": -0.5, "top_logprobs": [{"token": "No", "logprob": -1.5}]}
    server.send(chunk("Yes", "stop", logprobs={"content": [token]}))
    (recorded,) = run(settings={"probabilities": True}).rounds[0].tokens
    assert (recorded.text, recorded.logprob, recorded.alternatives) == ("Yes", -0.5, [("No", -1.5)])
    assert server.requests[0]["logprobs"] is True


@pytest.mark.parametrize(
    ("profile", "path", "field", "template", "found"),
    [
        ("llama-server", "/props", "chat_template", "{% if tools %}", True),
        ("vllm", "/tokenizer_info", "chat_template", "{% if tools %}", True),
        ("ollama", "/api/show", "template", "{% if tools %}", True),
        ("ollama", "/api/show", "template", "{{ .Prompt }}", False),
    ],
)
def test_a_servers_template_is_read_if_it_is_jinja(server, run, profile, path, field, template, found):
    server.route(path, {field: template}).reply("Yeast.")
    assert run(profile=profile).model.template == (template if found else None)


def test_a_window_that_shows_only_once_the_model_is_loaded_judges_that_very_round(server, run):
    loaded = {"models": [{"name": "m:latest", "context_length": 64}]}
    server.route("/api/ps", lambda _: loaded if server.requests else {"models": []})
    server.reply("Yeast makes", finish="length", usage=(30, 34))
    result = run(profile="auto")
    assert (result.model.window, result.rounds[0].ending.cause) == (64, "context_full")


@pytest.mark.parametrize("profile", PROFILES.values(), ids=PROFILES)
def test_each_lookup_of_a_profile_can_be_read_and_finds_nothing_in_an_empty_answer(profile):
    lookups = [lookup for places in profile.facts.values() for lookup in places]
    if profile.sign:
        lookups.append(profile.sign)
    assert [lookup for lookup in lookups if pick(lookup, {}, "any-model")] == []


def test_every_profile_can_be_named_and_has_its_advice_in_each_language():
    servers = [BackendSettings(base_url="http://127.0.0.1:1/v1", profile=name) for name in PROFILES]
    for capabilities in map(capabilities_of, [*servers, BackendSettings()]):
        assert all("192" in shown(setup_advice("window", capabilities.advice).how, language) for language in LANGUAGES)
        assert capabilities.advice in (*SETTINGS, "generic")


@pytest.mark.parametrize(
    ("url", "body", "advice"),
    [
        ("localhost:11434/v1/chat/completions", "", "ollama"),
        ("", '{"system_fingerprint": "fp_ollama"}', "ollama"),
        ("", '{"timings": {"predicted_per_second": 9}}', "llama-server"),
        ("http://gpu:8000/v1/chat/completions", '{"prompt_logprobs": null}', "vllm"),
        ("", '{"choices": [{"matched_stop": 2}]}', "sglang"),
        ("https://api.openai.com/v1/chat/completions", "", "hosted"),
        ("", r'{"content": "The field \"matched_stop\" is for SGLang."}', "generic"),
    ],
)
def test_a_captures_server_is_recognised(url, body, advice):
    captured = Run(source="import", capture=Capture(url=url), rounds=[Round(raw=body)])
    assert capabilities_of_run(captured).advice == advice
