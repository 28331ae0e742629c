"""A next hop on a real socket that records what it gets and misbehaves on request."""

import contextlib
import socket
import socketserver
import threading
from dataclasses import dataclass

EXTENSIONS = ("PIPELINING", "SIZE 104857600", "8BITMIME", "SMTPUTF8", "DSN")
HANG_UP, STALL = "hang up", "stall"


@dataclass
class Delivery:
    mail: bytes
    recipients: list[bytes]
    data: bytes


class Hop:
    """`script` maps a stage (CONNECT, a verb, BODY, DOT) to a reply, HANG_UP, STALL, or a function of the line."""

    def __init__(self, extensions=EXTENSIONS, *, lmtp=False, path=None, tls=None, port=0):
        self.extensions, self.lmtp, self.tls = extensions, lmtp, tls
        self.script, self.commands, self.deliveries = {}, [], []
        self.connections, self.sockets, self.released = 0, set(), threading.Event()
        self.waits = 0  # how often it has answered all that had come, and so a round trip has ended
        self.deliver = self.deliveries.append
        kind = socketserver.ThreadingUnixStreamServer if path else socketserver.ThreadingTCPServer
        options = {"daemon_threads": True, "allow_reuse_address": True, "request_queue_size": 1024}
        self._server = type("Server", (kind,), options)(str(path) if path else ("127.0.0.1", port), self._serve)
        self.port = None if path else self._server.server_address[1]
        self.address = "lmtp:" * lmtp + (f"unix:{path}" if path else f"127.0.0.1:{self.port}")
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()

    def drop_connections(self):
        for connection in list(self.sockets):
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def close(self):
        self.released.set()
        self._server.shutdown()
        self._server.server_close()
        self.drop_connections()

    def _serve(self, connection, *_):
        self.connections += 1
        self.sockets.add(connection)
        try:
            with contextlib.suppress(OSError):
                self._converse(connection)
        finally:
            self.sockets.discard(connection)

    def _reply(self, stage, line, usual):
        act = self.script.get(stage)
        act = (act(line) if callable(act) else act) or usual
        if act == STALL:
            self.released.wait(30)
        if act in (HANG_UP, STALL):
            raise ConnectionAbortedError
        return act.encode() + b"\r\n"

    def _converse(self, connection):
        reader = connection.makefile("rb")
        connection.sendall(self._reply("CONNECT", b"", "220 hop.test"))
        mail, recipients = None, []
        while unread := len(reader.peek()):
            line = reader.readline()
            self.waits += len(line) >= unread
            self.commands.append(line := line.removesuffix(b"\r\n"))
            verb = line.split()[0].decode().upper()
            offers = ["hop.test", *self.extensions, *["STARTTLS"] * bool(self.tls)]
            greeting = "".join(f"250-{offer}\r\n" for offer in offers[:-1]) + f"250 {offers[-1]}"
            usual = {"EHLO": greeting, "LHLO": greeting, "DATA": "354 go", "QUIT": "221 bye"}
            usual |= {"STARTTLS": "220 go", "XCLIENT": "220 hop.test"}
            nested = verb == "MAIL" and mail
            reply = self._reply(verb, line, "503 5.5.1 nested MAIL" if nested else usual.get(verb, "250 2.0.0 fine"))
            connection.sendall(reply)
            if reply >= b"4":
                continue
            if verb == "MAIL":
                mail, recipients = line, []
            elif verb == "RCPT":
                recipients.append(line)
            elif verb == "RSET":
                mail = None
            elif verb == "STARTTLS":
                connection = self.tls.wrap_socket(connection, server_side=True)
                reader = connection.makefile("rb")
            elif verb == "DATA":
                self._take(connection, reader, mail, recipients)
                mail = None

    def _take(self, connection, reader, mail, recipients):
        self._reply("BODY", b"", "-")
        lines = []
        # Lenient on purpose, as the servers that smuggling works on.
        while (line := reader.readline()) not in (b".\r\n", b".\n"):
            if not line:
                raise ConnectionAbortedError
            lines.append(line.removeprefix(b"."))
        for group in [[recipient] for recipient in recipients] if self.lmtp else [list(recipients)]:
            reply = self._reply("DOT", group[0], "250 2.0.0 queued as HOP1")
            if reply.startswith(b"250"):
                self.deliver(Delivery(mail, group, b"".join(lines)))
            connection.sendall(reply)
