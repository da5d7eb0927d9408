"""Reads HWPX (OWPML), and binary HWP after conversion to it, with every tracked change accepted."""

import re
from collections.abc import Iterable, Iterator

from citewell.core.errors import UnreadableError
from citewell.core.messages import Message
from citewell.readers.blocks import Block, Content
from citewell.readers.grid import Cell, convert_table
from citewell.readers.office.counter import BULLET, MAX_LEVEL_COUNT, ListCounter, NumberingLevel, format_list_number
from citewell.readers.office.package import (
    EMPTY_ELEMENT,
    Element,
    OfficePackage,
    check_uncompressed_size,
    find_child,
    get_first_child,
    get_local_name,
    has_child,
    is_attribute_true,
    parse_xml,
)
from citewell.readers.office.prose import (
    Run,
    RunProperties,
    build_note,
    build_paragraph,
    infer_structure,
    reject_image_only,
)

_HEADER_PART = "Contents/header.xml"
_MANIFEST_PART = "META-INF/manifest.xml"
_SECTION_PART = re.compile(r"Contents/section\d+\.xml$", re.IGNORECASE)
_SPECIAL_CHARACTERS = {"tab": "\t", "lineBreak": "\n", "nbSpace": " ", "fwSpace": " "}
_NOTE_TAGS = ("footNote", "endNote")
# fieldBegin is ignored because it contains the text of memos.
_IGNORED_TAGS = ("header", "footer", "hiddenComment", "fieldBegin", "secPr", "linesegarray")
_CAPTION_NUMBER_TYPES = ("TABLE", "PICTURE", "EQUATION")
# Hancom Office draws no line for the shape "3D", so it is not listed.
_STRIKEOUT_SHAPE = re.compile(r"SOLID|DOT|DASH.*|LONG_DASH|CIRCLE|DOUBLE.*|SLIM.*|THICK_SLIM|WAVE")

_PROTECTION_ADVICE = Message("ask for an unprotected copy, or remove the protection in Hancom Office")
_MESSAGES_BY_ERROR_CODE = {
    "hwp5-password": Message("it is password-protected; {advice}", advice=_PROTECTION_ADVICE),
    "hwp5-distribution": Message(
        "it is a distribution-only (배포용) document, whose text is encrypted; {advice}", advice=_PROTECTION_ADVICE
    ),
    "hwp5-drm": Message("it is encrypted by DRM or with a certificate; {advice}", advice=_PROTECTION_ADVICE),
    "hwp5-limit-exceeded": Message("it unpacks to too much; split it"),
}


def read_hwp(data: bytes) -> Content:
    # Imported lazily, because HWPX files do not need the converter.
    from hwpx.errors import Hwp5Error
    from hwpx.hwp5.package import convert

    try:
        parts = convert(data).files
    except Hwp5Error as error:
        if error.code in _MESSAGES_BY_ERROR_CODE:
            raise UnreadableError(_MESSAGES_BY_ERROR_CODE[error.code]) from error
        raise
    sections = [part for part_name, part in parts.items() if _SECTION_PART.match(part_name)]
    check_uncompressed_size(sum(map(len, sections)))
    return _read_document(parse_xml(parts[_HEADER_PART]), map(parse_xml, sections))


def read_hwpx(data: bytes) -> Content:
    package = OfficePackage(data)
    if _MANIFEST_PART in package and b"encryption-data" in package.read_part(_MANIFEST_PART):
        raise UnreadableError(
            Message(
                "it is password-protected or a distribution-only (배포용) document; {advice}", advice=_PROTECTION_ADVICE
            )
        )
    section_parts = _list_section_parts(package)
    return _read_document(package.parse_part(_HEADER_PART), map(package.parse_part, section_parts))


