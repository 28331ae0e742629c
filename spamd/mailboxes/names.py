"""Which files and folders belong to some program, and hold no messages."""

import os
import re
from collections.abc import Callable

_LEFTOVER = re.compile(
    r"\..*|#.*|,\d+|~\$.*|.*~|.*\.(?:sw[a-p]|tmp|temp|bak|part|partial|filepart|crdownload|download|lock|msf|emlxpart|plist)"
    r"|dovecot[.-](?:index|list|mailbox|uid|keywords|acl|shared|sieve|svbin|map|quota|attributes|virtual).*"
    r"|courier(?:imap|pop).*|maildirfolder|(?:msgfilterrules|popstate)\.dat|(?:filter|junk)log\.html"
    r"|.*\.(?:cmeta|ibex\.index(?:\.data)?|ev-summary(?:-meta)?)"
    r"|maildirsize|subscriptions|cyrus\.\w+|table_of_contents|thumbs\.db|desktop\.ini|.*:zone\.identifier",
    re.I | re.S,
)


def is_leftover(name: str) -> bool:
    return bool(_LEFTOVER.fullmatch(name))


def is_skipped_folder(path: str, is_folder: Callable[[str], bool] = os.path.isdir) -> bool:
    """For a folder below the one that was named."""

    def is_maildir(folder: str) -> bool:
        return is_folder(os.path.join(folder, "cur")) or is_folder(os.path.join(folder, "new"))

    parent, name = os.path.split(path)
    if name.startswith("."):
        return not is_maildir(path)
    if name in ("__MACOSX", "courierimapkeywords") or name.endswith(".mozmsgs"):
        return True
    return name == "tmp" and is_maildir(parent)
