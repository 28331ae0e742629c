"""What a verifier says about a message in Authentication-Results (RFC 8601), and whom the message claims to be from."""

import re
from email.utils import getaddresses
from functools import cache
from typing import NamedTuple

lazy from publicsuffixlist import PublicSuffixList

from spamd import values
from spamd.mail.message import Message

_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*+"?|\\.|[();]|[^"\\();]++', re.S)
_PAIR = re.compile(r'([\w-]++(?:\s*+[./]\s*+[\w-]++)?)\s*+=\s*+((?:"(?:[^"\\]|\\.)*+"|[^\s"]++)++)', re.S)
_LONGEST = 8000  # characters of one header


class Results(NamedTuple):
    authserv: str
    passes: list[tuple[str, dict[str, str]]]  # each method that passed, with its properties

    @classmethod
    def of(cls, value: str) -> Results:
        first, *others = _clauses(value.lower()[:_LONGEST])
        passes = []
        for clause in others[: -1 if len(value) > _LONGEST else None]:
            pairs = [("".join(name.split()), text.strip('"')) for name, text in _PAIR.findall(clause)]
            if pairs and pairs[0][1] == "pass":
                passes.append((pairs[0][0].partition("/")[0], dict(reversed(pairs[1:]))))
        return cls("".join(first.split()[:1]).strip('"').rstrip("."), passes)

    def vouch_for(self, domain: str) -> bool:
        """By DMARC, or by a DKIM signature that is aligned with it (RFC 7489 3.1.1, relaxed)."""
        for method, properties in self.passes:
            if method == "dmarc" and _domain(properties.get("header.from", domain)) == domain:
                return True
            signer = _domain(properties.get("header.d") or properties.get("header.i", ""))
            if method == "dkim" and signer and (signer == domain or _owner(signer) == _owner(domain)):
                return True
        return False


def _clauses(value: str) -> list[str]:
    """Between semicolons, without comments. Both a comment and a quoted string can hold a sender's words."""
    clauses, depth, at = [""], 0, 0
    while found := _TOKEN.match(value, at):
        token = '"' if depth and found[0].startswith('"') else found[0]  # within a comment, a quote is only a character
        at += len(token)
        if token in ("(", ")"):
            depth = max(0, depth + (1 if token == "(" else -1))
            clauses[-1] += " "
        elif token == ";" and not depth:
            clauses.append("")
        elif not depth:
            clauses[-1] += token
    return clauses


def _domain(text: str) -> str:
    try:
        return values.domain(text.rpartition("@")[2])
    except ValueError:
        return ""


@cache
def _suffixes() -> PublicSuffixList:
    return PublicSuffixList()


def _owner(domain: str) -> str:
    return str(_suffixes().privatesuffix(domain) or domain)


def author_of(message: Message) -> tuple[str, str]:
    """The address in From, and its domain. Nothing if a verifier or a mail client could take another for it."""
    fields = [value for name, value in message.headers if name == "from"]
    if len(fields) != 1 or len(fields[0]) > 1000:
        return "", ""
    field = " ".join(fields[0].lower().split())
    addresses = [address for _, address in getaddresses([field], strict=False) if "@" in address]
    if not addresses:
        return "", ""
    # We see the field decoded, and an encoded name could spell out brackets and a neighbour's address.
    named = {*addresses, *re.findall(rf'[^\s<>"(),]*@{re.escape(addresses[-1].rpartition("@")[2])}', field)}
    return (addresses[-1], _domain(addresses[-1])) if len(named) == 1 else ("", "")
