"""Which version of a document, and which printing of an article, is in force."""
