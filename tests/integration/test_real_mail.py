"""Real mail, real signatures and other people's clients."""

import base64
import os
import subprocess

import dkim
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from tests.support.daemon import Wire, free_port, running, spamd
from tests.support.mail import as_promised, message, multipart, on_the_wire, read_index, without_ours


def test_the_public_corpus_passes_unchanged(serve, hop, corpora, tmp_path):
    rows = read_index(corpora / "spamassassin/index")
    (tmp_path / "half").write_text("".join(f"{label} {path}\n" for label, path in rows[::2]))
    spamd("train", "--state", tmp_path / "real", "--index", tmp_path / "half")
    daemon = serve(state=tmp_path / "real")
    with Wire(daemon.port) as client:
        for _, path in rows:
            assert client.send(raw := on_the_wire(path)).startswith("250"), path
            assert [without_ours(hop.deliveries.pop().data), *hop.deliveries] == [as_promised(raw)], path
    daemon.wait_for("message", 6046)
    verdicts = [event["verdict"] for event in daemon.events("message")]
    wrong = sum((verdict == "spam") != (label == "spam") for verdict, (label, _) in zip(verdicts, rows, strict=True))
    assert len(rows) == 6046 and wrong < 60 and "unscored" not in verdicts


def test_a_dkim_signature_survives(serve, hop):
    key, formats = rsa.generate_private_key(65537, 2048), serialization
    private = key.private_bytes(formats.Encoding.PEM, formats.PrivateFormat.TraditionalOpenSSL, formats.NoEncryption())
    public = key.public_key().public_bytes(formats.Encoding.DER, formats.PublicFormat.SubjectPublicKeyInfo)
    headers = "From:   a@example.net\r\nSubject: folded\r\n\t  Grüße \r\n".encode()
    raw = multipart(b"\r\n.dot \r\n" + b"x" * 2000, b"\r\n\r\n", headers=headers)
    serve().send(dkim.sign(raw, b"s", b"example.net", private, canonicalize=(b"simple", b"simple")) + raw)

    def verifies(data):
        return dkim.verify(data, dnsfunc=lambda *_, **__: b"v=DKIM1; p=" + base64.b64encode(public))

    assert verifies(hop.deliveries[0].data) and not verifies(hop.deliveries[0].data.replace(b"dot", b"Dot"))


def test_swaks_smtp_source_and_smtp_sink(serve, needs):
    needs("swaks", "smtp-source", "smtp-sink")
    port, user = free_port(), ["-u", "nobody"] * (os.geteuid() == 0)
    with running(["smtp-sink", *user, f"127.0.0.1:{port}", "100"], port):
        daemon = serve("--workers=2", next_hop=f"127.0.0.1:{port}")
        swaks = [
            "swaks",
            "--server",
            daemon.listen,
            "--helo=a.test",
            "--from=a@a.test",
            "--to=b@b.test",
            "--pipeline",
            "--data=-",
        ]
        subprocess.run(swaks, input=message(), check=True)
        subprocess.run(["smtp-source", "-s", "10", "-m", "200", "-r", "3", "-l", "5000", daemon.listen], check=True)
        daemon.wait_for("message", 201)
    assert {event["reply"][:3] for event in daemon.events("message")} == {"250"}
