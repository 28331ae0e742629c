"""A mailbox over IMAP. Folders are opened with EXAMINE and messages fetched with BODY.PEEK, so nothing changes."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import Any, NamedTuple

from imapclient import IMAPClient
from imapclient.response_parser import parse_response

from spamd.batches import batches, portions
from spamd.errors import MailboxError, cause
from spamd.mailboxes.found import LeftOut, Mail
from spamd.mailboxes.mailbox import MOST_MESSAGE_BYTES, too_large
from spamd.mailboxes.roles import Role
from spamd.settling.mailbox import A_VIEW, Folder, Item, folder_of, objection_to, one_message

# RFC 6154 and RFC 8457.
_USES: dict[bytes, Role] = {
    b"\\trash": "trash",
    b"\\junk": "junk",
    b"\\drafts": "drafts",
    b"\\sent": "sent",
    b"\\archive": "kept",
}
_VIEWS = frozenset({b"\\all", b"\\flagged", b"\\important"})
_NO_MESSAGES = frozenset({b"\\noselect", b"\\nonexistent"})
_JUNK = ("OR", "KEYWORD", "$Junk", "KEYWORD", "Junk", "UNKEYWORD", "$NotJunk", "UNKEYWORD", "NonJunk")
_NOT_JUNK = ("KEYWORD", "$NotJunk", "UNKEYWORD", "$Junk")
_SEARCHED_AT_ONCE = 50_000  # imaplib refuses a line of over a million bytes
_NAMED_AT_ONCE = 700  # RFC 7162 4 asks for commands of up to 8,192 bytes
_FETCHED_BYTES = 4 << 20

Connect = Callable[[], AbstractContextManager[IMAPClient]]


class ImapMailbox(NamedTuple):
    owner: str
    name: str
    connect: Connect

    @contextlib.contextmanager
    def open(self) -> Iterator[_Contents]:
        with translated(), self.connect() as client:
            client.normalise_times = client.folder_encode = False
            yield _Contents(client, self.name)


@contextlib.contextmanager
def translated() -> Iterator[None]:
    try:
        yield
    except (IMAPClient.Error, OSError, ValueError) as error:
        raise MailboxError(cause(error)) from None


def _text(atom: bytes | int | None) -> str:
    """NIL, as for a server without levels, gives what no name has."""
    return atom.decode("utf-8", "replace") if isinstance(atom, bytes) else "\0" if atom is None else str(atom)


class _Contents:
    def __init__(self, client: IMAPClient, name: str) -> None:
        self._client, self._name = client, name
        self._examined = ""
        self._size = self._validity = 0

    def _ask(self, command: str, *arguments: str) -> Any:
        """The library's own calls cannot ask for special uses, and fail on an odd name or a namespace's extension."""
        session = self._client._imap
        status, said = session.xatom(command, *arguments)
        if status != "OK":
            raise MailboxError(f"{command} failed: {said}")
        return parse_response([line for line in session.response(command)[1] if line])

    def folders(self) -> list[Folder]:
        with translated():
            has = self._client.has_capability
            # RFC 6154 2: a server need not give the flags unasked.
            options = ["RETURN (SPECIAL-USE)"] * (has("SPECIAL-USE") and has("LIST-EXTENDED"))
            listed = [
                (flags, _text(separator), _text(name))
                for flags, separator, name in batches(self._ask("LIST", '""', '"*"', *options), 3)
            ]
            kinds = self._ask("NAMESPACE") if has("NAMESPACE") else ()
        spaces = [(_text(space[0]), not at) for at, kind in enumerate(kinds) for space in kind or ()]
        flags_of = {name: {flag.lower() for flag in flags} for flags, _, name in listed}
        found = []
        for _, separator, name in listed:
            # The longest prefix is that of its namespace (RFC 2342).
            within = [space for space in spaces if f"{name}{separator}".startswith(space[0]) and name != "INBOX"]
            prefix, is_own = max(within, key=lambda space: len(space[0]), default=("", True))
            if not is_own or flags_of[name] & _NO_MESSAGES:
                continue
            if flags_of[name] & _VIEWS:
                found.append(Folder(name, name, "", A_VIEW))
                continue
            levels = name.removeprefix(prefix).split(separator)
            paths = [name.rsplit(separator, above)[0] for above in reversed(range(len(levels)))]
            uses = [next((_USES[flag] for flag in _USES if flag in flags_of.get(path, ())), None) for path in paths]
            found.append(folder_of(levels, name, uses))
        return found

    def _examine(self, folder: Folder) -> None:
        if self._examined != folder.address:
            self._examined = ""
            facts = self._client.select_folder(folder.address, readonly=True)
            self._examined, self._size, self._validity = folder.address, facts[b"EXISTS"], facts.get(b"UIDVALIDITY", 0)

    def items(self, folder: Folder) -> list[Item]:
        found = []
        with translated():
            self._examine(folder)
            for first in range(1, self._size + 1, _SEARCHED_AT_ONCE):
                wanted = [f"{first}:{min(self._size, first + _SEARCHED_AT_ONCE - 1)}", "UNDELETED", "UNDRAFT"]
                search, is_junk = self._client.search, folder.label == "spam"
                marked = set(search([*wanted, *(_NOT_JUNK if is_junk else _JUNK)]))
                read = set() if is_junk else set(search([*wanted, "OR", "SEEN", "OR", "ANSWERED", "FLAGGED"]))
                for uid in search(wanted):
                    address = f"{self._validity} {uid}"
                    objection = objection_to(folder, is_read=uid in read, is_marked=uid in marked)
                    found.append(Item(f"{address} {folder.address}", address, objection))
        return found

    def _uids(self, folder: Folder, addresses: Sequence[str]) -> dict[int, str]:
        """None of a folder that has been made anew since (RFC 3501 2.3.1.1)."""
        self._examine(folder)
        return {int(address.split()[1]): address for address in addresses if address.startswith(f"{self._validity} ")}

    def dates(self, folder: Folder, addresses: Sequence[str]) -> dict[str, float]:
        found = {}
        with translated():
            uids = self._uids(folder, addresses)
            for some in batches(uids, _NAMED_AT_ONCE):
                for uid, facts in self._client.fetch(some, ["INTERNALDATE"]).items():
                    if date := facts.get(b"INTERNALDATE"):
                        found[uids[uid]] = date.timestamp()
        return found

    def read(self, folder: Folder, addresses: Sequence[str]) -> Iterator[tuple[str, Mail | LeftOut]]:
        with translated():
            uids = self._uids(folder, addresses)
            sizes = {
                uid: facts.get(b"RFC822.SIZE") or 0
                for uid, facts in self._client.fetch([*uids], ["RFC822.SIZE"]).items()
            }
            yield from (
                (uids[uid], LeftOut("", too_large())) for uid, size in sizes.items() if size > MOST_MESSAGE_BYTES
            )
            for some in portions((pair for pair in sizes.items() if pair[1] <= MOST_MESSAGE_BYTES), _FETCHED_BYTES):
                for uid, facts in self._client.fetch(some, ["BODY.PEEK[]"]).items():
                    if content := facts.get(b"BODY[]"):
                        yield uids[uid], one_message(content, f"{self._name}/{folder.name};UID={uid}")