def _list_section_parts(package: OfficePackage) -> list[str]:
    """Return the sections in spine order, followed by those that only the manifest lists."""
    root = package.parse_part("Contents/content.hpf")
    hrefs_by_id = {item.get("id"): item.get("href", "") for item in find_child(root, "manifest")}
    spine_hrefs = [hrefs_by_id.get(item.get("idref"), "") for item in find_child(root, "spine")]
    hrefs = dict.fromkeys([*spine_hrefs, *hrefs_by_id.values()])
    return [match[0] for href in hrefs if (match := _SECTION_PART.search(href))] or ["Contents/section0.xml"]


def _read_document(header: Element, sections: Iterable[Element]) -> Content:
    reader = _SectionReader(header)
    blocks: list[Block] = []
    has_images = False
    for section in sections:
        has_images |= section.find(".//{*}pic") is not None
        blocks += reader.read_section(section)
    reject_image_only(blocks, has_images=has_images)
    return infer_structure(blocks)


class _SectionReader:
    """Converts sections to blocks in document order. Numbering and tracked deletions continue across sections."""

    def __init__(self, header: Element) -> None:
        self._numberings = {element.get("id"): _parse_numbering(element) for element in header.iter("{*}numbering")}
        self._run_properties = {
            element.get("id"): _parse_run_properties(element) for element in header.iter("{*}charPr")
        }
        self._paragraph_properties = {element.get("id"): element for element in header.iter("{*}paraPr")}
        self._counter = ListCounter()
        self._outline_numbering_id = ""
        self._is_in_deletion = False

    def read_section(self, section: Element) -> list[Block]:
        section_properties = next(section.iter("{*}secPr"), EMPTY_ELEMENT)
        self._outline_numbering_id = section_properties.get("outlineShapeIDRef", self._outline_numbering_id)
        return self._read_blocks(section)

    def _read_blocks(self, parent: Element) -> list[Block]:
        blocks: list[Block] = []
        runs: list[Run] = []
        anchored_objects: list[Element] = []
        paragraphs = list(parent.iterchildren("{*}p"))
        for paragraph in paragraphs:
            for item in self._iter_paragraph_content(paragraph):
                if isinstance(item, Run):
                    runs.append(item)
                elif _is_inline(item) and not any(run.text.strip() for run in runs):
                    blocks += self._read_object(item)
                else:
                    anchored_objects.append(item)
            is_mark_deleted = (
                self._is_in_deletion or paragraph.find("{*}run/{*}t/{*}deleteEnd[@paraend='1']") is not None
            )
            if is_mark_deleted and paragraph is not paragraphs[-1]:
                continue  # Deleting the paragraph mark merges this paragraph into the next.
            if runs or not is_mark_deleted:
                blocks += self._build_paragraph(paragraph, runs)
            blocks += self._read_anchored_objects(anchored_objects)
            runs, anchored_objects = [], []
        return blocks

    def _build_paragraph(self, paragraph: Element, runs: list[Run]) -> list[Block]:
        properties = self._paragraph_properties.get(paragraph.get("paraPrIDRef"), EMPTY_ELEMENT)
        heading = next(properties.iter("{*}heading"), EMPTY_ELEMENT)
        heading_type, depth = heading.get("type"), int(heading.get("level", 0))
        label = BULLET if heading_type == "BULLET" else ""
        if heading_type in ("OUTLINE", "NUMBER"):
            numbering_id = self._outline_numbering_id if heading_type == "OUTLINE" else heading.get("idRef", "")
            label = self._counter.generate_label(numbering_id, self._numberings.get(numbering_id, {}), depth)
        return build_paragraph(
            runs,
            label=label,
            outline_level=depth + 1 if heading_type == "OUTLINE" else None,
            is_centered=find_child(properties, "align").get("horizontal") == "CENTER",
        )

    def _iter_paragraph_content(self, paragraph: Element) -> Iterator[Run | Element]:
        """Yield the runs and objects that are not deleted, omitting text with strikethrough."""
        for run in paragraph.iterchildren("{*}run"):
            properties = self._run_properties.get(run.get("charPrIDRef"), RunProperties())
            for item in self._iter_run_content(run):
                if self._is_in_deletion:
                    continue
                if not isinstance(item, str):
                    yield item
                elif properties:
                    yield Run(text=item, properties=properties)

    def _iter_run_content(self, parent: Element) -> Iterator[str | Element]:
        """Yield text and objects (notes, tables and shapes), and update `_is_in_deletion` between them."""
        for element in parent:
            tag = get_local_name(element)
            if tag in ("t", "mainText", "script"):
                yield element.text or ""
                yield from self._iter_run_content(element)
            elif tag in ("deleteBegin", "deleteEnd"):
                self._is_in_deletion = tag == "deleteBegin"
            elif tag in _SPECIAL_CHARACTERS:
                yield _SPECIAL_CHARACTERS[tag]
            elif tag == "compose":  # Characters enclosed in a circle or a box.
                text = element.get("composeText", "")
                yield format_list_number(int(text), "CIRCLED_DIGIT") if text.isdecimal() else text
            elif tag == "autoNum":
                yield element.get("num", "") if element.get("numType") in _CAPTION_NUMBER_TYPES else ""
            elif tag in ("ctrl", "dutmal", "equation"):
                yield from self._iter_run_content(element)
            elif tag == "switch":  # Its children are alternative encodings of the same content.
                yield from self._iter_run_content(get_first_child(element))
            elif len(element) and tag not in _IGNORED_TAGS:
                yield element
            if element.tail and get_local_name(parent) == "t":
                yield element.tail

    def _read_anchored_objects(self, elements: list[Element]) -> list[Block]:
        """The anchors were not deleted, so a deletion that began later in the paragraph does not apply."""
        was_in_deletion, self._is_in_deletion = self._is_in_deletion, False
        blocks = [block for element in elements for block in self._read_object(element)]
        self._is_in_deletion = was_in_deletion
        return blocks

    def _read_object(self, element: Element) -> list[Block]:
        tag = get_local_name(element)
        if tag == "subList":
            return self._read_blocks(element)
        if tag == "tbl":
            return [*self._read_object(find_child(element, "caption")), *convert_table(self._read_cells(element))]
        blocks = [block for child in element for block in self._read_object(child)]
        return build_note(blocks) if tag in _NOTE_TAGS else blocks

    def _read_cells(self, table: Element) -> Iterator[Cell]:
        for cell in table.iterfind("{*}tr/{*}tc"):
            address, span = find_child(cell, "cellAddr"), find_child(cell, "cellSpan")
            yield Cell(
                row=int(address.get("rowAddr", 0)),
                column=int(address.get("colAddr", 0)),
                blocks=self._read_blocks(find_child(cell, "subList")),
                height=int(span.get("rowSpan", 1)),
                width=int(span.get("colSpan", 1)),
            )


