"""Start, drive and stop peer spam filters inside a loopback-only network namespace (needs root).

rspamd and SpamAssassin contact outside hosts by default: start them in no other way.
"""

import collections
import http.client
import json
import os
import re
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path

CONF = Path(__file__).resolve().parent / "conf"
SA_RULES = Path(os.environ.get("SA_RULES", "/usr/share/spamassassin"))  # Debian's layout


def isolate():
    """Re-run this program in a new network namespace that has only loopback."""
    if not os.environ.get("PEERS_ISOLATED"):
        os.environ["PEERS_ISOLATED"] = "1"
        os.execvp("unshare", ["unshare", "-n", sys.executable, *sys.orig_argv[1:]])
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        sys.exit("refusing to run: this namespace has more than loopback")
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)


class Peer:
    """Owns a state folder and the processes started for it."""

    def __init__(self, state):
        self.state = Path(state).resolve()
        self.state.mkdir(parents=True, exist_ok=True)
        self.procs = []
        self.notes = collections.Counter()

    def spawn(self, argv, *ports):
        with open(self.state / "stderr.log", "ab") as log:
            proc = subprocess.Popen(
                [str(a) for a in argv], stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True
            )  # Postfix signals its process group on exit
        self.procs.append(proc)
        deadline = time.monotonic() + 90
        for port in ports:
            while True:
                try:
                    socket.create_connection(("127.0.0.1", port)).close()
                    break
                except OSError:
                    if proc.poll() is not None or time.monotonic() > deadline:
                        raise RuntimeError(f"{argv[0]} did not start; see {self.state}") from None
                    time.sleep(0.1)
        return proc

    def start(self):
        pass

    def __enter__(self):
        try:
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        for proc in reversed(self.procs):
            proc.terminate()
            proc.wait()


class Bogofilter(Peer):
    def start(self):
        self.argv = ["bogofilter", "-C", "-d", str(self.state)]
        if not (self.state / "wordlist.db").exists():  # it will not classify without a word list
            subprocess.run(["bogoutil", "-C", "-l", self.state / "wordlist.db"], input=b"", check=True)

    def classify(self, raw):
        out = subprocess.run([*self.argv, "-TT"], input=raw, capture_output=True)
        if out.returncode > 2 or not out.stdout:  # 0 spam, 1 ham, 2 unsure
            self.notes["classify failed"] += 1
            return 0.52
        return float(out.stdout.split()[0])

    def learn(self, raw, label):
        # Training reads its input as an mbox: quote "From " lines, or one message counts as several.
        raw = raw.replace(b"\nFrom ", b"\n>From ")
        if subprocess.run([*self.argv, "-s" if label == "spam" else "-n"], input=raw).returncode:
            self.notes["learn failed"] += 1


class Rspamd(Peer):
    def __init__(self, state, rules=False):
        super().__init__(state)
        self.rules = rules

    def start(self):
        conf = self.state / "conf"
        shutil.copytree(CONF / "rspamd", conf, dirs_exist_ok=True)
        for module in (conf / "network-modules.txt").read_text().split():
            (conf / "override.d" / f"{module}.conf").write_text("enabled = false;\n")
        with open(conf / "options.inc", "a") as f:
            f.write(f'filters = "{"chartable,regexp" if self.rules else ""}";\n')
        db = self.state / "db"
        db.mkdir(exist_ok=True)
        shutil.chown(db, "_rspamd", "_rspamd")
        self.redis = self.spawn(["redis-server", "--bind", "127.0.0.1", "--dir", self.state, "--save", ""], 6379)
        while b"PONG" not in subprocess.run(["redis-cli", "ping"], capture_output=True).stdout:
            time.sleep(0.2)
        folders = [f"--var={name}={db}" for name in ("DBDIR", "RUNDIR", "LOGDIR")]
        self.spawn(
            [
                "rspamd",
                "-f",
                "-u",
                "_rspamd",
                "-g",
                "_rspamd",
                f"--var=LOCAL_CONFDIR={conf}",
                *folders,
                "-c",
                conf / ("full.conf" if self.rules else "bayes.conf"),
            ],
            11333,
            11334,
        )

    def save(self):
        subprocess.run(["redis-cli", "save"], check=True, capture_output=True)

    def post(self, port, path, raw, headers=None):
        conn = http.client.HTTPConnection("127.0.0.1", port, timeout=60)
        try:
            conn.request("POST", path, raw, headers or {})
            reply = conn.getresponse()
            return reply.status, json.loads(reply.read().decode(errors="replace") or "{}")
        finally:
            conn.close()

    def classify(self, raw):
        _, reply = self.post(11333, "/checkv2", raw)
        symbols = reply.get("symbols", {})
        if "RAW_PROB" not in symbols:
            self.notes["no Bayes verdict " + reply.get("error", "")] += 1
        return float(symbols["RAW_PROB"]["options"][0]) if "RAW_PROB" in symbols else 0.5

    def learn(self, raw, label):
        # Without this header rspamd skips a message that it already gets right at 95%.
        status, reply = self.post(11334, f"/learn{label}", raw, {"Learn-Type": "bulk"})
        why = re.sub(r"<.*>|[\d.]+", "", reply.get("error", ""))
        self.notes[f"learn {status} {why}"] += 1


class SpamAssassin(Peer):
    def configure(self):
        site, rules, db = (self.state / name for name in ("site", "rules", "db"))
        for folder in (site, rules):
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
        db.mkdir(exist_ok=True)
        shutil.chown(db, "nobody")
        local = (CONF / "spamassassin/local.cf").read_text() + f"bayes_path {db}/bayes\n"
        for name in ("bayes-only.pre", "RawBayes.pm"):
            shutil.copy(CONF / "spamassassin" / name, site)
        for name in ("10_default_prefs.cf", "20_aux_tlds.cf", "23_bayes.cf", "60_bayes_stopwords.cf"):
            shutil.copy(SA_RULES / name, rules)
        (site / "local.cf").write_text(local)
        return site, rules, db

    def start(self):
        site, rules, db = self.configure()
        self.spawn(
            [
                "/usr/sbin/spamd",
                "-L",
                "-x",
                "-u",
                "nobody",
                "--allow-tell",
                "--listen=127.0.0.1:7830",
                "-m",
                "1",
                "--max-conn-per-child=1000000",
                "-s",
                "stderr",
                "-H",
                db,
                "-C",
                rules,
                f"--siteconfigpath={site}",
            ],
            7830,
        )

    def ask(self, verb, raw, headers=""):
        with socket.create_connection(("127.0.0.1", 7830)) as s:
            s.sendall(f"{verb} SPAMC/1.5\r\n{headers}Content-length: {len(raw)}\r\n\r\n".encode() + raw)
            s.shutdown(socket.SHUT_WR)
            return s.makefile("rb").read()

    def classify(self, raw):
        found = dict(re.findall(rb"^X-Spam-(Raw): ([\d.e-]+)", self.ask("HEADERS", raw), re.M))
        if b"Raw" not in found:
            self.notes["classify failed"] += 1
        return float(found.get(b"Raw", 0.5))

    def learn(self, raw, label):
        reply = self.ask("TELL", raw, f"Message-class: {label}\r\nSet: local\r\n")
        self.notes["learned" if b"DidSet" in reply else "not learned"] += 1


PEERS = {"bogofilter": Bogofilter, "rspamd": Rspamd, "SpamAssassin": SpamAssassin}
