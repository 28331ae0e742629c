import random
import signal
import socket
import zlib

import aiospamc
import pytest
import uvloop

from spamd.frontends.spamc.protocol import Body, RefusedError, request_in
from tests.support.clients import asked, connected, until_closed
from tests.support.daemon import eventually, spamd, status_of
from tests.support.hostile import attachment
from tests.support.mail import mbox, message, multipart, synthetic

HAM, SPAM = synthetic("ham", 900), synthetic("spam", 900)
AS_SPAM = ("Message-class: spam", "Set: local")


def test_each_command_and_version(fronts):
    where = fronts().spamc
    assert asked(where, "PING")[0] == "SPAMD/1.5 0 PONG\r\n" and asked(where, "SKIP") == ("", b"")
    assert asked(where, "CHECK", SPAM)[0].startswith("SPAMD/1.1 0 EX_OK\r\nSpam: True ; ")
    assert asked(where, "SYMBOLS", SPAM)[1].startswith(b"BAYES_SPAM") and asked(where, "REPORT_IFSPAM", HAM)[1] == b""
    head, report = asked(where, "REPORT", SPAM)
    assert f"Content-length: {len(report)}\r\n" in head and b"offer" not in report and b"BAYES_SPAM" in report
    assert asked(where, "REPORT", SPAM, version="1.2")[0].split("\r\n")[1].startswith("Spam: True"), "for Exim"
    head, headers = asked(where, "HEADERS", SPAM)
    assert headers.endswith(SPAM.partition(b"\r\n\r\n")[0] + b"\r\n\r\n") and f"length: {len(headers)}\r" in head


def test_a_message_without_a_length_ends_when_the_client_stops(fronts):
    client = connected(fronts().spamc)
    client.sendall(b"HEADERS SPAMC/1.4\r\nUser: default\r\n\r\n" + SPAM)
    client.shutdown(socket.SHUT_WR)
    assert b"\r\nX-Spam-Flag: YES\r\n" in until_closed(client)


@pytest.mark.parametrize("line_end", [b"\n", b"\r\n"])
@pytest.mark.parametrize("raw", [SPAM + b"bare\rCR", multipart(attachment(9 << 20)), b""], ids=len)
def test_it_comes_back_byte_for_byte_behind_its_from_line(fronts, raw, line_end):
    top, raw = b"From a@example.net Mon Jan  4 09:00:00 2027\n", raw.replace(b"\r\n", line_end)
    back = asked(fronts().spamc, "PROCESS", zlib.compress(top + raw), "Compress: zlib")[1]
    ours = back.removeprefix(top).removesuffix(raw)
    assert back == top + ours + raw and ours.startswith(b"X-Spam-") and (b"\r" in ours) == (b"\r\n" in raw)


def test_tell_teaches_as_that_user_and_only_from_a_trusted_client(fronts, trained):
    daemon = fronts("--trusted-networks=127.0.0.2")
    ann, raw = ("User: Ann@example.org",), message("a needle among common1 common2")

    def told(*fields, raw=raw, source="127.0.0.2"):
        return asked(daemon.spamc, "TELL", raw, *fields, source=source)[0].removeprefix("SPAMD/1.1 0 EX_OK")

    assert " 77 " in told(*AS_SPAM, *ann, source="127.0.0.1") and " 67 " in told(*AS_SPAM, "User: a/b")
    assert " 76 " in told("Set: local") and " 65 " in told(*AS_SPAM, raw=b"") and told(AS_SPAM[0], "Set: remote") == ""
    assert " 65 " in told(*AS_SPAM, raw=mbox([HAM, raw])) and status_of(trained)["lessons"]["spam"] == 200
    assert told(*AS_SPAM, *ann) == "\r\nDidSet: local" and told(*AS_SPAM, *ann) == ""
    assert "Spam: True" in asked(daemon.spamc, "CHECK", raw, *ann)[0]
    assert daemon.wait_for("learned")["user"] == "ann@example.org" and daemon.wait_for("reviewed")
    assert told("Remove: local", *ann) == "\r\nDidRemove: local" and status_of(trained)["lessons"]["spam"] == 200
    assert "the counts equal" in spamd("doctor", "--state", trained, "--next-hop=127.0.0.1:9", status=1).stdout


