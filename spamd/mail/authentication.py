"""What a verifier says about a message in Authentication-Results (RFC 8601), and whom the message claims to be from."""

import re
from collections.abc import Callable
from email.utils import getaddresses
from functools import cache
from typing import NamedTuple, cast

from spamd import values
from spamd.mail.headers import raw_authors
from spamd.mail.raw import Raw

_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*+"?|\\.|[();]|[^"\\();]++', re.S)
_PAIR = re.compile(r'([\w-]++(?:\s*+[./]\s*+[\w-]++)?)\s*+=\s*+((?:"(?:[^"\\]|\\.)*+"|[^\s"]++)++)', re.S)
_PLAIN = r"[\w.+=-]++@[\w.-]++"
_USUAL_FROM = re.compile(rf'\s*+(?:({_PLAIN})|(?:"[^"\\]*+"|[^"\\<>()\[\]@,;:])*+<({_PLAIN})>)\s*+')
_LONGEST = 8000  # characters of one header


class Results(NamedTuple):
    authserv: str
    methods: set[str]
    passes: list[tuple[str, dict[str, str]]]  # each method that passed, with its properties

    @classmethod
    def of(cls, value: str) -> Results:
        first, *others = _clauses(value.lower()[:_LONGEST])
        methods, passes = set(), []
        for clause in others[: -1 if len(value) > _LONGEST else None]:
            pairs = [("".join(name.split()), text.strip('"')) for name, text in _PAIR.findall(clause)]
            if pairs:
                methods.add(method := pairs[0][0].partition("/")[0])
                passes += [(method, dict(reversed(pairs[1:])))] * (pairs[0][1] == "pass")
        return cls("".join(first.split()[:1]).strip('"').rstrip("."), methods, passes)

    def vouch_for(self, author: str, *, by_dmarc: bool = True) -> bool:
        """By DMARC, or by a DKIM signature that is aligned with its domain (RFC 7489 3.1.1, relaxed)."""
        domain = _domain(author)
        for method, properties in self.passes:
            if by_dmarc and method == "dmarc" and _domain(properties.get("header.from", domain)) == domain:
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
def _private_suffix() -> Callable[[str], str | None]:
    from publicsuffixlist import PublicSuffixList  # only now: few sites need it

    return cast(Callable[[str], str | None], PublicSuffixList().privatesuffix)


def _owner(domain: str) -> str:
    return _private_suffix()(domain) or domain


def author_of(raw: Raw) -> str:
    """The address in From, as a verifier reads it: before encoded words are decoded. Nothing unless it has just one."""
    fields = raw_authors(raw)
    if len(fields) != 1 or len(fields[0]) > _LONGEST:
        return ""
    if usual := _USUAL_FROM.fullmatch(fields[0]):  # in a twentieth of the time
        return usual[1] or usual[2]
    addresses = [address for _, address in getaddresses([" ".join(fields[0].split())]) if "@" in address]
    return addresses[0] if len(addresses) == 1 else ""
