"""This module puts the page's five tabs on a desk. It alone knows them all, and hands each what it needs of another."""

from workbench.messages import Language
from workbench.runs.jobs import Jobs
from workbench.ui.bench.tab import Bench
from workbench.ui.frame.desk import Desk
from workbench.ui.frame.shell import Shell
from workbench.ui.history.tab import History
from workbench.ui.launch import Launch
from workbench.ui.reproduce.tab import Reproduce
from workbench.ui.suites.tab import Suites
from workbench.ui.tour import Tour


class DeskWithTabs(Desk):
    def __init__(self, launch: Launch, jobs: Jobs, language: Language = "en") -> None:
        super().__init__(launch.in_language(language), jobs, language)
        self.tab = "tour" if launch.demo else "bench"
        self.bench = Bench(self)
        self.suites = Suites(self, self.bench)
        reproduce = Reproduce(self, self.bench)
        self.tabs = {
            "bench": self.bench,
            "reproduce": reproduce,
            "history": History(self, self.bench, reproduce.take),
            "suites": self.suites,
            "tour": Tour(self, self.bench),
        }
        # A panel adds itself to `self.panels`, so the shell need not be kept here.
        Shell(self, self.bench.backend_status)

    def speak(self, language: Language) -> None:
        """The first screen changes with the language, until the user has begun to work on it."""
        super().speak(language)
        if self.bench.is_untouched():
            self.launch = self.launch.in_language(language)
            self.bench.drafts.pick(self.launch.preset.name)
            self.bench.show_first_screen()
