"""`alt` on web pages and Markdown, its decisions, and the command."""

import base64
import csv
import io
import json
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import numpy as np
import pytest
from alt_toys import BLUE, GREEN, RED, StandIn, encoded, fill, lettering, photo, spacer
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from PIL import Image
from selectolax.lexbor import LexborHTMLParser

from parascribe import ParascribeError, Sentence
from parascribe.documents.alt import Documents, alt_text
from parascribe.documents.html import HtmlPage
from parascribe.documents.markdown import MarkdownPage
from parascribe.documents.opening import SUFFIXES
from parascribe.documents.placeholders import is_placeholder
from parascribe.documents.proposals import one_line

ALT = f' alt="{RED}"'
DATA = "data:image/png;base64," + base64.b64encode(photo()).decode()


@pytest.fixture
def site(tmp_path, monkeypatch):
    (site := tmp_path / "site").mkdir()
    pictures = {"a.png": photo(), "g.png": photo(1), "é b.png": photo(), "gap.png": spacer()}
    for name, content in (pictures | {"sale.png": lettering()}).items():
        (site / name).write_bytes(content)
    monkeypatch.chdir(site)
    return site


@pytest.fixture
def model(monkeypatch):
    monkeypatch.setattr("parascribe.captioners.loading.load", lambda *_: model)
    return (model := StandIn())


def after(name, source, model=None):
    Path(name).write_bytes(source.encode())
    fill(name, model)
    return Path(name).read_bytes().decode()


def proposal(source, model=None):
    Path("p.html").write_text(source, "utf-8")
    (only,) = Documents("p.html").propose(model or StandIn())
    return only


# «old|new» marks the one change that is expected.
@pytest.mark.parametrize(
    ("name", "case"),
    [
        *[("p.html", case) for case in [
            f"<P>&nbsp;&#xe9;\r\n<IMG\r\n SRC='a.png'«|{ALT}»  >\r\n",
            f'<img src=a.png«|{ALT}»><img src="a.png"«|{ALT}»/>',
            f'<img title="1 > 0" src="/%C3%A9%20b.png?v=1&amp;w=2#top"«|{ALT}» />',
            f'<img src="e\u0301 b.png"«|{ALT}»>',
            f"<img ALT = '«a.png|{RED}»' src=a.png>",
            f'<img alt=«Image|"{RED}"» src=a.png><img src=a.png alt="« |{RED}»">',
            f'<img src=a.png«|{ALT}» class=>',
            f'<img data-alt="x" src="{DATA}"«|{ALT}»>',
            f'<img src=gap.png data-src=a.png«|{ALT}»>',
            f'<img srcset="g.png 100w,a.png 900w"«|{ALT}»>',
            f'<picture><source srcset="a.png 2x"><img src="https://example.org/a.png"«|{ALT}»>',
            f"<template><img src=a.png«|{ALT}»></template><noscript><img src=a.png«|{ALT}»>",
            f'{{% if x %}}<img src=a.png class="{{{{ c("y>") }}}}"«|{ALT}»>{{% endif %}}',
            f"<style>@media x{{#a{{top:0}}}}</style><img src=a.png«|{ALT}»>{{# note #}}",
            f'<base href="x/"><img src="../a.png"«|{ALT}»>',
            f"<a href=/><img src=a.png«|{ALT}»> Visit the farm</a>",
            '<img src=gap.png width=40«| alt=""»>',
            f'<p role=img style="top:0; background: red url(\'a.png\')"«| aria-label="{RED}"»>',
            '<i aria-hidden«|="true"» style="background-image:url(gap.png)" role="img"></i>',
            f'<html lang=de><p lang=en-GB><img src=a.png«|{ALT}»>',
        ]],
        *[("p.md", case) for case in [
            f"# Title\r\n\r\n> - ![«|{RED}»](a.png 'Title')  \r\n",
            f"\ufeff![«alt text|{RED}»](<é b.png>) `![](a.png)` ![«a.png|{RED}»](a.png)",
            f"| a | b |\n|-|-|\n| x \\| y | ![«|{RED}»](/a.png) |",
            f"![«|{RED}»][r] ![«|{RED}][»image] ![«image][|{RED}][image»]"
            "\n\n[r]: a.png\n[image]: a.png",
            f'<p align="center">\n<img src="a.png"«|{ALT}»>\n</p>\n\nAnd <img src=a.png«|{ALT}»>.',
            f'> <img width=90\n> src="a.png"«|{ALT}»>',
            f"!!! note\n\n    ![«|{RED}»](a.png)\n\n        ![](a.png)",
            f"<figure markdown>\n  ![«|{RED}»](a.png){{ width=300 }}\n</figure>",
            f"---\ntitle: '![](a.png)'\n---\n![«|{RED}»](a.png)",
            f"---\n\n![«|{RED}»](a.png)\n\n---\n",
            f"Note[^1]\n\n[^1]: ![«|{RED}»]({DATA})",
            f"Write `{{{{` first.\n\n![«|{RED}»](a.png)\n\nThen `}}}}`.",
            f"```php\n<?php\n```\n![«|{RED}»](a.png)\n```php\n?>\n```",
            f"Write `<img src=a.png>` or `<code>`.\n\n1. Step\n\n    ![«|{RED}»](a.png)",
        ]],
        ("p.mdx", f"<Tabs>\n    ![«|{RED}»](a.png)\n</Tabs>\n\n{{/* ![](a.png) */}}"),
        ("p.xhtml", f'<title/><a href="x"/><![CDATA[> <img/>]]><img src="a.png"«|{ALT}»/>'),
    ],
)  # fmt: skip
def test_only_the_alt_text_changes(site, name, case):
    old, new = (re.sub(r"«(.*?)\|(.*?)»", side, case) for side in (r"\1", r"\2"))
    assert after(name, old) == new


