"""Failures that a user can act on. Each is shown as one line, never as a traceback."""


class SpamdError(Exception):
    """The text names the cause and, where there is one, the remedy."""


class NotMailError(SpamdError):
    """A file holds nothing that can be read as mail."""


class TooMuchError(NotMailError):
    """A file has passed a limit that holds for the whole of it, so the rest of it is not read either."""


class MailboxError(SpamdError):
    """A user's mailbox, or a folder in it, cannot be read just now."""


class LedgerError(SpamdError):
    """The ledger cannot be read or written just now. Nothing was changed."""


def cause(error: BaseException) -> str:
    """One line for a user, without Python's `[Errno 2]` and quoting."""
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    return " ".join(str(error).split()) or type(error).__name__
