"""This script makes the sample logs: real libraries log the same calls to a scripted server on loopback.

Run `python make.py NAME` for each of the functions in `MAKERS`, with the libraries that README.md lists.
"""

import base64
import contextlib
import csv
import gzip
import json
import os
import sys
import threading
import time
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

HERE = Path(__file__).parent
CITY = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
TOOLS = [{"type": "function", "function": {"name": "get_weather", "description": "Weather.", "parameters": CITY}}]
CALL = {"id": "call_1", "type": "function", "function": {"name": "get_weather", "arguments": '{"city": "Oslo"}'}}
QUESTION = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Weather in Oslo?"}]
RESULT = [
    {"role": "assistant", "content": None, "tool_calls": [CALL]},
    {"role": "tool", "tool_call_id": "call_1", "content": "4 degrees"},
]
REQUESTS = [
    {"messages": QUESTION, "tools": TOOLS, "max_tokens": 200},
    {"messages": QUESTION + RESULT, "tools": TOOLS, "max_tokens": 200},
    {"messages": [{"role": "user", "content": "Tell a story."}], "max_tokens": 8},
    {"messages": [{"role": "user", "content": "Weather in Rome?"}], "tools": TOOLS},
    {"messages": [{"role": "user", "content": "Too long."}], "max_tokens": 200},
]
LEAK = '<tool_call>\n{"name": "get_weather", "arguments": {"city": "Rome"}}\n</tool_call>'
REPLIES = {
    "Weather in Oslo?": ({"content": None, "tool_calls": [CALL]}, "tool_calls", 12),
    "4 degrees": ({"content": "It is 4 degrees in Oslo."}, "stop", 9),
    "Tell a story.": ({"content": "Once upon a time there was a"}, "length", 8),
    "Weather in Rome?": ({"content": LEAK}, "stop", 20),
}
TOO_LONG = {"message": "This model's maximum context length is 4096 tokens.", "code": "context_length_exceeded"}
uploads = []


class Server(BaseHTTPRequestHandler):
    """It is both the model's server and the collector of uploads."""

    def do_GET(self):
        self.answer(200, {"batch_ingest_config": {"use_multipart_endpoint": False, "size_limit": 100}})

    def do_POST(self):
        body = self.rfile.read(int(self.headers["content-length"]))
        if not self.path.endswith("/chat/completions"):
            uploads.append(gzip.decompress(body) if self.headers["content-encoding"] == "gzip" else body)
            return self.answer(200, {})
        asked = json.loads(body)["messages"][-1]["content"]
        if asked not in REPLIES:
            return self.answer(400, {"error": TOO_LONG})
        message, reason, count = REPLIES[asked]
        choice = {"index": 0, "message": {"role": "assistant", **message}, "finish_reason": reason}
        usage = {"prompt_tokens": 60 + count, "completion_tokens": count, "total_tokens": 60 + 2 * count}
        head = {"id": f"chatcmpl-{count}", "object": "chat.completion", "created": 1, "model": "scripted"}
        return self.answer(200, {**head, "choices": [choice], "usage": usage})

    do_PATCH = do_POST

    def answer(self, status, value):
        body = json.dumps(value).encode()
        self.send_response(status)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


server = ThreadingHTTPServer(("127.0.0.1", 0), Server)
URL = f"http://127.0.0.1:{server.server_port}"
CLIENT = {"base_url": URL + "/v1", "api_key": "none", "max_retries": 0}


def play(send, trace=contextlib.nullcontext):
    """Sends the requests. The first two are steps of one trace."""
    with trace():
        send(REQUESTS[0])
        send(REQUESTS[1])
    for request in REQUESTS[2:]:
        with contextlib.suppress(Exception):
            send(request)


def sender(client):
    return lambda request: client.chat.completions.create(model="scripted", **request)


def write(name, records):
    text = "".join(json.dumps(record, default=str) + "\n" for record in records)
    for folder in (sys.prefix, sys.base_prefix, str(HERE)):  # Tracebacks name them.
        text = text.replace(folder + "/", "")
    (HERE / name).write_text(text)


def otlp_json(message):
    """Returns OTLP's JSON, which is protobuf's with ids in hexadecimal."""
    from google.protobuf.json_format import MessageToJson

    def with_hex_ids(fields):
        ids = fields.keys() & {"traceId", "spanId", "parentSpanId"}
        return fields | {key: base64.b64decode(fields[key]).hex() for key in ids}

    return json.loads(MessageToJson(message, use_integers_for_enums=True), object_hook=with_hex_ids)


def traced(name, instrumentor):
    import openai
    from opentelemetry.exporter.otlp.proto.common._log_encoder import encode_logs
    from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
    from opentelemetry.sdk._logs import LoggerProvider
    from opentelemetry.sdk._logs.export import InMemoryLogRecordExporter, SimpleLogRecordProcessor
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import SimpleSpanProcessor
    from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

    spans = InMemorySpanExporter()
    events = InMemoryLogRecordExporter()
    tracers = TracerProvider()
    loggers = LoggerProvider()
    tracers.add_span_processor(SimpleSpanProcessor(spans))
    loggers.add_log_record_processor(SimpleLogRecordProcessor(events))
    instrumentor.instrument(tracer_provider=tracers, logger_provider=loggers)
    play(sender(openai.OpenAI(**CLIENT)), lambda: tracers.get_tracer("app").start_as_current_span("agent"))
    records = [encode_spans(spans.get_finished_spans())]
    if events.get_finished_logs():
        records.append(encode_logs(events.get_finished_logs()))
    write(name, map(otlp_json, records))


