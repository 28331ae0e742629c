"""Which files and folders belong to some program, and hold no messages."""

import re
from collections.abc import Container

_LEFTOVER = re.compile(
    r"\..*|#.*#|~\$.*|.*~|.*\.(?:sw[a-p]|tmp|temp|bak|part|partial|filepart|crdownload|download|lock|msf|emlxpart|plist)"
    r"|dovecot(?:[.-](?:index|list|mailbox|uid|keywords|acl|shared|sieve|svbin).*)|courier(?:imap|pop).*"
    r"|maildirfolder|maildirsize|subscriptions|cyrus\.\w+|table_of_contents|thumbs\.db|desktop\.ini|.*:zone\.identifier",
    re.I | re.S,
)


def is_leftover(name: str) -> bool:
    return bool(_LEFTOVER.fullmatch(name))


def is_skipped_folder(name: str, siblings: Container[str]) -> bool:
    """Dot folders too: in a Maildir they are the other mailboxes, and `.Junk` must not be learned with the inbox."""
    return name.startswith(".") or name == "__MACOSX" or (name == "tmp" and ("cur" in siblings or "new" in siblings))
