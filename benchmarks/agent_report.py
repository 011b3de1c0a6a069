"""Judges the runs of `benchmarks.agent` against their tasks, and prints the figures with their 95% intervals."""

from workbench.evals.stats import Mean, share
from workbench.types.schemas import Json

ARMS = ("direct", "proxy", "parsed")


def _key(call: Json) -> tuple[str, Json]:
    """The tools ignore case, and the framework reads "5" as 5."""
    return call["name"], {name: str(value).lower() for name, value in (call["arguments"] or {}).items()}


def is_finished(task: Json, row: Json) -> bool:
    """Tells whether every step was taken, and the answer holds what only the tools could have told."""
    made = [_key(call) for call in row["calls"]]
    has_answer = all(part.lower() in row["answer"].lower() for part in task["answer"])
    return has_answer and all(_key(call) in made for call in task["calls"])


def wrong_calls(task: Json, row: Json) -> int:
    """Counts the calls that are no step of the task, or that repeat one."""
    made = [_key(call) for call in row["calls"]]
    return len(made) - sum(_key(call) in made for call in task["calls"])


def _share(hits: int, total: int) -> str:
    estimate = share(hits, total)
    return f"{hits} of {total}" + (f" ({estimate.low:.0%} to {estimate.high:.0%})" if estimate else "")


def _tokens(rows: list[Json], kind: str) -> str:
    mean = Mean()
    for row in rows:
        mean.add(sum(generation[kind] for generation in row["generations"]))
    estimate = mean.estimate()
    return f"{estimate.value:,.0f} ({estimate.low:,.0f} to {estimate.high:,.0f})" if estimate else "none"


def report(tasks: list[Json], rows: list[Json]) -> None:
    by_id = {task["id"]: task for task in tasks}
    by_arm = {arm: [row for row in rows if row["arm"] == arm and row["task"] in by_id] for arm in ARMS}
    finished = {}
    for arm, runs in by_arm.items():
        finished[arm] = {row["task"] for row in runs if is_finished(by_id[row["task"]], row)}
        calls = [call for row in runs for call in row["calls"]]
        wrong = sum(wrong_calls(by_id[row["task"]], row) for row in runs)
        requests = sum(len(row["generations"]) for row in runs)
        print(arm)
        print(f"  tasks finished: {_share(len(finished[arm]), len(runs))}")
        print(f"  calls that were wrong: {_share(wrong, len(calls))}")
        if arm == "proxy":
            added = sum(not call["in_text"] for call in calls)
            print(f"  calls that the model did not write: {_share(added, len(calls))}")
        print(f"  requests to the server: {requests}, for {sum(row['turns'] for row in runs)} turns of the agent")
        print(f"  prompt tokens in a task: {_tokens(runs, 'prompt_tokens')}")
        print(f"  output tokens in a task: {_tokens(runs, 'output_tokens')}")
    in_every_arm = set(by_id).intersection(*({row["task"] for row in runs} for runs in by_arm.values()))
    by_leak = (finished["parsed"] - finished["direct"]) & in_every_arm
    print(f"{len(in_every_arm)} of {len(tasks)} tasks have run in every arm")
    print(f"fail only by a leak or a cut: {len(by_leak)}")
    print(f"  finished through the proxy: {_share(len(by_leak & finished['proxy']), len(by_leak))}")
    print(f"  not finished: {sorted(by_leak - finished['proxy'])}")
