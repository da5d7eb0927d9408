"""Builds Office and Hancom files from XML fragments, and parses them for assertions."""

import io
import re
from collections import defaultdict
from zipfile import ZIP_DEFLATED, ZipFile

import docx
from hwpx import HwpxDocument
from hwpx.hwp5.writer import write_hwp5
from xlsxwriter import Workbook

from citewell.readers.documents import parse_document

# The paraPr ids that `hangul` defines for depth 0. Add the depth, up to 6, for a nested level.
NUMBERED_PROPERTIES_ID = 20
OUTLINE_PROPERTIES_ID = 30

PNG_IMAGE = bytes.fromhex(
    "89504e470d0a1a0a0000000d4948445200000001000000010802000000907753de"
    "0000000c49444154789c63f8ffff3f0005fe02fe0def46b80000000049454e44ae426082"
)

_WORD_NAMESPACES = (
    'xmlns:w="http://schemas.openxmlformats.org/wordprocessingml/2006/main" '
    'xmlns:mc="http://schemas.openxmlformats.org/markup-compatibility/2006" '
    'xmlns:m="http://schemas.openxmlformats.org/officeDocument/2006/math"'
)
_RELATIONSHIPS_URI = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
_WORD_RELATIONSHIPS_PART = "word/_rels/document.xml.rels"


def parse_text(file_name, data):
    return "\n".join(section.text for section in parse_document(file_name, data).sections)


def parse_provisions(file_name, data):
    return [(section.key, section.text) for section in parse_document(file_name, data).sections]


def serialize_document(document):
    """Return the bytes of a python-docx or python-pptx `document`."""
    document.save(buffer := io.BytesIO())
    return buffer.getvalue()


def zip_parts(parts):
    with ZipFile(buffer := io.BytesIO(), "w", ZIP_DEFLATED) as archive:
        for part_name, part in parts.items():
            archive.writestr(part_name, part)
    return buffer.getvalue()


def unzip_parts(data):
    with ZipFile(io.BytesIO(data)) as archive:
        return {part_name: archive.read(part_name) for part_name in archive.namelist()}


_WORD_TEMPLATE_PARTS = unzip_parts(serialize_document(docx.Document()))
_HANGUL_TEMPLATE_PARTS = unzip_parts(HwpxDocument.new().to_bytes())


def build_docx(body, numbering="", styles="", **related_parts):
    """`related_parts` maps a relationship type, such as footnotes, to the content of its part."""
    parts = {part_name: part for part_name, part in _WORD_TEMPLATE_PARTS.items() if "WithEffects" not in part_name}
    contents = {"document": f"<w:body>{body}</w:body>", "numbering": numbering, "styles": styles} | related_parts
    for tag, content in contents.items():
        parts[f"word/{tag}.xml"] = f"<w:{tag} {_WORD_NAMESPACES}>{content}</w:{tag}>"
    relationships = "".join(
        f'<Relationship Id="{tag}" Type="{_RELATIONSHIPS_URI}/{tag}" Target="{tag}.xml"/>' for tag in related_parts
    )
    parts[_WORD_RELATIONSHIPS_PART] = parts[_WORD_RELATIONSHIPS_PART].replace(
        b"</Relationships>", f"{relationships}</Relationships>".encode()
    )
    return zip_parts(parts)


def build_word_run(text, properties=""):
    return f'<w:r><w:rPr>{properties}</w:rPr><w:t xml:space="preserve">{text}</w:t></w:r>'


def build_word_paragraph(content, properties="", numbering=None):
    """`content` is text or XML, and `numbering` is a (numId, depth) pair."""
    if numbering:
        numbering_id, depth = numbering
        properties += f'<w:numPr><w:ilvl w:val="{depth}"/><w:numId w:val="{numbering_id}"/></w:numPr>'
    return f"<w:p><w:pPr>{properties}</w:pPr>{content if content.startswith('<w:') else build_word_run(content)}</w:p>"


def build_word_numbering(numbering_id, *levels):
    """Each level is a tuple of a number format, a template and, optionally, the XML of further properties."""
    content = "".join(
        f'<w:lvl w:ilvl="{depth}"><w:start w:val="1"/><w:numFmt w:val="{number_format}"/>{"".join(properties)}'
        f'<w:lvlText w:val="{template}"/></w:lvl>'
        for depth, (number_format, template, *properties) in enumerate(levels)
    )
    return (
        f'<w:abstractNum w:abstractNumId="{numbering_id}">{content}</w:abstractNum>'
        f'<w:num w:numId="{numbering_id}"><w:abstractNumId w:val="{numbering_id}"/></w:num>'
    )


