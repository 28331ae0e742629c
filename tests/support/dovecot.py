"""A private Dovecot on loopback, set up by deploy/dovecot/connect. Needs root.

The version that this machine lacks runs from the Debian root folder that SPAMD_OTHER_DEBIAN names.
"""

import contextlib
import imaplib
import os
import shutil
import subprocess
import tempfile

from tests.support.daemon import ROOT, free_port, running, shipped

GROUP = "mail"  # stands in for spamd-relay, which only an installation has
USER = "user@example.org"
_COMMON = """
base_dir = {folder}/run
state_dir = {folder}/run
log_path = {folder}/log
protocols = imap lmtp
listen = 127.0.0.1
ssl = no
service imap-login {{
  inet_listener imap {{
    port = {port}
  }}
}}
"""
_OWN = {
    "2.3": """
mail_location = maildir:~/Maildir
passdb {{
  driver = passwd-file
  args = {folder}/users
}}
userdb {{
  driver = passwd-file
  args = {folder}/users
}}
""",
    "2.4": """
dovecot_config_version = 2.4.0
dovecot_storage_version = 2.4.0
mail_driver = maildir
mail_path = ~/Maildir
passdb passwd-file {{
  passwd_file_path = {folder}/users
}}
userdb passwd-file {{
  passwd_file_path = {folder}/users
}}
""",
}


def prefix_for(version):
    """What to put before a command so that it meets that Dovecot; None if there is none."""
    prefixes = [["env"]]
    if root := os.environ.get("SPAMD_OTHER_DEBIAN"):
        shared = " && ".join(f"mount --rbind {path} $0{path}" for path in (tempfile.gettempdir(), "/dev", "/proc"))
        prefixes.append(["unshare", "-m", "sh", "-c", f'{shared} && exec chroot $0 "$@"', root])
    for prefix in prefixes:
        if subprocess.run([*prefix, "dovecot", "--version"], capture_output=True, text=True).stdout.startswith(version):
            return prefix
    return None


class Dovecot:
    def __init__(self, version, folder):
        self.version, self.folder, self.port, self.prefix = version, folder, free_port(), prefix_for(version)
        self.feedback, self.home, self.lmtp = folder / "feedback", folder / "home", f"lmtp:unix:{folder}/run/lmtp"
        self._running = contextlib.ExitStack()
        places = {"/var/spool/spamd-relay": self.feedback, "spamd-relay\n": f"{GROUP}\n", "spamd-relay =": f"{GROUP} ="}
        for name in ("deploy", "home"):
            (folder / name).mkdir()
        for path in (ROOT / "deploy/dovecot").iterdir():
            (folder / "deploy" / path.name).write_text(shipped(f"dovecot/{path.name}", places))
            shutil.copymode(path, folder / "deploy" / path.name)
        for line in shipped("systemd/tmpfiles.conf", places).splitlines():
            if line.startswith(f"d {folder}"):
                _, path, mode, *_ = line.split()
                os.mkdir(path)
                shutil.chown(path, group=GROUP)
                os.chmod(path, int(mode, 8))
        os.chown(self.home, 65534, 65534)
        self.add_user(USER, self.home)

    def add_user(self, name, home=None):
        home = home or self.home / name
        home.mkdir(exist_ok=True)
        os.chown(home, 65534, 65534)
        with open(self.folder / "users", "a") as users:
            users.write(f"{name}:{{PLAIN}}word:65534:65534::{home}\n")

    def run(self, *command, **options):
        done = subprocess.run([*self.prefix, *map(str, command)], capture_output=True, **options)
        assert done.returncode == 0, done.stderr.decode()
        return done.stdout

    def doveadm(self, *arguments, **options):
        return self.run("doveadm", "-c", self.folder / "dovecot.conf", *arguments, **options)

    def configure(self, site="namespace inbox {\n  inbox = yes\n}\n"):
        usual = (_OWN[self.version] + _COMMON).format(folder=self.folder, port=self.port)
        (self.folder / "dovecot.conf").write_text(f"{usual}!include_try conf.d/*.conf\n!include local.conf\n")
        (self.folder / "local.conf").write_text(f"{site}\n")

    def connect(self):
        self.run(self.folder / "deploy/connect", self.folder)

    def start(self):
        argv = [*self.prefix, "dovecot", "-F", "-c", self.folder / "dovecot.conf"]
        self._running.enter_context(running(argv, self.port))

    @contextlib.contextmanager
    def imap(self, user=USER):
        with imaplib.IMAP4("127.0.0.1", self.port) as session:
            session.login(user, "word")
            yield session

    def close(self):
        self._running.close()
