"""The glossary, and the tools that build and check the site. `make docs` runs those on the whole site."""

import sys
from pathlib import Path

import nbformat
import pytest
from nbformat import v4

NBS = Path(__file__).parents[1] / "nbs"
sys.path.append(str(NBS.parent / "tools"))

import check_layout  # noqa: E402
import check_links  # noqa: E402
import glossary  # noqa: E402
import internals  # noqa: E402
import pages  # noqa: E402
import search_index  # noqa: E402


def test_the_glossary_page_matches_its_source():
    assert glossary.PAGE.read_text(encoding="utf-8") == glossary.glossary(), "run `make export`"


def test_each_term_has_its_own_anchor_and_a_page():
    terms = glossary.terms()
    assert all(term.keys() == {"name", "paper", "meaning", "page"} for term in terms)
    assert len({term["name"].lower().replace(" ", "-") for term in terms}) == len(terms)
    assert not [term["name"] for term in terms if not (NBS / term["page"]).is_file()]


def test_only_links_to_our_own_pages_are_rewritten():
    external = "[c](https://example.org/README.md) `d.md`"
    assert pages.link_to_html(f"[a](../a.ipynb#b) [b](b.md) {external}") == f"[a](../a.html#b) [b](b.html) {external}"


def test_the_search_index_has_each_section_once_and_no_code():
    markup = """<main><h1>Title</h1> <p>Introduction.</p> <pre>import secret</pre>
        <section id="a"><h2>A</h2> <p>Outer.</p> <section id="b"><h3>B</h3> <p>Inner.</p></section></section></main>"""
    entries = [(entry["href"], entry["section"], entry["text"]) for entry in search_index.page_entries("p", markup)]
    assert entries == [("p", "", "Introduction."), ("p#a", "A", "Outer."), ("p#b", "B", "Inner.")]


def test_an_internals_page_has_the_code_the_outputs_and_the_alt_text(tmp_path):
    outputs = [v4.new_output("stream", text="printed"), v4.new_output("display_data", {"image/png": "AAAA"})]
    cells = [
        v4.new_code_cell('#| fig-alt: "A ring"\ndraw()', outputs=outputs),
        v4.new_code_cell("#| echo: false\nunshown()"),
    ]
    nbformat.write(v4.new_notebook(cells=cells), tmp_path / "page.ipynb")
    markdown = internals.notebook_markdown(tmp_path / "page.ipynb")
    assert all(text in markdown for text in ("python\ndraw()", "printed", 'base64,AAAA" alt="A ring"'))
    assert "#|" not in markdown and "unshown" not in markdown


@pytest.mark.parametrize(
    ("markup", "fault"),
    [
        ('<a href="missing.html">', "broken link"),
        ('<a href="#missing">', "broken link"),
        ('<img src="data:,">', "no alt text"),
        ('<img src="data:," alt="">', "no alt text"),
        ('<script src="https://example.org/a.js"></script>', "needs the network"),
        ("<p>/home/someone/file</p>", "where it was made"),
        ("<p>Kapl et\nal.</p>", "cites the paper"),
    ],
)
def test_the_site_check_finds(markup, fault, tmp_path):
    sound = '<a id="top" href="#top"></a><img src="data:," alt="A scene">'
    (tmp_path / "sound.html").write_text(f'{sound}<a href="{check_links.PAPER}">Kapl et al.</a>')
    (tmp_path / "faulty.html").write_text(sound + markup)
    assert not check_links.page_faults(tmp_path / "sound.html")
    [message] = check_links.page_faults(tmp_path / "faulty.html")
    assert fault in message


@pytest.mark.long
@pytest.mark.skipif(not check_layout.find_browser(), reason="needs Chromium or Chrome")
def test_the_layout_check_finds_what_is_cut_off(tmp_path):
    table = f"<table><tr><td>{'w' * 100}</td></tr></table>"
    bodies = {
        "scrolling.html": f'<div style="overflow-x: auto">{table}</div><math display="block"><mi>x</mi></math>',
        "wide.html": table,
        "clipped.html": f'<div style="overflow: hidden">{table}</div>',
        "formula.html": f'<math display="block" style="overflow-x: auto">{"<mi>x</mi><mo>+</mo>" * 40}</math>',
    }
    for name, body in bodies.items():
        (tmp_path / name).write_text(f'<!DOCTYPE html><meta name="viewport" content="width=device-width">{body}')
    faults = check_layout.layout_faults(check_layout.find_browser(), tmp_path, list(bodies))
    assert not faults["scrolling.html"]
    assert "the page is" in faults["wide.html"][0]
    assert "<table> is cut off" in faults["clipped.html"][0]
    assert "a formula is" in faults["formula.html"][0]
