"""A private Postfix, on loopback, from its own configuration folder. Needs root."""

import contextlib
import os
import subprocess

from tests.support.daemon import ROOT, eventually, is_listening

MAIN = """
compatibility_level = 3.7
myhostname = mta.test
mydestination =
inet_interfaces = 127.0.0.1
inet_protocols = ipv4
mynetworks = 127.0.0.1/32
smtp_dns_support_level = disabled
smtp_host_lookup = native
smtpd_peername_lookup = no
alias_maps =
alias_database =
in_flow_delay = 0
notify_classes =
"""
MASTER = """
pickup unix n - n 60 1 pickup
cleanup unix n - n - 0 cleanup
qmgr unix n - n 300 1 qmgr
rewrite unix - - n - - trivial-rewrite
bounce unix - - n - 0 bounce
defer unix - - n - 0 bounce
trace unix - - n - 0 bounce
flush unix n - n 1000? 0 flush
proxymap unix - - n - - proxymap
smtp unix - - n - - smtp
relay unix - - n - - smtp
lmtp unix - - n - - lmtp
showq unix n - n - - showq
error unix - - n - - error
retry unix - - n - - error
anvil unix - - n - 1 anvil
scache unix - - n - 1 scache
postlog unix-dgram n - n - 1 postlogd
"""


class Postfix:
    def __init__(self, folder, port, relay_port, master, main="", *, start=True):
        self.folder, self.port, self.process = folder, port, None
        (folder / "queue").mkdir(parents=True)
        places = f"queue_directory = {folder}/queue\ndata_directory = {folder}/data\n"
        places += f"maillog_file = {folder}/log\nmaillog_file_prefixes = {folder}\n"
        (folder / "main.cf").write_text(f"{MAIN}{places}relayhost = [127.0.0.1]:{relay_port}\n{main}\n")
        (folder / "master.cf").write_text(master + MASTER)
        if start:
            self.start()

    def connect(self, *arguments):
        variables = os.environ | {"MAIL_CONFIG": str(self.folder)}
        command = [ROOT / "deploy/postfix/connect", *map(str, arguments)]
        return subprocess.run(command, env=variables, capture_output=True, text=True)

    def postconf(self, *arguments):
        return subprocess.check_output(["postconf", "-c", self.folder, *arguments], text=True).strip()

    def start(self):
        folder = self.folder
        subprocess.run(["postfix", "-c", folder, "check"], check=True, capture_output=True)
        daemons = self.postconf("-h", "daemon_directory")
        # Its own session, because it signals its process group when it stops.
        self.process = subprocess.Popen([f"{daemons}/master", "-c", folder], start_new_session=True)
        eventually(lambda: is_listening(self.port))

    @property
    def log(self):
        with contextlib.suppress(FileNotFoundError):
            return (self.folder / "log").read_text(errors="replace")
        return ""

    def flush(self):
        subprocess.run(["postqueue", "-c", self.folder, "-f"], check=True)

    def close(self):
        if self.process:
            self.process.terminate()
            self.process.wait()
