"""What a mail client shows of an invitation (iCalendar, RFC 5545)."""

import re

_FOLD = re.compile(r"\n[ \t]")  # section 3.1
_SHOWN = re.compile(
    r'^(summary|description|location|comment|url|x-alt-desc)(?:;(?:[^":\n]|"[^"\n]*+")*+)?:(.*)', re.I | re.M
)
_ESCAPED = re.compile(r"\\(.)")  # section 3.3.11


def invitation(calendar: str) -> tuple[str, str]:
    """Its plain text, and the HTML that Outlook shows in place of the description."""
    if "begin:v" not in calendar.lower():
        return calendar, ""
    plain: list[str] = []
    html: list[str] = []
    for name, value in _SHOWN.findall(_FOLD.sub("", calendar)):
        text = _ESCAPED.sub(lambda escape: "\n" if escape[1] in "nN" else escape[1], value)
        (html if name.lower() == "x-alt-desc" else plain).append(text)
    return "\n".join(plain), "<br>".join(html)
