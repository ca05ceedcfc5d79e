"""Reading XML, and putting text inside it."""

from __future__ import annotations

from xml.etree import ElementTree
from xml.etree.ElementTree import Element

_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})


def read(body: bytes) -> Element:
    """Parse a document and drop its namespaces. If it is not XML, return an element with no tag."""
    try:
        document = ElementTree.fromstring(body.strip())
    except (ElementTree.ParseError, ValueError, LookupError):
        return Element("")
    for element in document.iter():
        element.tag = element.tag.rpartition("}")[2]
    return document


def escape(text: str) -> str:
    """Escape text for XML. The standard library's function imports a megabyte of unrelated code."""
    return text.translate(_ENTITIES)
