"""A private Postfix that deploy/postfix/connect has joined to spamd."""

from tests.support.daemon import Wire, free_port, spamd
from tests.support.postfix import Postfix

CLIENT = "127.0.0.9"


class Site:
    """A Postfix that takes mail for example.org and hands it to `hop`."""

    def __init__(self, folder, hop, serve, placement, main="", master="{front} inet n - n - - smtpd"):
        self._serve, self._ours, self._back, public = serve, free_port(), free_port(), free_port()
        self.front, self.port = f"127.0.0.1:{public}", self._ours if placement == "behind" else public
        self._flags = [f"--listen=127.0.0.1:{self._ours}"]
        if placement == "milter":
            self._flags = ["--listen=off", f"--milter=inet:127.0.0.1:{self._ours}"]
        if placement == "behind":
            self._flags += ["--xclient", "--trusted-networks=127.0.0.0/8"]
        main, master = f"relay_domains = example.org\n{main}", master.format(front=self.front)
        self.postfix = Postfix(folder / "postfix", self._back, hop.port, master, main, start=False)
        assert (connected := self.connect(placement)).returncode == 0, connected.stderr

    def connect(self, placement):
        return self.postfix.connect("--ports", self._ours, self._back, placement, f"{self.front}/inet")

    def serve(self, *flags, **options):
        if not self.postfix.process:
            self.postfix.start()
        return self._serve(*self._flags, *flags, next_hop=f"127.0.0.1:{self._back}", **options)

    def send(self, raw, *recipients, source=CLIENT, **options):
        with Wire(self.port, source=source) as client:
            return client.send(raw, *recipients, **options)

    def doctor(self, *flags):
        """What it finds wrong with Postfix. It also fails for want of a state folder."""
        flags = [*self._flags, f"--next-hop=127.0.0.1:{self._back}", "--state=/dev/null/none", *flags]
        lines = spamd("doctor", *flags, status=1, MAIL_CONFIG=str(self.postfix.folder)).stdout.splitlines()
        assert any("Postfix" in line for line in lines)
        return "\n".join(line for line in lines if line.startswith("FAIL  Postfix"))

    def change(self, *settings):
        """Each is ENTRY/NAME=VALUE, where `front` and `back` stand for those entries."""
        for setting in settings:
            setting = setting.replace("front/", f"{self.front}/inet/")
            self.postfix.postconf("-P", setting.replace("back/", f"127.0.0.1:{self._back}/inet/"))

    def close(self):
        self.postfix.close()
