"""This package says which of a server's own settings mends a fault of its set-up.

`advice` words it, from the tables in `settings` and `families`. `templates` writes a template with tools.
`in_runs` finds such a fault in a run, and `in_servers` before any run.
"""

from workbench.fixes.setup.advice import Seen, SetupAdvice, setup_advice
from workbench.fixes.setup.settings import Fault

__all__ = ["Fault", "Seen", "SetupAdvice", "setup_advice"]
