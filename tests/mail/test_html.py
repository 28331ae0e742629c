import pytest

from spamd.mail.html import render


@pytest.mark.parametrize(
    ("html", "seen"),
    [
        ("V<b>ia</b>g<!-- x -->r<made-up>a", "Viagra"),
        ("one<br>two<p>three</p><td>four", "one two three four"),
        ("caf&eacute; &#86;&#x69;p &#0000000000086;", "café Vip V"),
        ("<style>p {color: red}</style><script>if (a<b) x()</script><title>t</title>text", "text"),
        ("&#x66<b></b>ace &<b>not</b>ice", "face &notice"),
        ('<div style="color:#fff"><b style="color:red">two</b> <b style="color:red">words</b></div>', "two words"),
        ("o</img>n</hr>e<input type=hidden>s</br>two", "ones two"),
        ("<span><div>a</span></div>b<h1>c</h2>d<span style='display:flex'>e</span>f", "a b c d e f"),
        ("1 < 2 and 3 > 2", "1 < 2 and 3 > 2"),
        ('<style>.http {display:none}</style><div class="http1">no link</div>', "no link"),
        ("a<img alt='1 < 2'>b <i", "a b"),
        ("<p title='<!--'>in quotes<p title='-->'> <title-x>made up</title-x>", "in quotes made up"),
        ("<textarea><b>raw</b></textarea><svg><text>drawn</text></svg>", "<b>raw</b> drawn"),
        ("<style>td.a{background:#036}</style><table><td class=a><p style='color:#fff'>on a rule", "on a rule"),
        ('<div style="font-size:0"><div style="font-size:14px">layout</div></div>', "layout"),
        ('<table><td bgcolor="navy"><font color="white">on dark</font></td>', "on dark"),
        ('<p style="display:none;display:block">last wins</p>', "last wins"),
        ("<style>@media print {.a {display:none}}</style><p class=a>screen</p>", "screen"),
        ('<input type="hidden" name=a>form', "form"),
        *((f'<p style="visibility:{value}">seen', "seen") for value in ("inherit", "initial", "show", "")),
        *((f'<p style="font-size:{size}">seen', "seen") for size in ("2vw", "2ex", "1pc")),
        ("<body bgcolor=black text=black>unseen<a href=x>link</a>", "link"),
        ('<style>.x b {color:#ccc}</style><td class=x style="background:#000"><b>by a rule', "by a rule"),
        ('<p style="display:none">unclosed<p>next paragraph', "next paragraph"),
    ],
)
def test_visible_text(html, seen):
    assert " ".join(render(html).text.split()) == seen


@pytest.mark.parametrize(
    "opening",
    [
        *(
            f'<div style="{style}">'
            for style in (
                *("display:none", "DISPLAY : NONE !important", "visibility:hidden", "opacity:0", "font-size:0"),
                *(
                    "font-size: 1px",
                    "font-size:0vw",
                    "visibility:collapse",
                    "font-size:0.1em",
                    "font:0/0 a",
                    "color:#FFF",
                    "color: rgb(255, 255, 255)",
                ),
                *("color:red;background:red", "position:absolute;left:-9999px", "max-height:0;overflow:hidden"),
                *(
                    "color:hsl(0,0%,100%)",
                    "font-size:calc(0px)",
                    "color:transparent",
                    "color:#fefefe",
                    "color:rgba(0,0,0,0)",
                    "display:/**/none",
                ),
            )
        ),
        "<div hidden>",
        '<div style="http:0;display:none">',
        '<a href="http://a.example/1"></a><div href="http://a.example/2" hidden>',
        "<div style='display:none' title='a>b'>",
        "<style>.a, #b {display: none}</style><div class='c a'>",
        "<style><!-- div#b {font-size:0} --></style><div id=b>",
        "<style>body .a {display: none}</style><div class=a>",
    ],
)
def test_hidden_text(opening):
    assert render(f"before {opening}padding <div>more</div> padding</div> after").text.split() == ["before", "after"]


@pytest.mark.parametrize(
    "html",
    [
        *("<!-- {} -->", "<!--[if mso]><p>{}</p><![endif]-->", "<!-- {}", "<style>{}", "<title>{}</title>"),
        *('<img alt="{}">', "<style>p::after {{content: '{}'}}</style>", '<p title="{}', "<noframes>{}</noframes>"),
        *("<svg><svg/><style><p>{}</style>", "<math></svg><style><p>{}</style>", "<svg><style/>{}</style>"),
        *(
            '<input alt=x value="{}">',
            '<input placeholder="{}">',
            '<style>p::after {{content: "two " "words"}}</style>',
        ),
        "<!--<style>--><!--[if mso]>{}<![endif]--><!--</style>-->",
    ],
)
def test_what_only_some_clients_show_is_set_aside(html):
    page = render(html.format("two words"))
    assert "two words" in page.aside and not page.text.strip()


def test_markup_holds_each_tag_once():
    assert render('<a href="x">a</a><a href="x">b</a><img src=y>').markup == 'a href="x"\nimg src=y'


@pytest.mark.parametrize("filler", ["<i></i>" * 11_000, "".join(f"<i id={n}></i>" for n in range(5000))], ids=len)
def test_past_the_budget_text_counts_as_seen(filler):
    html = f'<p hidden>unseen</p><div style="font-size:0">{filler}<b style="font-size:12px">seen</b></div>'
    assert render(html).text.split() == ["seen"]