@pytest.mark.parametrize(
    ("name", "source"),
    [
        ("p.html", '<img src=a.png alt="Our barn"><img src=a.png alt=""><img src=a.png alt>'),
        ("p.html", "<img src=a.png role=presentation><img src=a.png alt=image role=NONE>"),
        ("p.html", '<p aria-hidden="true"><img src=a.png></p><img src=a.png aria-label="Barn">'),
        (
            "p.html",
            "<svg role=img><title>Barn</title></svg><svg role=img aria-hidden=true /><svg/>",
        ),
        ("p.html", "<p role=img aria-label=Barn><p role=img :aria-label=x><p>Write role=img."),
        ("p.html", "<!-- <img src=a.png> --><script>'<img src=a.png>'</script><input name=q>"),
        ("p.html", "<textarea><img src=a.png></textarea><pre><code><img src=a.png></code></pre>"),
        ("p.html", '<p title="<img src=a.png>">{{ "<img src=a.png>" }}{# <img src=a.png> #}'),
        ("p.html", "<?php echo '<img src=a.png>' ?><img src=a.png {{ more }}><img :alt=x src=a>"),
        ("p.html", '<img src=a.png {% if a > 1 %}alt="Barn"{% endif %}><img src=a alt="{{ a }}">'),
        ("p.md", "```\n![](a.png)\n```\n\n    ![](a.png)\n\n\\![](a.png) <!-- ![](a.png) -->"),
        ("p.md", "{% highlight md %}\n![](a.png)\n{% endhighlight %}\n![{{ alt }}](a.png) ![][no]"),
        ("p.md", '![](a.png){fig-alt="Barn"} ![](a.png){: role="presentation"} ![Barn](a.png)'),
        ("p.mdx", "<img src={a} alt={`x ${y}`} />\n\n<img {...rest} />"),
    ],
)
def test_what_is_not_missing(site, name, source):
    Path(name).write_text(source)
    assert Documents(name).missing() == []


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        *[(text, True) for text in [
            "Image", "Picture 12", "IMG_2041", "DSC00412", "enter image description here",
            "fig:  a.png", "team_photo-2", "my holiday.JPG", r"C:\Users\Public\A day in May.png",
            "Screenshot 2024-03-01 at 10.15.22",
        ]],
        *[(text, False) for text in [
            "Image of a barn", "Team", "Logo", "Screenshot of index.png", "1984", "Photo booth",
        ]],
    ],
)  # fmt: skip
def test_placeholders(text, expected):
    assert is_placeholder(text, "img/team_photo-2.jpg?v=1") == expected


@pytest.mark.parametrize(
    ("encoding", "head", "written"),
    [
        ("utf-8", '<meta charset="utf-8">é', "Café 日"),
        ("utf-8-sig", "é", "Café 日"),
        ("utf-16", "é", "Café 日"),
        ("cp1252", '<meta charset="windows-1252">é', "Caf&#233; &#26085;"),
        ("cp1252", "é", "Caf&#233; &#26085;"),
        ("shift_jis", '<meta charset="Shift_JIS">本表', "Caf&#233; &#26085;"),
    ],
)
def test_encodings_are_kept(site, encoding, head, written):
    Path("p.html").write_bytes(f"{head}<img src=a.png>".encode(encoding))
    fill("p.html", StandIn([Sentence("Café 日")]))
    assert Path("p.html").read_bytes() == f'{head}<img src=a.png alt="{written}">'.encode(encoding)


