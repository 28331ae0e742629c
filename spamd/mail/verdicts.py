"""What other filters write into a message. Learned, it would say "spam" for as long as they ran, and nothing after."""

import re

_QUALIFIER = r"(?:possibl[ey]|probabl[ey]|potential|suspect(?:ed)?|likely|maybe|definitely|high|low|norton|anti|mcafee)"
_VERDICT = (
    rf"(?:{_QUALIFIER}[ _-]?){{0,2}}(?:spam|junk|bulk|phish(?:ing)?|спам)(?:[ -]?(?:verdacht|suspected|e?-?mail))?"
)
_SCORED = rf"[ !?*]*+{_VERDICT}[ !?*:=-]*+(?:score[ :=]*+)?(?:[(\[]?-?\d[\d.,/%]*+[)\]]?)?[ !?*]*+"
_TAG = (
    rf"\[{_SCORED}\]|\({_SCORED}\)|<{_SCORED}>|\{{(?:{_SCORED}|disarmed|(?:virus|fraud|filename)\?)\}}"
    rf"|[*+#=!-]{{1,9}} ?(?:{_VERDICT}|unchecked) ?(?:[(\[]?-?\d[\d.,/%]*+[)\]]? ?)?[*+#=!-]{{1,9}}"
    r"|(?-i:SPAM)(?:-\w++)?:"
)
_TAGS = re.compile(rf"\A(?:\s*+(?:{_TAG})){{1,8}}+\s*+", re.I)

_PRODUCTS = """
    amavis assp barracuda bayes bogosity brightmail canit clx cm-analysis cmae cnfs crm114 ctch dcc dspam eop eset
    fe-policy feas forefront gdata greylist ironport junk klms kse kse-antispam mailcleaner mcafee mdaemon me-bayes
    microsoft-antispam mimecast ms-exchange-organization ms-exchange-atp ms-exchange-senderadcheck
    ms-office365-filtering pmas pmx proofpoint pyzor quarantine razor scanned-by sophos symantec
    text-classification tm-as tmase ui-filterresults vade vr-score vr-status yahoofilteredbulk
"""
_HEADER = re.compile(
    rf"x-(?:original-)?(?:{'|'.join(_PRODUCTS.split())})|ironport-|ui-outboundreport|.*?(?:spam|mailscanner|virus)"
)


def untagged(subject: str) -> str:
    return _TAGS.sub("", subject)


def is_verdict(name: str) -> bool:
    """For a header's name in lower case."""
    return bool(_HEADER.match(name))
