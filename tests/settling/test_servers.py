"""What IMAP servers may do, and Dovecot does not."""

import base64
import socketserver
import threading

import pytest

from spamd.settling.servers import Access, on_server
from tests.support.daemon import spamd


class Server(socketserver.StreamRequestHandler):
    def handle(self):
        self.wfile.write(b"* OK hello\r\n")
        for line in self.rfile:
            tag, command = line.rstrip().split(b" ", 1)
            said, status = b"", b"OK done"
            if command == b"CAPABILITY":
                said = b"* CAPABILITY IMAP4rev1 AUTH=PLAIN NAMESPACE SPECIAL-USE LIST-EXTENDED\r\n"
            elif command.startswith(b"AUTHENTICATE"):
                self.wfile.write(b"+ \r\n")
                self.server.logins.append(answer := self.rfile.readline().strip())
                status = status if base64.b64decode(answer).endswith(b"\0right") else b"NO not " + answer
            elif command == b"NAMESPACE":
                said = b'* NAMESPACE (("" "/" "X-PARAM" ("A" "B"))) (("~" "/")) NIL\r\n'
            elif command.startswith(b"LIST"):
                flags = b"\\Junk" * (b"RETURN (SPECIAL-USE)" in command)
                said = b'* LIST (%b) "/" Unwanted\r\n* LIST () "/" {3}\r\nR&D\r\n' % flags
                said += b'* LIST () "/" 2026\r\n* LIST () "/" ~bob/Junk\r\n'
            elif command.startswith(b"EXAMINE"):
                self.server.examined.append(command[8:].strip(b'"').decode())
                said = b"* 0 EXISTS\r\n"
            elif command == b"LOGOUT":
                said = b"* BYE\r\n"
            self.wfile.write(b"%b%b %b\r\n" % (said, tag, status))


@pytest.fixture
def server():
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Server) as running:
        running.logins, running.examined = [], []
        running.url = f"imap://ann@127.0.0.1:{running.server_address[1]}"
        threading.Thread(target=running.serve_forever, args=(0.02,), daemon=True).start()
        yield running
        running.shutdown()


def test_special_uses_are_asked_for_and_odd_names_stop_nothing(server, tmp_path):
    with on_server(server.url, [], Access("right"))[0].open() as contents:
        assert {folder.name: folder.label for folder in contents.folders()} == {
            "Unwanted": "spam",
            "R&D": "ham",
            "2026": "ham",
        }
    spamd("train", "--state", tmp_path, "--mailboxes", server.url, SPAMD_IMAP_PASSWORD="right")
    assert server.examined == ["Unwanted", "R&D", "2026"]


def test_a_wrong_password_is_tried_only_a_few_times_and_never_shown(server, tmp_path):
    (users := tmp_path / "list").write_text("".join(f"user{n}\n" for n in range(12)))
    flags = ["--state", tmp_path / "state", "--mailboxes", server.url, "--users", users, "--workers=1"]
    said = spamd("train", *flags, status=1, SPAMD_IMAP_PASSWORD="wrong").stderr
    assert len(server.logins) == 3 and said.count("not tried") == 9
    assert not any(login.decode() in said for login in server.logins)
