"""Which files and folders belong to some program, and hold no messages."""

import os
import re
from collections.abc import Callable

_LEFTOVER = re.compile(
    r"\..*|#.*#|[#,]\d+|~\$.*|.*~"
    r"|.*\.(?:sw[a-p]|tmp|temp|bak|part|partial|filepart|crdownload|download|lock|msf|emlxpart|plist)"
    r"|dovecot[.-](?:index|list|mailbox|uid|keywords|acl|shared|sieve|svbin|map|quota|attributes|virtual).*"
    r"|courier(?:imap|pop).*|maildirfolder|(?:msgfilterrules|popstate)\.dat|(?:filter|junk)log\.html"
    r"|.*\.(?:cmeta|ibex\.index(?:\.data)?|ev-summary(?:-meta)?)"
    r"|maildirsize|(?-i:subscriptions)|cyrus\.\w+|table_of_contents|thumbs\.db|desktop\.ini|.*:zone\.identifier",
    re.I | re.S,
)
_PROGRAMS_OWN = ("__MACOSX", "courierimapkeywords", ".git", ".hg", ".svn", ".imap", ".notmuch")


def is_leftover(name: str) -> bool:
    return bool(_LEFTOVER.fullmatch(name))


def is_skipped_folder(path: str, is_folder: Callable[[str], bool] = os.path.isdir) -> bool:
    """For a folder below the one that was named."""
    parent, name = os.path.split(path)
    return name in _PROGRAMS_OWN or name.endswith(".mozmsgs") or (name == "tmp" and _is_maildir(parent, is_folder))


def is_hidden_folder(path: str) -> bool:
    """Neither a Maildir's subfolder nor KMail's. It may be a copy that is not finished."""
    name = os.path.basename(path)
    return name.startswith(".") and not (name.endswith(".directory") or _is_maildir(path, os.path.isdir))


def _is_maildir(folder: str, is_folder: Callable[[str], bool]) -> bool:
    return is_folder(os.path.join(folder, "cur")) or is_folder(os.path.join(folder, "new"))
