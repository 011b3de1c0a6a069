"""The real servers that the manual's walk-throughs start, each with the tiny model and on a free port."""

import re
import shlex
from contextlib import ExitStack

from tests.support.ollama import running_ollama
from tests.support.servers import llama_server_with

_OLLAMA = re.compile(r"OLLAMA_CONTEXT_LENGTH=(\d+) ollama serve")
_PULL = re.compile(r"ollama pull (\S+)")
_LLAMA_SERVER = re.compile(r"llama-server --model \S+(.*)")


class ManualServers(ExitStack):
    """One server runs at a time, as in the reader's second terminal. The tiny model stands for any that is named."""

    def __init__(self, get_gguf, folder):
        super().__init__()
        self._get_gguf = get_gguf
        self._folder = folder
        self._ollama = None
        self._addresses = {}

    def takes(self, command):
        """Carries out a command that starts a server or gives it a model, and says whether this was one."""
        if started := _OLLAMA.fullmatch(command):
            self.close()
            ollama = running_ollama(self._get_gguf(), self._folder / "ollama", window=int(started[1]))
            self._ollama = self.enter_context(ollama)
            self._addresses["http://localhost:11434"] = self._ollama.url
        elif pulled := _PULL.fullmatch(command):
            self._ollama.create(pulled[1], self._get_gguf())
        elif started := _LLAMA_SERVER.fullmatch(command):
            self.close()
            server = llama_server_with(self._get_gguf(), self._folder, flags=shlex.split(started[1]))
            self._addresses["http://localhost:8080/v1"] = self.enter_context(server)
        else:
            return False
        return True

    def redirected(self, command):
        """Returns the command with each server's usual address replaced by the one that it has here."""
        for usual, actual in self._addresses.items():
            command = command.replace(usual, actual)
        assert "//localhost:" not in command, f"no server was started for: {command}"
        return command
