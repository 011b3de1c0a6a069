from workbench.backends.choose import open_backend
from workbench.backends.local.child_protocol import RoundCost


def work(round_):
    return RoundCost.model_validate_json(round_.raw)


def ids(run):
    return [token for round_ in run.rounds for token in round_.token_ids]


def causes(run):
    return [round_.ending.cause for round_ in run.rounds]


def forget(preset):
    """The next run starts a new process, with an empty cache."""
    open_backend(preset.backend).close()
