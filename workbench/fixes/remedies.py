"""One sentence on what fixes a finding, for runs and faults that no edit of a preset can mend."""

from workbench.types.record import Finding
from workbench.types.vocabulary import Code, Layer

_USUAL: dict[Code, str] = {
    "prose_outside_call": "Say in the prompt that a call is the whole reply, or prefill the opener and stop at the "
    "closer.",
    "malformed_tag": "Constrain decoding or prefill the opener, and decode calls cool and without a penalty.",
    "fullwidth_symbols": "Constrain decoding, or have the parser normalise syntax while it leaves values alone.",
    "tag_as_example": "Replace the prompt's explanation of the tags with a short contract and a few examples.",
    "reasoning_leak": "Switch thinking off, switch the server's reasoning parser on, or think in a round of its own.",
    "special_token_leak": "Serve the model with its own chat template, and make its end token a stop.",
    "role_prefix": "Take role names out of the prompt and its examples, and send the examples as chat turns.",
    "code_fence": "Prefill the reply's first characters or constrain decoding, and keep fences out of the prompt.",
    "missing_close_tag": "Drop any repetition penalty, and count the closer as written where it is a stop string.",
    "orphan_close_tag": "Prefill the opener, and put any prefill back in front of the reply before parsing it.",
    "lenient_json": "Constrain decoding to the schema, or lower the temperature and drop any repetition penalty.",
    "unknown_tool": "Check that the tools reach the model, offer at most ten, and constrain the name.",
    "schema_violation": "Constrain decoding to the schema, or retry with this finding as feedback.",
    "cut_by_length": "Raise max_tokens, or continue from the cut with the text so far as prefill.",
    "cut_by_stop": "Remove the stop string, or choose one that cannot occur inside an answer.",
    "interrupted": "Stream the reply, raise the time-outs of the client and any proxy, and continue from the cut.",
    "unfinished_structure": "Treat the reply as cut and retry it, and look for a stop string or gateway that ended it.",
    "repetition_loop": "Raise the temperature or add a mild repetition penalty; a larger cap only makes it longer.",
    "empty_output": "Check the chat template, and that no stop string matches at the very start of the reply.",
    "reason_mismatch": "Do not trust finish_reason alone: compare the token count with the cap, and check its name.",
    "reasoning_exhausted": "Raise max_tokens, which counts thinking too, or lower the reasoning effort.",
    "prompt_dropped": "Start the server with a larger window, or shorten the prompt until it fits.",
    "seam_repeat": "Continue by prefill instead of asking, or raise max_tokens so that one round is enough.",
    "seam_restart": "Continue by prefill instead of asking, or retry in one piece with a larger cap.",
}

_SPECIAL: dict[tuple[Code, Layer, str], str] = {
    ("cut_by_length", "budget", "window"): "Shorten the prompt or start the model with a larger window; a larger "
    "max_tokens cannot help.",
    ("cut_by_length", "server", ""): "Raise the server's own output limit, or continue from the cut.",
    ("interrupted", "transport", "on purpose"): "Nothing broke: run it again, and let it finish.",
    ("interrupted", "transport", "No answer came"): "Check that the server is running, and its address and port.",
    ("interrupted", "server", "on purpose"): "Look in the server's log for why it cancelled the request.",
    ("interrupted", "server", "content filter"): "Reword the request, or change the server's content filter.",
    ("interrupted", "server", "HTTP 401"): "Give the server a key that it accepts.",
    ("interrupted", "server", "HTTP 403"): "Use a key that is allowed to call this model.",
    ("interrupted", "server", "HTTP 404"): "Check the model's name, and that the address ends in /v1.",
    ("interrupted", "server", "HTTP 429"): "Wait and send it again; if the quota is spent, waiting will not help.",
    ("interrupted", "server", "HTTP 400"): "Change or leave out the part of the request that the error names.",
    ("interrupted", "server", ""): "Send it again, and read the server's log if it ends the same way.",
}
"""By code, layer, and words of the message or the start of the evidence. The first match holds."""


def remedy(finding: Finding) -> str:
    for (code, layer, words), sentence in _SPECIAL.items():
        said = words in finding.message or finding.evidence.startswith(words)
        if (code, layer) == (finding.code, finding.layer) and said:
            return sentence
    return _USUAL[finding.code]
