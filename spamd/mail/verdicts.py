"""What other filters write into a message. Learned, it would say "spam" for as long as they ran, and nothing after."""

import re

_QUALIFIER = r"(?:possibl[ey]|probabl[ey]|potential|suspect(?:ed)?|likely|maybe|definitely|high|low|norton|anti|gmx)"
_KIND = r"(?:spam|junk|bulk|massmail|phish(?:ing)?|спам)"
_VERDICT = rf"(?:{_QUALIFIER}[ _-]?){{0,2}}{_KIND}(?:[ -]?(?:verdacht|suspected|e?-?mail|high|medium|low))?"
_SCORE = r"(?:score(?:/req)?[ :=]*+)?[(\[]?-?\d[\d.,/%]*+[)\]]?"
_SCORED = rf"[ !?*]*+{_VERDICT}[ !?*:=#-]*+(?:{_SCORE})?[ !?*]*+"
_STARS = "[*+#=!-]{1,9}"
_TAG = "|".join(
    (
        rf"\[{_SCORED}\](?::|\[-?[\d.]++\])?|\({_SCORED}\)|<{_SCORED}>|\{{{_SCORED}\}}",
        rf"{_STARS} ?(?:{_VERDICT}|unchecked|infected) ?(?:{_SCORE} ?)?{_STARS}(?:\(-?[\d.]++\)| score/req: \S++ -)?",
        r"\{(?:disarmed|(?:virus|fraud|filename|dangerous content)\?)\}",  # MailScanner
        r"\[(?:pmx:#*+|ext|external)\]|(?-i:SPAM)(?:-\w++)?:",
    )
)
_TAGS = re.compile(rf"\A(?:\s*+(?:{_TAG})){{1,8}}+\s*+", re.I)

_PRODUCTS = """
    amavis apple-action apple-movetofolder assp barracuda bayes bogosity brightmail canit cloudmark clx cm-analysis
    cm-score cmae cnfs crm114 ctch dcc dspam eop eset fe-policy feas forefront gdata greylist icl- ironport junk klms
    kse- mailcleaner mcafee mdaemon me-bayes me-vs message-delivery message-info mimecast ms-exchange-atp
    ms-exchange-organization ms-exchange-senderadcheck ms-office365-filtering pmas pmx proofpoint purgate pyzor
    quarantine razor rbl-warning recommended-action scanned-by sophos symantec text-classification tm-as tmase
    ui-filterresults ui-out-filterresults vade vr-score vr-status yahoofilteredbulk
"""
_HEADER = re.compile(
    rf"x-(?:original-)?(?:{'|'.join(_PRODUCTS.split())})|ironport-|ui-outboundreport|.*?(?:spam|mailscanner|virus)"
)


# By header, how another filter says "spam": SpamAssassin and Amavis, rspamd, and bogofilter.
_SAYS_SPAM = {
    **dict.fromkeys(("x-spam-flag", "x-spam-status", "x-spam"), re.compile(r"\s*(?:yes|true)", re.I)),
    "x-spamd-result": re.compile(r"\s*\w+:\s*true", re.I),
    "x-rspamd-action": re.compile(r"\s*(?:reject|add.header|rewrite.subject)", re.I),
    **dict.fromkeys(("x-spam-score", "x-spam_score"), re.compile(r"\s*(?:[5-9]|\d\d+)\b")),  # Exim, at the usual 5
    "x-bogosity": re.compile(r"\s*(?:spam|yes)", re.I),
}


def other_verdict(headers: list[tuple[str, str]]) -> str:
    """Either "spam" or "ham"; or "none" if no filter has marked it, as some do not with good mail."""
    first = dict(reversed(headers))
    said = [bool(says.match(first[name])) for name, says in _SAYS_SPAM.items() if name in first]
    if "x-spam-status" in first:  # it knows the site's own threshold
        said = [bool(_SAYS_SPAM["x-spam-status"].match(first["x-spam-status"]))]
    return "spam" if any(said) else "ham" if said else "none"


def untagged(subject: str) -> str:
    return _TAGS.sub("", subject)


def is_verdict(name: str) -> bool:
    """For a header's name in lower case."""
    return bool(_HEADER.match(name))
