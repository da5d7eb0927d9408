"""Readers for OOXML (DOCX, XLSX, PPTX) and Hancom Office (HWP, HWPX) files."""
