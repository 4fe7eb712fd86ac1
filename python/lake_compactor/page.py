"""The parts of the report's page. Text is escaped here, and nowhere else."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from html import escape

#: It styles nothing outside the report, and takes its colours from the notebook or page around it.
STYLE = """
.lake-report { font: 15px/1.45 system-ui, sans-serif; max-width: 56rem; overflow-wrap: anywhere }
.lake-report h2 { font-size: 1.05em; margin: 1.4em 0 .35em }
.lake-report p { margin: .2em 0 }
.lake-report pre { margin: .4em 0; padding: .5em .7em; background: #8882; border-radius: 4px; white-space: pre-wrap }
.lake-report section { overflow-x: auto }
.lake-report table { width: 100%; margin: 0; border-collapse: collapse; font-variant-numeric: tabular-nums }
.lake-report th, .lake-report td { padding: .2em .6em; text-align: right; white-space: nowrap }
.lake-report .figures tr { border-bottom: 1px solid #8884 }
.lake-report tr > :first-child { padding-left: 0; min-width: 9em; text-align: left; white-space: normal }
.lake-report .bars td:first-child { width: 11em }
.lake-report .bars td:nth-child(2) { width: 5em }
.lake-report svg { display: block; width: 100%; height: 1em; fill: #3b82c4 }
"""


def document(title: str, body: str) -> str:
    return f"""<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="color-scheme" content="light dark">
<title>{escape(title)}</title>
<style>body {{ max-width: 56rem; margin: 2rem auto; padding: 0 1rem; font-family: system-ui, sans-serif }}</style>
</head>
<body>
<h1>{escape(title)}</h1>
{body}
</body>
</html>
"""


def fragment(*sections: str) -> str:
    # The last two classes keep a notebook from reading the dollar signs in a name as mathematics.
    return f'<div class="lake-report tex2jax_ignore mathjax_ignore"><style>{STYLE}</style>\n{"".join(sections)}</div>'


def section(title: str, *parts: str) -> str:
    return f"<section><h2>{escape(title)}</h2>\n{''.join(parts)}</section>\n"


def paragraphs(sentences: Iterable[str]) -> str:
    return "".join(f"<p>{escape(sentence)}</p>\n" for sentence in sentences)


def code(text: str | None) -> str:
    return f"<pre>{escape(text)}</pre>\n" if text else ""


def table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    def line(tag: str, cells: Sequence[str]) -> str:
        return f"<tr>{''.join(f'<{tag}>{escape(cell)}</{tag}>' for cell in cells)}</tr>\n"

    return f'<table class="figures">{line("th", headings)}{"".join(line("td", row) for row in rows)}</table>\n'


def bars(values: Mapping[str, int], show: Callable[[int], str]) -> str:
    """A bar chart, with a line for each value."""
    longest = max([1, *values.values()])
    lines = []
    for label, value in values.items():
        bar = f'<svg aria-hidden="true"><rect width="{value / longest:.1%}" height="100%"></rect></svg>'
        lines.append(f"<tr><td>{escape(label)}</td><td>{escape(show(value))}</td><td>{bar}</td></tr>\n")
    return f'<table class="bars">{"".join(lines)}</table>\n'