def build_word_table(*rows):
    def build_cell(content):
        return f"<w:tc>{content if content.startswith('<w:') else build_word_paragraph(content)}</w:tc>"

    return f"<w:tbl>{''.join('<w:tr>' + ''.join(map(build_cell, row)) + '</w:tr>' for row in rows)}</w:tbl>"


def build_hangul_file(file_format, body, levels=(), references=""):
    """Build an "hwp" or "hwpx" file.

    `levels` has a (number format, template) pair for each depth, and `references` is appended to the header's refList.
    """
    parts = dict(_HANGUL_TEMPLATE_PARTS)
    header, section = parts["Contents/header.xml"].decode(), parts["Contents/section0.xml"].decode()
    paragraph_heads = "".join(
        f'<hh:paraHead start="1" level="{level}" numFormat="{number_format}">{template}</hh:paraHead>'
        for level, (number_format, template) in enumerate(levels, 1)
    )
    header = re.sub(r"(<hh:numbering [^>]*>).*?(</hh:numbering>)", rf"\1{paragraph_heads}\2", header, flags=re.DOTALL)
    header = _add_numbered_paragraph_properties(header)
    parts["Contents/header.xml"] = header.replace("</hh:refList>", references + "</hh:refList>").encode()
    parts["Contents/section0.xml"] = section.replace("</hs:sec>", body + "</hs:sec>").encode()
    return write_hwp5(parts) if file_format == "hwp" else zip_parts(parts)


def _add_numbered_paragraph_properties(header):
    existing_properties = re.findall(r"<hh:paraPr .*?</hh:paraPr>", header, flags=re.DOTALL)
    new_properties = ""
    for properties_id in range(len(existing_properties), OUTLINE_PROPERTIES_ID + 7):
        heading_type = "NUMBER" if properties_id < OUTLINE_PROPERTIES_ID else "OUTLINE"
        heading = f'<hh:heading type="{heading_type}" idRef="1" level="{properties_id % 10}"/>'
        properties = re.sub(r'id="\d+"', f'id="{properties_id}"', existing_properties[0], count=1)
        new_properties += re.sub(r"<hh:heading [^>]*>", heading, properties)
    return header.replace("</hh:paraProperties>", new_properties + "</hh:paraProperties>")


def build_hangul_paragraph(text, properties_id=0, objects=""):
    run = f'<hp:run charPrIDRef="0"><hp:t>{text}</hp:t>{objects}</hp:run>'
    return f'<hp:p paraPrIDRef="{properties_id}" styleIDRef="0">{run}</hp:p>'


def build_hangul_table(*cells):
    """Each cell is (row, column, content) or (row, column, content, row span, column span)."""
    rows = defaultdict(str)
    for row, column, content, *spans in cells:
        row_span, column_span = spans or (1, 1)
        rows[row] += (
            "<hp:tc><hp:subList>"
            f"{content if content.startswith('<hp:') else build_hangul_paragraph(content)}</hp:subList>"
            f'<hp:cellAddr colAddr="{column}" rowAddr="{row}"/>'
            f'<hp:cellSpan colSpan="{column_span}" rowSpan="{row_span}"/></hp:tc>'
        )
    rows_xml = "".join(f"<hp:tr>{cells_xml}</hp:tr>" for cells_xml in rows.values())
    column_count = max(column for _, column, *_ in cells) + 1
    return build_hangul_paragraph(
        "", objects=f'<hp:tbl rowCnt="{len(rows)}" colCnt="{column_count}">{rows_xml}</hp:tbl>'
    )


def build_xlsx(rows, customize=None, **options):
    """`customize` is called with the workbook and its first worksheet, after `rows` are written."""
    with Workbook(buffer := io.BytesIO(), {"in_memory": True, **options}) as workbook:
        sheet = workbook.add_worksheet()
        for row_index, row in enumerate(rows):
            sheet.write_row(row_index, 0, row)
        if customize:
            customize(workbook, sheet)
    return buffer.getvalue()
