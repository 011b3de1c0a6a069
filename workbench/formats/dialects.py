from workbench.formats.builtin import REASONING

FRAMING = {"think": tuple(pair.opener for pair in REASONING), "think_end": tuple(pair.closer for pair in REASONING)}