def genai(name, content, conventions=""):
    os.environ["OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"] = content
    os.environ["OTEL_SEMCONV_STABILITY_OPT_IN"] = conventions
    from opentelemetry.instrumentation.openai_v2 import OpenAIInstrumentor

    traced(name, OpenAIInstrumentor())


def openinference():
    from openinference.instrumentation.openai import OpenAIInstrumentor

    traced("openinference.json", OpenAIInstrumentor())


def langfuse():
    from langfuse import Langfuse
    from langfuse.openai import OpenAI
    from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

    client = Langfuse(public_key="pk", secret_key="none", base_url=URL)
    play(sender(OpenAI(**CLIENT)), lambda: client.start_as_current_observation(name="agent"))
    client.flush()
    write("langfuse-upload.jsonl", [otlp_json(ExportTraceServiceRequest.FromString(body)) for body in uploads])


def langfuse_export():
    """Writes the SDK's upload again as the observations that Langfuse's API and its CSV export give."""
    rows = []
    for line in (HERE / "langfuse-upload.jsonl").read_text().splitlines():
        for scope in json.loads(line)["resourceSpans"][0]["scopeSpans"]:
            rows += map(observation_of, scope["spans"])
    write("langfuse.json", [{"data": rows, "meta": {"page": 1, "totalItems": len(rows)}}])
    with (HERE / "langfuse.csv").open("w", newline="") as file:
        table = csv.DictWriter(file, rows[0], quoting=csv.QUOTE_ALL, lineterminator="\n")
        table.writeheader()
        for row in rows:
            table.writerow(
                {name: json.dumps(cell) if isinstance(cell, dict | list) else cell for name, cell in row.items()}
            )


def observation_of(span):
    prefix = "langfuse.observation."
    fields = {pair["key"].removeprefix(prefix): pair["value"].get("stringValue") for pair in span["attributes"]}
    usage = json.loads(fields.get("usage_details", "{}"))
    names = {"input": "prompt_tokens", "output": "completion_tokens", "total": "total_tokens"}
    return {
        "id": span["spanId"],
        "traceId": span["traceId"],
        "parentObservationId": span.get("parentSpanId"),
        "type": fields["type"].upper(),
        "name": span["name"],
        "startTime": datetime.fromtimestamp(int(span["startTimeUnixNano"]) / 1e9, UTC).isoformat(),
        "endTime": datetime.fromtimestamp(int(span["endTimeUnixNano"]) / 1e9, UTC).isoformat(),
        "level": fields.get("level", "DEFAULT"),
        "statusMessage": fields.get("status_message"),
        "model": fields.get("model.name"),
        "modelParameters": json.loads(fields.get("model.parameters", "null")),
        "input": json.loads(fields.get("input", "null")),
        "output": json.loads(fields.get("output", "null")),
        "usageDetails": {short: usage[name] for short, name in names.items() if name in usage},
    }


def langsmith():
    os.environ.update(LANGSMITH_ENDPOINT=URL, LANGSMITH_API_KEY="none", LANGSMITH_TRACING="true")
    import openai
    from langchain_openai import ChatOpenAI
    from langsmith import Client, trace, tracing_context
    from langsmith.wrappers import wrap_openai

    def through_langchain(request):
        model = ChatOpenAI(model="scripted", max_tokens=request.get("max_tokens"), **CLIENT)
        (model.bind_tools(TOOLS) if "tools" in request else model).invoke(request["messages"])

    client = Client(api_url=URL, auto_batch_tracing=False, omit_traced_runtime_info=True)
    for name, send in (("langsmith", sender(wrap_openai(openai.OpenAI(**CLIENT)))), ("langchain", through_langchain)):
        uploads.clear()
        with tracing_context(client=client):
            play(send, lambda: trace("agent", client=client))
        runs = {}
        for upload in map(json.loads, uploads):
            run = runs.setdefault(upload["id"], {})
            run.update({key: value for key, value in upload.items() if value is not None})
            run.get("extra", {}).pop("runtime", None)
        write(f"{name}.jsonl", runs.values())


def litellm():
    os.environ["LITELLM_LOCAL_MODEL_COST_MAP"] = "True"
    import litellm

    payloads = []

    def keep(details, *_):
        payloads.append(details["standard_logging_object"])

    litellm.telemetry = False
    litellm.success_callback = [keep]
    litellm.failure_callback = [keep]
    play(lambda request: litellm.completion(model="openai/scripted", **CLIENT, **request))
    time.sleep(2)  # The callbacks run in other threads.
    write("litellm.jsonl", sorted(payloads, key=lambda payload: payload["startTime"]))


MAKERS = {
    "genai-events": lambda: genai("genai-events.jsonl", "true"),
    "genai-messages": lambda: genai("genai-messages.json", "span_only", "gen_ai_latest_experimental"),
    "genai-no-content": lambda: genai("genai-no-content.jsonl", "false"),
    "openinference": openinference,
    "langfuse": langfuse,
    "langfuse-export": langfuse_export,
    "langsmith": langsmith,
    "litellm": litellm,
}

if __name__ == "__main__":
    threading.Thread(target=server.serve_forever, daemon=True).start()
    MAKERS[sys.argv[1]]()