def test_limits_and_bad_requests_are_named(fronts):
    daemon = fronts("--max-size=1M", "--idle-timeout=1s", "--max-connections=2")
    for request, code in [
        (("CHECK", bytes(3 << 20)), 65),
        (("CHECK", zlib.compress(bytes(200 << 20)), "Compress: zlib"), 65),
        (("CHECK", b"not zlib", "Compress: zlib"), 65),
        (("CHECK", zlib.compress(SPAM)[:-9], "Compress: zlib"), 76),
        (("CHECK", SPAM, "Compress: lz4"), 76),
        (("CHECK", SPAM, "X: " + "x" * 20_000), 76),
        (("EHLO", b""), 76),
    ]:
        assert asked(daemon.spamc, *request)[0].startswith(f"SPAMD/1.0 {code} ")
    silent, slow = connected(daemon.spamc), connected(daemon.spamc)
    slow.sendall(b"CHECK SPAMC/1.5\r\nContent-length: 99\r\n\r\nhalf")
    assert until_closed(connected(daemon.spamc)).startswith(b"SPAMD/1.0 75 ")
    assert until_closed(silent) == until_closed(slow) == b""
    assert "too slow" in daemon.wait_for("message", action="abandoned")["error"]


def test_a_client_that_never_reads_its_reply_loses_its_place(fronts):
    daemon, raw = fronts("--idle-timeout=1s"), multipart(attachment(30 << 20))
    with connected(daemon.spamc) as client:
        client.sendall(b"PROCESS SPAMC/1.5\r\nContent-length: %d\r\n\r\n%b" % (len(raw), raw))
        assert daemon.wait_for("message")["action"] == "abandoned"


def test_a_reload_and_a_stop_finish_the_request(fronts):
    daemon = fronts()
    client = connected(daemon.spamc)
    client.sendall(b"CHECK SPAMC/1.5\r\nContent-length: %d\r\n\r\n%b" % (len(SPAM), SPAM[:50]))
    daemon.process.send_signal(signal.SIGHUP)
    daemon.wait_for("reloaded")
    daemon.process.terminate()
    eventually(lambda: socket.socket().connect_ex(("127.0.0.1", int(daemon.spamc.rpartition(":")[2]))))
    client.sendall(SPAM[50:])
    assert b"Spam: True" in until_closed(client) and daemon.process.wait(30) == 0


@pytest.mark.parametrize("compress", [False, True])
def test_aiospamc(fronts, compress):
    port = int(fronts().spamc.rpartition(":")[2])
    where = {"host": "127.0.0.1", "port": port}

    async def use():
        assert (await aiospamc.ping(**where)).message == "PONG"
        options = where | {"compress": compress, "user": "ann"}
        for command in ("check", "symbols", "report", "report_if_spam", "process", "headers"):
            for raw in (HAM, SPAM):
                spam = (await getattr(aiospamc, command)(raw, **options)).headers.spam
                assert spam.value == (raw is SPAM) == (spam.score >= spam.threshold)
        assert (await aiospamc.tell(HAM, "spam", set_action="local", **options)).headers.did_set.local

    uvloop.run(use())


def test_any_request_is_read_the_same_in_any_pieces():
    def read(data, step):
        head, body, pieces = b"", None, []
        try:
            for at in range(0, len(data), step):
                rest = data[at : at + step]
                if not body and (found := request_in(head := head + rest)):
                    body, rest = Body(found[0], 10_000), found[1]
                    pieces.append(repr(found[0]).encode())
                pieces += body.feed(rest) if body else []
            return body and (body.close(), b"".join(pieces))
        except RefusedError as error:
            return error.code

    chance = random.Random(0)
    lines = [
        b"Content-length: 9",
        b"Content-length: -1",
        b"Compress: zlib",
        b"User: \xff",
        b"",
        b"x",
        zlib.compress(b"a"),
    ]
    for _ in range(3000):
        first = chance.choice([b"CHECK SPAMC/1.5", b"PING SPAMC/1.0", b"TELL SPAMC/1.3 ", b"X"])
        data = chance.choice([b"\n", b"\r\n"]).join([first, *chance.choices(lines, k=chance.randrange(7))])
        assert read(data, 1) == read(data, len(data)), data
