"""The ZIP package of XML parts that holds a DOCX, XLSX, PPTX or HWPX file, and helpers for its elements."""

import io
import posixpath
import re
from collections.abc import Iterator
from urllib.parse import unquote
from zipfile import ZipFile

from lxml import etree

from citewell.core.errors import UnreadableError
from citewell.core.messages import Message

type Element = etree._Element

MAX_UNCOMPRESSED_BYTES = 200 * 2**20
RELATIONSHIPS_NS = "{http://schemas.openxmlformats.org/officeDocument/2006/relationships}"

# Null object for a missing element, so that lookups chain without None checks. Compare it by identity.
EMPTY_ELEMENT = etree.Element("empty")

_STRICT_NAMESPACE = re.compile(rb"purl\.oclc\.org/ooxml/(\w+)/")


class OfficePackage:
    """Reads parts by case-insensitive name, and limits their total uncompressed size."""

    def __init__(self, data: bytes) -> None:
        self._archive = ZipFile(io.BytesIO(data))
        self._members = {member.filename.replace("\\", "/").lower(): member for member in self._archive.infolist()}
        self._uncompressed_bytes = 0

    def __contains__(self, part_name: str) -> bool:
        return part_name.lower() in self._members

    def read_part(self, part_name: str) -> bytes:
        """Only parts that are read count towards the size limit, so images do not."""
        if part_name not in self:
            raise UnreadableError(Message("it is damaged: a part of it is missing; open it and save it again"))
        member = self._members[part_name.lower()]
        self._uncompressed_bytes += member.file_size
        check_uncompressed_size(self._uncompressed_bytes)
        with self._archive.open(member) as file:
            return file.read(member.file_size)  # The declared size is the one that was checked.

    def parse_part(self, part_name: str) -> Element:
        return parse_xml(self._read_as_transitional(part_name))

    def stream_elements(self, part_name: str, *tags: str) -> Iterator[Element]:
        """Yield the elements with one of `tags`. To bound memory, each is cleared when the iterator advances."""
        source = io.BytesIO(self._read_as_transitional(part_name))
        for _, element in etree.iterparse(source, tag=tags, resolve_entities=False):
            yield element
            element.clear()

    def read_relationships(self, part_name: str, relationship_type: str) -> dict[str, str]:
        """Map relationship ids to target part names. `relationship_type` is the last segment of the type's URI."""
        directory, file_name = posixpath.split(part_name)
        relationships_part = posixpath.join(directory, "_rels", f"{file_name}.rels")
        if relationships_part not in self:
            return {}
        return {
            relationship.get("Id", ""): _resolve_target(directory, relationship.get("Target", ""))
            for relationship in self.parse_part(relationships_part)
            if relationship.get("Type", "").endswith(f"/{relationship_type}")
        }

    def parse_related_part(self, part_name: str, relationship_type: str) -> Element:
        """Parse the first existing target of `relationship_type`, or return EMPTY_ELEMENT."""
        targets = self.read_relationships(part_name, relationship_type).values()
        return next((self.parse_part(target) for target in targets if target in self), EMPTY_ELEMENT)

    def get_main_part_name(self) -> str:
        """Return the name of the main document part, or "" if the package declares none."""
        return next(iter(self.read_relationships("", "officeDocument").values()), "")

    def _read_as_transitional(self, part_name: str) -> bytes:
        """Rewrite Strict OOXML namespaces as Transitional ones, so that the readers handle one set."""
        return _STRICT_NAMESPACE.sub(rb"schemas.openxmlformats.org/\1/2006/", self.read_part(part_name))


def _resolve_target(directory: str, target: str) -> str:
    return posixpath.normpath(posixpath.join("/", directory, unquote(target)))[1:]


def check_uncompressed_size(byte_count: int) -> None:
    if byte_count > MAX_UNCOMPRESSED_BYTES:
        raise UnreadableError(
            Message("it unpacks to more than {size} MB; split it", size=MAX_UNCOMPRESSED_BYTES // 2**20)
        )


def parse_xml(data: bytes) -> Element:
    """Entities stay unresolved, so that a document cannot include a local file."""
    return etree.fromstring(data, etree.XMLParser(resolve_entities=False, remove_comments=True, remove_pis=True))


def get_local_name(element: Element) -> str:
    return str(element.tag).rpartition("}")[2]


def find_child(element: Element, *local_names: str) -> Element:
    """Follow the first child with each of `local_names`, in any namespace, or return EMPTY_ELEMENT."""
    for local_name in local_names:
        element = next(element.iterchildren("{*}" + local_name), EMPTY_ELEMENT)
    return element


def has_child(element: Element, *local_names: str) -> bool:
    return find_child(element, *local_names) is not EMPTY_ELEMENT


def get_first_child(element: Element) -> Element:
    return next(iter(element), EMPTY_ELEMENT)


def is_attribute_true(element: Element, attribute: str) -> bool:
    return element.get(attribute) in ("1", "true")
