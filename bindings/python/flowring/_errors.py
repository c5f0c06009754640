"""The library's statuses as exceptions."""


class Error(Exception):
    """Whatever flowring refuses. The message gives the cause and, where there is one, the remedy."""


class Timeout(Error, TimeoutError):
    """What was waited for has not happened yet. A commit that raises just this is still under way."""


class FullError(Timeout):
    """Back pressure lasted for all of the timeout. The call added nothing, and may be repeated."""

    put_count = 0
    """Of `put_many`: how many of its items were put all the same."""


class InvalidError(Error, ValueError):
    """A wrong argument or setting, or a call out of turn."""


class TooLargeError(InvalidError):
    """Past one of the limits."""


class DamagedError(Error):
    """Stored bytes are not what was written. Roll back."""


class InUseError(Error):
    """Another node has the data directory, the id or the port."""


class NotPrimaryError(Error):
    """This node does not hold the role, or the state has moved on. Roll back, and read the state again."""


class ClosedError(Error):
    """The node, session, queue or kept flowfile is closed, or belongs to the parent of this process."""


class TakenOverError(Error):
    """A buddy has taken this node over. Close it and open it again, to rejoin."""


OK, AGAIN, FULL, END, SYSTEM, NOT_PRIMARY = 0, 1, 2, 3, -4, -7

_KINDS: dict[int, type[Exception]] = {
    AGAIN: Timeout,
    FULL: FullError,
    END: IndexError,
    -1: InvalidError,
    -2: TooLargeError,
    -3: MemoryError,
    -5: DamagedError,
    -6: InUseError,
    NOT_PRIMARY: NotPrimaryError,
    -8: ClosedError,
    -9: TakenOverError,
}


def error_for(status: int, message: bytes) -> Exception:
    return _KINDS.get(status, Error)(message.decode(errors="replace"))