@given(st.text("ab é\"'<>&;#[]()\\`*_{}%$|!~\n\0", min_size=1).map(one_line).filter(bool))
def test_any_text_stays_text(text):
    for kind, source in [
        (HtmlPage, b"<img alt='image' src=a>"),
        (MarkdownPage, b"| h |\n|-|\n| ` * ![](a) * |"),
        (MarkdownPage, b"| h |\n|-|\n| <img src=a> |"),
    ]:
        page = kind("p", source, None)
        page.slots()[0].fill(text)
        written = page.content().decode()
        assert not re.search(r"[{}$]|<%", written)
        html = MarkdownIt().enable("table").render(written)
        assert LexborHTMLParser(html).css_first("img").attributes["alt"] == text


def test_a_picture_of_text_gets_that_text(site):
    model = StandIn([Sentence("Black letters on white.")], "Big sale\nToday")
    assert proposal("<img src=sale.png>", model).alt_text == "Big sale Today"
    assert proposal("<a href=/><img src=sale.png></a>", model).alt_text == "Big sale Today"
    assert proposal("<input type=image src=sale.png>", model).alt_text == "Big sale Today"
    assert proposal("<a href=/><img src=sale.png>Big sale today!</a>", model).decorative
    assert proposal("<img src=a.png>", StandIn(text="EXIT")).alt_text == RED
    chart = StandIn([Sentence("A bar chart.")], "Sales\n2020")
    assert proposal("<img src=sale.png>", chart).alt_text == "A bar chart."
    assert not proposal("<img src=sale.png>", StandIn([], "Sales\n10\n20")).is_decided
    sign = StandIn([Sentence("A sign on a wall.")], "EXIT")
    assert proposal("<img src=a.png>", sign).alt_text == 'A sign on a wall. It reads "EXIT".'


def test_a_white_logo_is_no_spacer(site):
    Path("logo.png").write_bytes(lettering("white", (0, 0, 0, 0)))
    assert proposal("<img src=logo.png>", model := StandIn(text="Big sale")).alt_text == "Big sale"
    assert np.ptp(np.asarray(model.seen[0])) > 150


def test_a_caption_is_not_repeated(site):
    figure = "<figure><p><img src=a.png></p><figcaption>Figure 2: {}</figcaption></figure>"
    assert proposal(figure.format("the red barn in the field, 1931")).decorative
    assert proposal(f"<p><img src=a.png></p>\n<p><em>{RED}</em></p>").decorative
    assert proposal(figure.format("Home Farm")).alt_text == RED


@pytest.mark.parametrize(
    ("source", "reason"),
    [
        ("<a href=/> {% if x %}<span><img src=a.png></span>{% endif %} </a>", "link or button"),
        ("<button><img src=gap.png></button>", "link or button"),
        ("<map><area href=x></map>", "link or button"),
        ("<img src=//example.org/a.png>", "remote"),
        ("<img src=gap.png data-src=https://example.org/a.png>", "remote"),
        ("<img src=../secret.png>", "outside"),
        ("<img src=/%2e%2e/secret.png>", "outside"),
        ("<img src=link.png>", "outside"),
        ("<img src=file:///secret.png>", "outside"),
        ('<svg role="img"><circle r="9"/></svg>', "say what it shows"),
        ("<html lang=de-CH><img src=a.png>", f"translate: {RED}"),
        ("<img src=none.png>", "not found"),
        ("<img src=a%00.png>", "cannot be read"),
        ("<img src=p.html>", "not an SVG"),
        ('<img src="{{ base }}/a.png">', "template"),
    ],
)
def test_what_is_left_for_a_person(site, source, reason):
    (site.parent / "secret.png").write_bytes(photo(2))
    (site / "link.png").symlink_to(site.parent / "secret.png")
    found = proposal(source)
    assert (found.status, found.is_decided) == ("review", False) and reason in found.reason


def test_markdown_leaves_for_a_person(site):
    source = "![](gap.png) [![](a.png)](/) ![]({{ site.url }}/a.png)"
    assert after("p.md", source) == source
    assert [p.image for p in Documents("p.md").missing()] == ["gap.png", "a.png", "{{…}}/a.png"]


