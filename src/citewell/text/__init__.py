"""Korean and English text: decoding, normalisation, sentences, quantities, dates and search terms."""
