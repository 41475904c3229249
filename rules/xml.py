"""Parsing EDEX's XML files into plain trees whose elements have line numbers."""

from dataclasses import dataclass, field
from pathlib import Path
from xml.parsers import expat

from rainshed.errors import RuleError
from rainshed.findings import Finding, SourceLocation


@dataclass
class Element:
    place: SourceLocation
    tag: str
    attributes: dict[str, str]
    text: str = ""
    children: list["Element"] = field(default_factory=list)


def parse_xml(text: str, file: Path, root_tag: str, remarks: list[Finding]) -> Element | None:
    """Return the root element. If the text is faulty, add a remark and return None."""
    parser = expat.ParserCreate()
    parser.buffer_text = True
    blank_lines = text[: len(text) - len(text.lstrip())].count("\n")
    open_elements = [Element(SourceLocation(file), "", {})]

    def here() -> SourceLocation:
        return SourceLocation(file, blank_lines + parser.CurrentLineNumber)

    def start(tag: str, attributes: dict[str, str]) -> None:
        element = Element(here(), tag.rpartition(":")[2], attributes)
        if len(open_elements) == 1 and element.tag != root_tag:
            raise RuleError(f"It starts with <{tag}>, not <{root_tag}>. Is it the right file?")
        open_elements[-1].children.append(element)
        open_elements.append(element)

    def add_text(piece: str) -> None:
        open_elements[-1].text += piece

    def refuse_entity(name: str, *_: object) -> None:
        raise RuleError(f"It declares the entity {name}. Write the text in place.")

    parser.StartElementHandler = start
    parser.EndElementHandler = lambda tag: open_elements.pop()
    parser.CharacterDataHandler = add_text
    parser.EntityDeclHandler = refuse_entity
    try:
        parser.Parse(text.lstrip(), True)
    except expat.ExpatError as error:
        remarks.append(here().error(f"It is not XML: {expat.ErrorString(error.code)}. Correct it."))
    except RuleError as error:
        remarks.append(here().error(str(error)))
    else:
        return open_elements[0].children[0]
    return None
