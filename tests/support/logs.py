"""A synthetic log of a site that improves. As a program, it writes one: `python -m tests.support.logs MESSAGES`."""

import json
import math
import random
import sys
from datetime import UTC, datetime

START, WEEK = datetime(2027, 1, 4, tzinfo=UTC).timestamp(), 7 * 86400
USERS = [f"user{number}@{domain}" for number in range(20) for domain in ("example.org", "example.net")]
ODD_USER = USERS[7]  # junks good mail


def event(time, name, **fields):
    stamp = datetime.fromtimestamp(time, UTC).isoformat()
    return json.dumps(fields | {"event": name, "level": "info", "timestamp": stamp}, separators=(",", ":"))


def site_log(count, weeks=6):
    chance = random.Random(0)
    for number in range(count):
        time, to, is_spam = START + weeks * WEEK * number / count, chance.choice(USERS), chance.random() < 0.4
        score = chance.gauss((12 if is_spam else -4) + (2 if is_spam else -2) * number / count, 4.2)
        probability = round(1 / (1 + math.exp(2.8 - score)), 6)
        verdict = "spam" if score >= 5 else "unsure" if probability > 0.5 else "ham"
        id, sender = (
            f"{int(time):08x}{number:08x}",
            f"{'offers' if is_spam else 'news'}@s{int(chance.expovariate(0.1))}.example",
        )
        fields = {"id": id, "frontend": "smtp", "queue_id": None, "client": "203.0.113.7", "helo": "mx.sender.example"}
        fields |= {"sender": sender, "from_address": sender, "recipients": [to], "refused": {}, "size": 5000}
        fields |= {"message_id": f"<{number}@sender.example>", "verdict": verdict, "probability": probability}
        fields |= {"score": round(score, 2), "view": "whole", "points": dict.fromkeys(("headers", "body"), 1.25)}
        fields |= {"rule": None, "action": "tagged" if verdict == "spam" else "passed", "reply": "250 2.0.0 Ok"}
        fields |= {"next_hop_reply": f"250 2.0.0 Ok: queued as {number:010X}", "error": None}
        yield event(time, "message", **fields, score_ms=0.2, next_hop_ms=1 + chance.expovariate(0.5), total_ms=4.0)
        if chance.random() < (0.4 * (is_spam != (verdict == "spam")) or 0.3 * (to == ODD_USER and verdict == "ham")):
            lesson = {"by": "folder", "label": "ham" if verdict == "spam" else "spam", "user": to, "recipient": to}
            lesson |= {"identity": f"{number:040x}", "id": id, "change": "learned", "correction": True, "mistake": True}
            yield event(time + 3600, "learned", **lesson, probability_delivered=round(probability, 4))


if __name__ == "__main__":
    sys.stdout.writelines(line + "\n" for line in site_log(int(sys.argv[1])))
