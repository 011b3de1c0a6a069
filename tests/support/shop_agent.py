"""A shop's agent on openai-agents, as its developer would write it. It prints its answer to each of its arguments.

All is left to the framework's defaults but tracing, which would send the conversation to OpenAI.
"""

import json
import sys

from agents import Agent, Runner, function_tool, set_tracing_disabled


@function_tool
def get_stock() -> str:
    """Lists the stock."""
    return " ".join(f"Shelf {shelf} holds {shelf + 2} oak chairs." for shelf in range(1, 18))


@function_tool
def get_prices() -> str:
    """Lists the prices."""
    return " ".join(f"Table {table} costs {table + 20} euros." for table in range(1, 18))


@function_tool
def get_hours() -> str:
    """Gives the opening hours."""
    return "The shop is open from nine to five."


@function_tool
def get_address() -> str:
    """Gives the address."""
    return "The shop is at 4 Mill Lane."


def main():
    set_tracing_disabled(True)
    tools = [get_stock, get_prices, get_hours, get_address]
    agent = Agent(name="Shop", instructions="You are a shop's assistant.", model="m", tools=tools)
    history = []
    for turn in sys.argv[1:]:
        result = Runner.run_sync(agent, [*history, {"role": "user", "content": turn}])
        history = result.to_input_list()
        print(json.dumps(result.final_output), flush=True)


if __name__ == "__main__":
    main()
