"""Serves /metrics and /health, from the tally of all processes."""

import json
import threading
from collections.abc import Iterator
from http.server import ThreadingHTTPServer
from itertools import accumulate

from prometheus_client import CollectorRegistry, MetricsHandler
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector
from prometheus_client.utils import floatToGoString

from spamd.bayes.model import Model
from spamd.bayes.verdict import VERDICTS
from spamd.daemon.child import Child
from spamd.daemon.health import problems
from spamd.learning.snapshot import Snapshot, policy_for
from spamd.ledger.lesson import LABELS
from spamd.state import State
from spamd.tally import ACTIONS, LATENCY_BOUNDS, Tally

_COUNTERS = {
    "next_hop_failures": "Transactions deferred because the next hop failed",
    "log_events_dropped": "Log events dropped because their reader was blocked",
    "restarts": "Processes that died and were started again",
    "lessons_learned": "Lessons from folders, commands and spamc clients",
    "corrections": "Lessons that were taught alone, and that the model had wrong",
    "mistakes": "Lessons that showed a verdict to be wrong",
    "lessons_taken_back": "Lessons undone by forget or rollback",
    "released": "Messages released from the quarantine",
}
_GAUGES = {
    "connections": "Open client connections",
    "workers": "Workers that accept mail",
    "ledger_failing": "1 while the ledger cannot be read or written",
    "feedback_waiting": "Feedback files not yet learned",
}


class _Daemon(Collector):
    def __init__(self, tally: Tally, state: State, model: Model, shared: bool) -> None:
        self._tally, self._state, self._model, self._shared = tally, state, model, shared
        self._snapshot = Snapshot(state, model)

    def health(self) -> dict[str, object]:
        counts, found = self._snapshot.current(), problems(self._tally)
        return {
            "accepting": self._tally.total("workers") > 0,
            "trained": bool(counts and not self._model.policy.still_needed(counts.lessons)),
            "learning": self._tally.total("learner_ready") > 0 and found.keys() <= {"scoring", "unwatched"},
        } | ({"problems": list(found.values())} if found else {})

    def collect(self) -> Iterator[Metric]:
        total, counts = self._tally.total, self._snapshot.current()
        for name, label, kinds in (("messages", "action", ACTIONS), ("verdicts", "verdict", VERDICTS)):
            family = CounterMetricFamily(f"spamd_{name}", f"Transactions by {label}", labels=[label])
            for kind in kinds:
                family.add_metric([kind], total(f"{label}:{kind}"))
            yield family
        for name, meaning in _COUNTERS.items():
            yield CounterMetricFamily(f"spamd_{name}", meaning, total(name))
        for name, meaning in _GAUGES.items():
            yield GaugeMetricFamily(f"spamd_{name}", meaning, total(name))
        sums = accumulate(total(f"latency:{bound}") for bound in LATENCY_BOUNDS)
        buckets = list(zip(map(floatToGoString, LATENCY_BOUNDS), sums, strict=True))
        yield HistogramMetricFamily(
            "spamd_latency_seconds", "From the final dot to our reply", buckets, total("latency")
        )
        lessons = GaugeMetricFamily("spamd_lessons", "Lessons in the model", labels=["label"])
        for label, number in zip(LABELS, counts.lessons if counts else (0, 0), strict=True):
            lessons.add_metric([label], number)
        yield lessons
        yield GaugeMetricFamily(
            "spamd_trained", "1 once there are enough lessons for verdicts", bool(self.health()["trained"])
        )
        yield GaugeMetricFamily("spamd_problems", "Problems that /health lists", len(problems(self._tally)))
        if self._shared and (behind := self._state.seconds_behind()) is not None:
            yield GaugeMetricFamily("spamd_ledger_behind_seconds", "Time since it was level with the ledger", behind)


def run(child: Child, model: Model) -> None:
    daemon = _Daemon(child.tally, State(child.settings), model, bool(child.settings.ledger))
    served = CollectorRegistry()
    served.register(daemon)

    class Handler(MetricsHandler):
        timeout = 10
        registry = served

        def do_GET(self) -> None:
            path = self.path.partition("?")[0]
            if path == "/metrics":
                self.path = path  # there is no choosing among our metrics
                super().do_GET()
            elif path == "/health":
                health = daemon.health()
                body = json.dumps(health, separators=(",", ":")).encode()
                self.send_response(200 if health["accepting"] else 503)
                self.send_header("Content-Type", "application/json")
                self.end_headers()
                self.wfile.write(body)
            else:
                self.send_error(404, explain="Try /metrics or /health")

    server = ThreadingHTTPServer(("", 0), Handler, bind_and_activate=False)
    server.socket = child.listeners["metrics"]
    threading.Thread(target=server.serve_forever, daemon=True).start()
    while settings := child.next_order():
        model.policy = policy_for(settings)
