"""A lecturer's slides for one chapter, as a single HTML file that needs no network.

The ideas are the chapter's comments that begin `% slide: TITLE`. The rest is the chapter's own: its
figures, its results in brief, its summary, and its exercises as questions.
"""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import jinja2
import latex2mathml.converter
from markdown_it import MarkdownIt
from mdit_py_plugins.dollarmath import dollarmath_plugin

from surrogatebook import myst
from surrogatebook.chapters import caption_of
from surrogatebook.course.assignments import Assignment
from surrogatebook.course.plain_markdown import PlainMarkdown
from surrogatelib.techniques.reporting.style import image_url

_SLIDE_COMMENT = re.compile(r"slide: (?P<title>.+)\n(?P<body>(?s:.*))")
_HEADING = re.compile(r"^#+ (.+)$", re.MULTILINE)
_IN_BRIEF = re.compile(r"^\*\*In brief\.\*\* (.+?)(?:\n\n|\Z)", re.MULTILINE | re.DOTALL)
_SUMMARY = re.compile(r"^## Summary\n(.+?)(?=^## |\Z)", re.MULTILINE | re.DOTALL)
_BETWEEN_SENTENCES = re.compile(r"(?:(?<=[.?])|(?<=\.\)))(?<!al\.)\s+(?=[A-Z]|llvm|`)")


@dataclass(frozen=True, kw_only=True)
class Slide:
    """A title over some Markdown, which is the caption if there is an image."""

    title: str
    text: str
    image: str = ""
    alt: str = ""


def deck(assignment: Assignment, markdown: PlainMarkdown, figures: Mapping[int, bytes]) -> str:
    """A chapter's slides.

    Args:
        assignment: The chapter.
        markdown: The translator of its prose.
        figures: The WebP image that each captioned cell drew, by its place among those, from 1.
    """
    slides = [*_lecture(assignment, markdown, figures), *_closing(assignment, markdown)]
    templates = jinja2.Environment(loader=jinja2.PackageLoader(__package__), autoescape=True)
    parser = MarkdownIt("commonmark", {"html": False})
    parser.use(dollarmath_plugin, renderer=_mathml, double_inline=True)
    templates.filters.update(block=parser.render, inline=parser.renderInline)
    return templates.get_template("deck.html").render(assignment=assignment, slides=slides)


def _lecture(
    assignment: Assignment, markdown: PlainMarkdown, figures: Mapping[int, bytes]
) -> Iterator[Slide]:
    """The ideas and the figures, in the chapter's order. A figure's title is its section's."""
    section = assignment.title
    figure_number = 0
    for cell in assignment.chapter.notebook.cells:
        if caption := caption_of(cell):
            figure_number += 1
            if figure_number in figures:
                image = image_url(figures[figure_number], "image/webp")
                alt = cell.metadata.mystnb.get("image", {}).get("alt", "")
                yield Slide(title=section, text=caption, image=image, alt=alt)
        if cell.cell_type == "code":
            continue
        for part in myst.split_directives(cell.source):
            match part:
                case str():
                    section = [section, *_HEADING.findall(part)][-1]
                case myst.Comment() if idea := _SLIDE_COMMENT.match(part.text):
                    title = markdown.translate(idea["title"])
                    yield Slide(title=title, text=markdown.translate(idea["body"]))
                case myst.Directive(name="figure"):
                    text = markdown.translate(part.body)
                    alt = part.options.get("alt", "")
                    yield Slide(title=section, text=text, image=markdown.picture(part), alt=alt)
                case myst.Directive(name="exercise"):
                    return  # a solution's figure would give the answer away


def _closing(assignment: Assignment, markdown: PlainMarkdown) -> Iterator[Slide]:
    """The results, the summary and the questions."""
    cells = assignment.chapter.notebook.cells
    parts = [
        part
        for cell in cells
        if cell.cell_type != "code"
        for part in myst.split_directives(cell.source)
    ]
    prose = "\n\n".join(part for part in parts if isinstance(part, str))
    if brief := _IN_BRIEF.search(prose):
        sentences = _BETWEEN_SENTENCES.split(" ".join(markdown.translate(brief[1]).split()))
        yield Slide(title="In brief", text="\n".join(f"- {each}" for each in sentences))
    if summary := _SUMMARY.search(prose):
        yield Slide(title="Summary", text=markdown.translate(summary[1]))
    for exercise in assignment.exercises:
        yield Slide(title=exercise.heading, text=markdown.translate(exercise.text))


def _mathml(latex: str, options: dict[str, Any]) -> str:
    """A formula as MathML, which browsers set by themselves."""
    # The converter knows these two by other names.
    latex = latex.replace("{aligned}", "{align*}").replace(r"\arg", r"\operatorname{arg}\,")
    display = "block" if options["display_mode"] else "inline"
    return latex2mathml.converter.convert(latex, display=display)
