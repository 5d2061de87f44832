"""The versioned state of a model, which files, pickle and joblib all carry.

A state is a dictionary of plain values, arrays and public objects. It names no private class, so
those may change freely. A change to the entries themselves needs a new format version and a
migration, because every model saved by an earlier release must still open.
"""

from typing import Any, Self, SupportsIndex, TypeAlias

import statrs_py

State: TypeAlias = dict[str, Any]

FORMAT_VERSION = 2


def check_version(version: Any) -> int:
    if type(version) is not int or version < 1:
        raise ValueError(f"its format version is {version!r}, not a positive integer")
    if version > FORMAT_VERSION:
        raise ValueError(
            f"it has format version {version}, from a newer release; this statrs_py reads up to "
            f"version {FORMAT_VERSION}, so upgrade it"
        )
    return version


def migrate(cls: type["Persistent"], state: State, version: Any) -> State:
    """The state that today's ``cls`` has in place of one saved in that format version."""
    for old in range(check_version(version), FORMAT_VERSION):
        state = cls._migrate(dict(state), old)
    return state


class Persistent:
    """An object that can be saved. Override the first two methods to leave out what is derived."""

    def _get_state(self) -> State:
        return dict(vars(self))

    def _set_state(self, state: State) -> None:
        vars(self).update(state)

    @classmethod
    def _migrate(cls, state: State, version: int) -> State:
        """Takes a state, which may be unfitted, from that format version to the next."""
        return state

    def __reduce_ex__(self, protocol: SupportsIndex) -> str | tuple[Any, ...]:
        """Names one of our classes by its public module, so that its private one may move."""
        cls = type(self)
        if not cls.__module__.startswith("statrs_py."):
            return super().__reduce_ex__(protocol)
        family = cls.__module__.split(".")[1]
        return statrs_py._blank, (family, cls.__name__), self.__getstate__()

    def __getstate__(self) -> State:
        return {"format_version": FORMAT_VERSION, "state": self._get_state()}

    def __setstate__(self, pickled: State) -> None:
        try:
            state = migrate(type(self), pickled["state"], pickled["format_version"])
        except ValueError as error:
            raise ValueError(f"cannot unpickle this {type(self).__name__}: {error}") from None
        self._set_state(state)

    def __copy__(self) -> Self:
        """Shares what is derived, such as a search index, rather than building it again."""
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        return twin
