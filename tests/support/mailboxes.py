"""Makes mailboxes and archives, and reads them."""

import io
import tarfile
import zipfile

from spamd.mailboxes.mailbox import Reading, read_mailbox
from spamd.mailboxes.place import Place


def read(content, teaching="", **options):
    return list(filter(None, read_mailbox(io.BytesIO(content), "file", Reading(Place("file"), teaching), **options)))


def zipped(members, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", method) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def tarred(members):
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w:gz") as archive:
        for name, content in members.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return buffer.getvalue()


def written(folder, members):
    for name, content in members.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    return folder
