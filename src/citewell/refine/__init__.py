"""A score-and-revise loop that never loses its best draft, and the article pipeline that is built on it."""

from citewell.refine.loop import Refined, Review, Round, refine

__all__ = ["Refined", "Review", "Round", "refine"]
