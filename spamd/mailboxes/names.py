"""Which files and folders belong to some program, and hold no messages."""

import os
import re
from collections.abc import Callable

_LEFTOVER = re.compile(
    r"\..*|#.*#|~\$.*|.*~|.*\.(?:sw[a-p]|tmp|temp|bak|part|partial|filepart|crdownload|download|lock|msf|emlxpart|plist)"
    r"|dovecot[.-](?:index|list|mailbox|uid|keywords|acl|shared|sieve|svbin).*|courier(?:imap|pop).*|maildirfolder"
    r"|(?:msgfilterrules|popstate)\.dat|filterlog\.html"
    r"|maildirsize|subscriptions|cyrus\.\w+|table_of_contents|thumbs\.db|desktop\.ini|.*:zone\.identifier",
    re.I | re.S,
)
_JUNK = re.compile(r"(?:\..*\.|\.|(?-i:(?=[A-Z])))(?:junk|spam|trash|deleted)(?: [\w-]+)?(?:\.mbox|\.sbd)?", re.I)


def is_leftover(name: str, *, ham: bool = False) -> bool:
    return bool(_LEFTOVER.fullmatch(name) or (ham and _JUNK.fullmatch(name)))


def is_skipped_folder(path: str, *, ham: bool = False, is_folder: Callable[[str], bool] = os.path.isdir) -> bool:
    """For a folder below the one that was named. A user's Junk and Trash are not `ham` with the rest of a Maildir."""

    def is_maildir(folder: str) -> bool:
        return is_folder(os.path.join(folder, "cur")) or is_folder(os.path.join(folder, "new"))

    parent, name = os.path.split(path)
    if ham and _JUNK.fullmatch(name):
        return True
    if name.startswith("."):
        return not is_maildir(path)
    return name in ("__MACOSX", "courierimapkeywords") or (name == "tmp" and is_maildir(parent))