@pytest.mark.parametrize("sentences", [[], [Sentence(RED, 0.1, doubtful=True)]])
def test_doubt_writes_nothing(site, sentences):
    assert after("p.html", "<img src=a.png>", StandIn(sentences)) == "<img src=a.png>"


def test_each_picture_is_described_once(site):
    (site / "blog").mkdir()
    Path("blog/a.png").write_bytes(photo(2))
    Path("blog/p.html").write_text("<img src=a.png><img src=/a.png><img src=../g.png>")
    Path("q.md").write_text(f"![](a.png) ![]({DATA})")
    model = StandIn()
    texts = [found.alt_text for found in fill(".", model)]
    assert (texts, len(model.seen)) == ([BLUE, RED, GREEN, RED, RED], 3)


def test_others_documents_are_passed_over(site):
    (site / "node_modules").mkdir()
    for name in ("node_modules/p.md", "~$p.docx", "../out.md", "own.md"):
        Path(name).write_text("![](a.png)")
    Path("out.md").symlink_to("../out.md")
    Path("same.md").symlink_to("own.md")
    assert Documents(".").files == ["./own.md"]


def test_a_root_widens_the_tree(site):
    (site / "blog").mkdir()
    Path("blog/p.md").write_text("![](../a.png) ![](/g.png)")
    assert [found.alt_text for found in fill("blog/p.md")] == ["", ""]
    assert [found.alt_text for found in fill("blog/p.md", root=".")] == [RED, GREEN]


def test_svg_is_rendered_from_itself_alone(site):
    svg = '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 90 30">{}</svg>'
    other = f'<image href="{site / "a.png"}" width="90" height="30"/>'
    Path("s.svg").write_text(
        svg.format(f'{other}<text y="20" font-family="None" fill="lime">Hi</text>')
    )
    assert proposal("<img src=s.svg>", model := StandIn()).alt_text == GREEN
    assert model.seen[0].getpixel((512, 300)) == (255, 255, 255)
    Path("s.svg").write_text(svg.format(other))
    assert "other files" in proposal("<img src=s.svg>").reason
    Path("t.txt").write_text("secret")
    entity = f'<!DOCTYPE svg [<!ENTITY e SYSTEM "{(site / "t.txt").as_uri()}">]>'
    Path("s.svg").write_text(entity + svg.format('<text y="20">&e;</text>'))
    assert "not an SVG" in proposal("<img src=s.svg>").reason


def test_the_command(site, run, model):
    Path("p.html").write_text(source := "<img src=a.png>\n<a href=/><img src=g.png alt=image></a>")
    checked = run("alt", ".", "--check")
    assert (checked.status, model.seen) == (1, [])
    assert checked.out.splitlines() == [
        "./p.html, line 1: a.png: no alt text",
        './p.html, line 2: g.png: "image" is a placeholder',
    ]
    listed = run("alt", "p.html", "--format", "jsonl")
    assert [(row["alt_text"], row["status"]) for row in listed.rows] == [
        (RED, "described"),
        ("", "review"),
    ]
    assert (listed.status, Path("p.html").read_text()) == (0, source)
    assert "1 written, 1 left for a person" in run("alt", ".", "--write").err
    stamp = Path("p.html").stat().st_mtime_ns
    assert run("alt", ".", "--write").status == 0 and Path("p.html").stat().st_mtime_ns == stamp
    assert run("alt", ".", "--check", "--exclude", "p.*").status == 0
    assert run("alt", ".", "--check", "--write").status == 2
    assert run("alt", ".", "-o", "p.html", "--overwrite").status == 2


def test_a_bad_file_does_not_stop_the_rest(site, run, model):
    Path("p.md").write_text("![](a.png)")
    Path("bad.docx").write_text("no archive")
    done = run("alt", "bad.docx", "none.md", "a.png", "p.md", "--write")
    named = [line.partition(":")[0] for line in done.err.splitlines()[:3]]
    assert (done.status, named) == (1, ["bad.docx", "none.md", "a.png"])
    assert Path("p.md").read_text() == f"![{RED}](a.png)"


