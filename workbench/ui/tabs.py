"""A new desk, with the page's five tabs."""

from workbench.messages import Language
from workbench.runs.jobs import Jobs
from workbench.ui.bench.tab import Bench
from workbench.ui.frame.desk import Desk
from workbench.ui.frame.shell import Shell
from workbench.ui.history import History
from workbench.ui.launch import Launch
from workbench.ui.reproduce.tab import Reproduce
from workbench.ui.suites.tab import Suites
from workbench.ui.tour import Tour


def open_desk(launch: Launch, jobs: Jobs, language: Language = "en") -> Desk:
    desk = Desk(launch, jobs, language)
    Shell(desk)
    desk.bench = Bench(desk)
    desk.suites = Suites(desk)
    desk.tabs = {
        "bench": desk.bench,
        "reproduce": Reproduce(desk),
        "history": History(desk),
        "suites": desk.suites,
        "tour": Tour(desk),
    }
    return desk