def _is_inline(element: Element) -> bool:
    return is_attribute_true(find_child(element, "pos"), "treatAsChar")


def _parse_numbering(numbering: Element) -> dict[int, NumberingLevel]:
    """In OWPML, ^1 is the first level's number, ^n is the path "1.2.3", and ^N is that path with a final dot."""
    levels = {}
    for paragraph_head in numbering.iter("{*}paraHead"):
        depth, text = int(paragraph_head.get("level", 1)) - 1, paragraph_head.text or ""
        path = ".".join(f"%{index + 1}" for index in range(min(depth + 1, MAX_LEVEL_COUNT)))
        levels[depth] = NumberingLevel(
            template=text.replace("^N", path + ".").replace("^n", path).replace("^", "%"),
            number_format=paragraph_head.get("numFormat", ""),
            start=int(paragraph_head.get("start", 1)) or 1,
            is_legal="^N" in text.upper(),
        )
    return levels


def _parse_run_properties(character_properties: Element) -> RunProperties | None:
    """Return None for text with strikethrough, which is not read."""
    if _STRIKEOUT_SHAPE.fullmatch(find_child(character_properties, "strikeout").get("shape", "")):
        return None
    return RunProperties(
        font_size=int(character_properties.get("height", 0)),
        is_bold=has_child(character_properties, "bold"),
        is_superscript=has_child(character_properties, "supscript"),
    )
