"""This module sorts the fragments of streamed tool calls into calls, whatever a server does with `index` and `id`."""

from dataclasses import dataclass


@dataclass
class OpenCall:
    number: int
    id: str = ""
    name: str = ""
    last_char: str = ""
    """The last character of the arguments so far, white space aside."""


class Calls:
    """The tool calls of one choice, as far as they have arrived."""

    def __init__(self) -> None:
        self.all: list[OpenCall] = []
        self._by_index: dict[int, OpenCall] = {}
        self._by_id: dict[str, OpenCall] = {}

    def add(self, index: int | None, id: str, name: str, arguments: str, *, whole: bool) -> tuple[int, str, str]:
        """Returns the number of the fragment's call, and what the fragment adds to that call's id and name.

        A call's number is its place in order of arrival, whatever `index` the server gave it. `whole` says that the
        reply was not streamed, so each fragment is a call of its own.
        """
        call = None if whole else self._owner(index, id, name, arguments)
        if call is None:
            call = OpenCall(len(self.all))
            self.all.append(call)
        if index is not None:
            self._by_index[index] = call
        new_id = "" if call.id else id
        new_name = "" if name == call.name else name
        if new_id:
            self._by_id[new_id] = call
        call.id += new_id
        call.name += new_name
        call.last_char = arguments.rstrip()[-1:] or call.last_char
        return call.number, new_id, new_name

    def _owner(self, index: int | None, id: str, name: str, arguments: str) -> OpenCall | None:
        """Returns the call that the fragment continues, or None if it starts a new one."""
        call = self._latest_at(index)
        if call is None:
            return None if name else self._by_id.get(id)
        if id and id != call.id:
            if id in self._by_id:
                return self._by_id[id]
            if call.id:
                # Some servers give every fragment a fresh id, but only a call's first fragment has a name.
                return None if name else call
        call_looks_whole = call.name and call.last_char == "}"
        if call_looks_whole and name and arguments.lstrip().startswith("{"):
            return None
        return call

    def _latest_at(self, index: int | None) -> OpenCall | None:
        """Returns the latest call with this index. Without an index, it returns the latest of all."""
        if index is not None:
            return self._by_index.get(index)
        return self.all[-1] if self.all else None