@pytest.mark.parametrize("delimiter", ",;")
def test_an_edited_list_is_applied(site, run, model, delimiter):
    Path("p.html").write_text("<img src=a.png><img src=a.png><img src=gap.png><img src=g.png>")
    assert run("alt", ".", "-o", "list.csv").status == 0
    assert run("alt", ".", "-o", "list.csv").status == 2
    rows = list(csv.DictReader(io.StringIO(Path("list.csv").read_text("utf-8-sig"))))
    rows[0]["alt_text"], rows[1]["decorative"], rows[2]["alt_text"] = "'=The barn", "TRUE", "A dot"
    with Path("list.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]), delimiter=delimiter)
        writer.writeheader()
        writer.writerows(reversed(rows))
    edited = Path("p.html").read_text().replace("g.png", 'g.png alt="Mine"')
    Path("p.html").write_text(f"<img src=new.png>\n{edited}")
    for _ in range(2):
        assert run("alt", ".", "--apply", "list.csv").status == 0
        assert Path("p.html").read_text() == (
            '<img src=new.png>\n<img src=a.png alt="=The barn"><img src=a.png alt="">'
            '<img src=gap.png alt="A dot"><img src=g.png alt="Mine">'
        )


def test_a_model_may_write_in_the_pages_language(site):
    german = StandIn([Sentence("Eine Scheune an einem Feld.")])
    assert proposal("<html lang=de><img src=a.png>", german).status == "described"


def test_what_was_written_is_corrected_through_its_list(site, run, model):
    Path("p.html").write_text("<img src=a.png><img src=g.png><svg role=img><g/></svg>")
    Path("q.md").write_text("![](a.png)")
    run("alt", ".", "--write", "-o", "list.jsonl")
    Path("p.html").write_text(Path("p.html").read_text().replace(GREEN, "Mine"))
    rows = map(json.loads, Path("list.jsonl").read_text().splitlines())
    edited = (json.dumps(row | {"alt_text": f"Farm {n}"}) for n, row in enumerate(rows))
    Path("list.jsonl").write_text("\n".join(edited))
    assert "3 written" in run("alt", ".", "--apply", "list.jsonl").err
    assert Path("p.html").read_text() + Path("q.md").read_text() == (
        '<img src=a.png alt="Farm 0"><img src=g.png alt="Mine">'
        '<svg role=img aria-label="Farm 2"><g/></svg>![Farm 3](a.png)'
    )


def test_a_list_of_version_1_applies_only_where_it_fits(site, run):
    rows = (Path(__file__).parent / "fixtures/alt-list-1.jsonl").read_text()
    Path("list.jsonl").write_text(rows + json.dumps(json.loads(rows) | {"file": "../q.md"}))
    for name in ("p.md", "../q.md"):
        Path(name).write_text("![](a.png)")
    done = run("alt", ".", "--apply", "list.jsonl")
    assert done.status == 1 and "../q.md: is not among" in done.err
    assert (Path("p.md").read_text(), Path("../q.md").read_text()) == (
        "![Barn](a.png)",
        "![](a.png)",
    )
    Path("p.md").write_text("![](g.png)")
    assert "no longer there" in run("alt", ".", "--apply", "list.jsonl").err


def test_the_function(site):
    Path("p.md").write_text("![](a.png)")
    assert [found.alt_text for found in alt_text(".", StandIn())] == [RED]
    assert Path("p.md").read_text() == "![](a.png)"
    with pytest.raises(ParascribeError, match=r"none\.html"):
        alt_text(["none.html", "p.md"], StandIn(), write=True)
    assert Path("p.md").read_text() == f"![{RED}](a.png)"


def test_an_editor_gets_the_picture(site):
    Path("p.md").write_text("![](a.png) ![](https://example.org/a.png)")
    local, remote = map((documents := Documents(".")).picture, documents.missing())
    assert encoded(Image.open(io.BytesIO(local))) == photo() and remote is None


def test_check_imports_nothing_heavy(site):
    Path("p.md").write_text("![](a.png)")
    script = (
        "import atexit, sys, parascribe.cli as cli\n"
        "atexit.register(lambda: print({'torch', 'numpy', 'PIL'} & set(sys.modules)))\n"
        "cli.main(['alt', '--check', '.'])"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (done.returncode, done.stdout.splitlines()[-1]) == (1, "set()")


def test_the_hook_matches_the_package():
    top = Path(__file__).parents[1]
    hook = (top / ".pre-commit-hooks.yaml").read_text()
    extras = tomllib.loads((top / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    assert set(json.loads(re.search(r"dependencies: (.*)", hook)[1])) <= set(extras["documents"])
    assert {f".{s}" for s in re.search(r"\\\.\((.*)\)", hook)[1].split("|")} == set(SUFFIXES)
