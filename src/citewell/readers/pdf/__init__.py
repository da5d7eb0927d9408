"""PDF layout analysis: from positioned glyphs to headings, paragraphs and tables."""
