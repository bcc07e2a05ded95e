"""Streaming XML parsing with entity resolution and network access disabled."""

from collections.abc import Iterator
from pathlib import Path
from typing import cast

from lxml import etree

from analytics.core.progress import ProgressCallback
from stations.formats.errors import FormatError

MAX_ELEMENTS = 500_000  # in memory at once; transient elements do not accumulate
_PROGRESS_INTERVAL_ELEMENTS = 50_000
_CHUNK_BYTES = 1024

type Element = etree._Element


def iterate_elements(
    path: Path, transient_tags: tuple[str, ...], progress: ProgressCallback
) -> Iterator[Element]:
    """Yield each element at its end tag, with the namespace removed from its tag.

    Elements with one of `transient_tags` are then removed from the tree to free memory.
    """
    retained_count = 0
    size = path.stat().st_size
    try:
        with path.open("rb") as file:
            events = etree.iterparse(
                file, resolve_entities=False, no_network=True, remove_comments=True, remove_pis=True
            )
            for count, (_, element) in enumerate(events):
                if count % _PROGRESS_INTERVAL_ELEMENTS == 0:
                    progress(f"Reading {path.name}", file.tell(), size)
                element.tag = element.tag.rpartition("}")[2]
                yield element
                retained_count += 1
                if retained_count > MAX_ELEMENTS:
                    raise FormatError(f"{path.name}: over {MAX_ELEMENTS:,} elements of metadata")
                if element.tag in transient_tags and (parent := element.getparent()) is not None:
                    retained_count -= sum(1 for _ in element.iter())
                    element.clear()
                    parent.remove(element)
    except etree.XMLSyntaxError as error:
        raise FormatError(f"{path.name}: the XML is damaged or cut short: {error.msg}") from error


def read_root_namespaces(path: Path) -> str:
    """Return the root element's tag and namespaces, joined with spaces.

    Raise `FormatError` for a DOCTYPE, before any entity that it declares can be expanded.
    """

    class RootElementFound(Exception):
        """Stops the parser at the root element."""

    class RootElementTarget:
        """An lxml parser target, whose methods are callbacks."""

        def doctype(self, *_: object) -> None:
            raise FormatError(f"{path.name}: XML with a DOCTYPE or entities is not read")

        def start(self, tag: str, _: object, namespaces: dict[str, str]) -> None:
            raise RootElementFound(" ".join([tag, *namespaces.values()]))

        def close(self) -> None:
            pass

    parser = etree.XMLParser(target=RootElementTarget(), resolve_entities=False, no_network=True)  # type: ignore[arg-type]
    try:
        with path.open("rb") as file:
            while chunk := file.read(_CHUNK_BYTES):
                parser.feed(chunk)
    except RootElementFound as root:
        return str(root)
    except etree.XMLSyntaxError as error:
        raise FormatError(f"{path.name}: the XML is damaged or cut short: {error.msg}") from error
    return ""


def get_line_number(element: Element) -> int:
    """Return the element's line number in the file, or 0 if it is unknown."""
    return cast("int | None", element.sourceline) or 0


def get_element_text(element: Element | None, path: str = ".") -> str:
    """Return the stripped text at `path` below `element`, or an empty string."""
    return "" if element is None else (element.findtext(path) or "").strip()


def get_element_attribute(element: Element | None, name: str) -> str:
    """Return the attribute `name` in any namespace, or an empty string."""
    attributes = () if element is None else element.items()
    return next(
        (str(value).strip() for key, value in attributes if str(key).rpartition("}")[2] == name), ""
    )
