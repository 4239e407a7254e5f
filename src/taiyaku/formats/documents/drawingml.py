"""DrawingML text: the paragraphs of slides, shapes, charts and diagrams."""

from collections.abc import Iterable, Iterator
from html import escape

from taiyaku.formats.documents.inline import Atom, Node
from taiyaku.formats.documents.language_tags import LanguageTag, make_attribute_edit
from taiyaku.formats.documents.ooxml import make_run, make_run_units
from taiyaku.formats.documents.source import SourceText
from taiyaku.formats.documents.splicing import Edit, Markup, Unit
from taiyaku.formats.documents.xml_tree import Element, get_source_prefix

DRAWING_PART_KINDS = ("chart", "chartshapes", "diagramData", "diagramDrawing", "drawing")


def find_drawing_units(source: SourceText, roots: Iterable[Element], part_name: str) -> list[Unit]:
    units = []
    paragraphs = (paragraph for root in roots for paragraph in root.find_descendants("a:p"))
    for number, paragraph in enumerate(paragraphs, 1):
        elements = [child for child in paragraph.elements if child.name not in ("a:pPr", "a:endParaRPr")]
        nodes = [_read_element(source, element) for element in elements]
        units += make_run_units(elements, nodes, f"{part_name}, paragraph {number}")
    return units


def make_drawing_edits(source: SourceText, root: Element, target: str) -> Iterator[Edit]:
    """Set the proofing language, and clear the spelling checker's result for the source text."""
    values = {"lang": LanguageTag.parse(target).locale, "err": "0"}
    for properties in root.find_descendants("a:rPr", "a:endParaRPr"):
        if present_values := {name: value for name, value in values.items() if name in properties.attributes}:
            yield make_attribute_edit(source, properties, present_values)


def _read_element(source: SourceText, element: Element) -> Node:
    if element.name not in ("a:r", "a:br"):
        return Atom([element.extent])
    properties = element.find_child("a:rPr")

    def write_text(text: str) -> Markup:
        prefix = get_source_prefix(source, element)
        style = properties.extent if properties else ""
        markup: list[str | range] = []
        for index, line in enumerate(text.split("\n")):
            if index:
                markup += [f"<{prefix}br>", style, f"</{prefix}br>"]
            if line:
                markup += [f"<{prefix}r>", style, f"<{prefix}t>{escape(line, quote=False)}</{prefix}t></{prefix}r>"]
        return markup

    text = "".join(child.text for child in element.find_descendants("a:t"))
    return make_run("\n" if element.name == "a:br" else text, properties, write_text)
