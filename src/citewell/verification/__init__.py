"""A language model judges an answer's claims, and code validates its findings."""
