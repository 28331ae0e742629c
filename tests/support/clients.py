"""Clients of the milter and spamc front ends that send exact bytes. Written apart from the product."""

import re
import socket
import struct

ALL_FLAGS = 0x1FFFFF
_NO_REPLY = {b"C": 0x1000, b"H": 0x2000, b"M": 0x4000, b"R": 0x8000, b"L": 0x80, b"B": 0x80000}


def connected(where, source="127.0.0.1"):
    """`where` as the log's `ready` event gives it."""
    if where.startswith("unix:"):
        client = socket.socket(socket.AF_UNIX)
        client.settimeout(60)
        client.connect(where[5:])
        return client
    return socket.create_connection(("127.0.0.1", int(where.rpartition(":")[2])), 60, (source, 0))


def until_closed(client):
    with client, client.makefile("rb") as reader:
        return reader.read()


def asked(where, command, raw=b"", *fields, version="1.5", **options):
    """The reply's head, and its body."""
    client = connected(where, **options)
    head = "".join(f"{line}\r\n" for line in (f"{command} SPAMC/{version}", *fields, f"Content-length: {len(raw)}", ""))
    client.sendall(head.encode() + raw)
    head, _, body = until_closed(client).partition(b"\r\n\r\n")
    return head.decode(), body


def packet(letter, data=b""):
    return struct.pack(">I", len(data) + 1) + letter + data


class Mta:
    """Shows messages to a milter as Postfix does, and makes the changes that it asks for."""

    def __init__(self, where, *, flags=ALL_FLAGS, client=("mx.sender.example", "203.0.113.7"), helo="client.test"):
        self.socket = connected(where)
        self._reader = self.socket.makefile("rb")
        self.socket.sendall(packet(b"O", struct.pack(">III", 6, 0x1FF, flags)))
        _, self.actions, self.flags = struct.unpack(">III", self.read()[1])
        self.tell(b"C", b"%b\x004\x00\x19%b\x00" % (client[0].encode(), client[1].encode()))
        self.tell(b"H", helo.encode() + b"\0")

    def read(self):
        data = self._reader.read(int.from_bytes(self._reader.read(4)))
        return data[:1], data[1:]

    def tell(self, letter, data=b""):
        self.socket.sendall(packet(letter, data))
        if letter in _NO_REPLY and not self.flags & _NO_REPLY[letter]:
            assert self.read() == (b"c", b"")

    def begin(self, sender="from@client.test", recipients=("to@example.org",), login=""):
        self.tell(b"D", b"M{auth_authen}\0%b\0" % login.encode())
        self.tell(b"M", f"<{sender}>\0".encode())
        for recipient in recipients:
            self.tell(b"R", f"<{recipient}>\0".encode())

    def finish(self, raw):
        """The message as it would be queued, or else the refusal as text."""
        head, _, body = raw.partition(b"\r\n\r\n")
        fields = [line.split(b":", 1) for line in re.split(rb"\r\n(?![ \t])", head)]
        space = b"" if self.flags & 0x100000 else b" "
        for name, value in fields:
            self.tell(b"L", b"%b\0%b\0" % (name, value.removeprefix(space).replace(b"\r\n", b"\n")))
        for at in range(0, len(body), 65535):
            self.tell(b"B", body[at : at + 65535])
        self.socket.sendall(packet(b"D", b"Ei\0QUEUE1\0") + packet(b"E"))
        while (reply := self.read())[0] in (b"i", b"h", b"m"):
            letter, data = reply
            number = len(fields) if letter == b"h" else int.from_bytes(data[:4])
            name, value, _ = data[0 if letter == b"h" else 4 :].split(b"\0")
            field = [name, space + value.replace(b"\n", b"\r\n")]
            if letter == b"m":
                at = [at for at, each in enumerate(fields) if each[0].lower() == name.lower()][number - 1]
                fields[at : at + 1] = [field] if value else []
            else:
                fields.insert(number, field)
        if reply[0] != b"a":
            return reply[1].rstrip(b"\0").decode()
        return b"".join(b"%b:%b\r\n" % tuple(field) for field in fields) + b"\r\n" + body

    def send(self, raw, *arguments, **options):
        self.begin(*arguments, **options)
        return self.finish(raw)

    def close(self):
        self._reader.close()
        self.socket.close()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()
