"""Finds what lies behind a run whose choice is in question: the preset without the case, and the case itself."""

from workbench.evals.journal import open_journal
from workbench.evals.suites.case import Case, Expected, ExpectedCall
from workbench.evals.suites.reader import language_in
from workbench.evals.suites.suite import Suite
from workbench.types.preset import Preset
from workbench.types.schemas import parameters_by_name
from workbench.why.values import NO_CALL, choice_name

_OWN_ID = "this run"


def preset_behind(run_id: str, asked: Preset) -> Preset:
    """Returns the preset that edits are for. `asked` is the run's, with its case or conversation laid over it."""
    with open_journal() as journal:
        evaluation = journal.of_run(run_id)
    if evaluation:
        preset = evaluation.preset
        return preset.model_copy(update={"backend": asked.backend, "input": preset.input or asked.input})
    written = [message.model_dump() for message in asked.prompt.messages if not message.verbatim]
    return asked.edited({"prompt.messages": written})


def right_choices(case: Case) -> list[str]:
    """Returns the choices with which a right reply may begin. They are empty where the case does not say."""
    if not case.expected or case.expected.kind == "data":
        return []
    if not case.expected.wants_call:
        return [NO_CALL]
    return [choice_name(call.name) for call in case.expected.calls]


def case_in_suite(asked: Preset, expected: str, preset: Preset, suite: Suite) -> Case | None:
    """Returns the suite's case that asks just what `asked` does, and expects this choice."""
    wanted = _question(asked)
    agreeing = (case for case in suite if expected in right_choices(case))
    return next((case for case in agreeing if _question(case.applied_to(preset)) == wanted), None)


def case_of(asked: Preset, expected: str, preset: Preset) -> Case:
    """Returns a case that asks what `asked` does. Only the name of the expected tool is known, not its values."""
    prompt = asked.prompt
    own = preset.prompt
    case = Case(id=_OWN_ID, input=asked.input, variables=asked.variables, language=language_in(asked.input))
    if prompt.messages != own.messages:
        case.messages = prompt.messages
    if prompt.contract.startswith(own.contract):
        case.system = prompt.contract.removeprefix(own.contract).strip()
    if prompt.offered_tools() != own.offered_tools():
        case.tools = prompt.offered_tools()
    case.expected = Expected(kind="no_call")
    for name, schema in parameters_by_name(prompt.offered_tools()).items():
        if choice_name(name) == expected:
            arguments = None if schema.get("properties") else dict[str, object]()
            case.expected = Expected(kind="calls", calls=[ExpectedCall(name=name, arguments=arguments)])
    return case


def _question(preset: Preset) -> tuple[object, ...]:
    filled = preset.filled()
    return filled.input, filled.prompt.contract, filled.prompt.messages, filled.prompt.offered_tools()
