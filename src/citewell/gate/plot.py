"""Renders a calibration as an SVG scatter plot of the two scores, with the gate's acceptance region."""

from collections.abc import Callable, Sequence
from dataclasses import astuple, dataclass
from html import escape
from math import ceil, floor

from citewell.index.calibration import Calibration, Trial

LEFT, RIGHT, TOP, BOTTOM = 60, 740, 70, 440
GREEN, RED = "#1b7f6b", "#c8402f"


@dataclass(frozen=True)
class Captions:
    """The console's template passes these by position."""

    headline: str
    correct: str = "right match"
    incorrect: str = "wrong match"
    objection: str = "faint: stopped by a changed number, negation, direction or subject"
    x_label: str = "match score"
    y_label: str = "rerank score"


def render_calibration_plot(calibration: Calibration, captions: Captions | None = None) -> str:
    trials, thresholds = calibration.trials, calibration.thresholds
    scale_x, x_ticks = _create_axis([trial.match for trial in trials], LEFT, RIGHT)
    scale_y, y_ticks = _create_axis([trial.rerank for trial in trials], BOTTOM, TOP)
    headline, correct, incorrect, objection, x_label, y_label = map(
        escape, astuple(captions or Captions(calibration.verdict.split(". ")[0]))
    )
    shapes = [
        '<rect width="760" height="490" fill="#fff"/>',
        f'<text x="{LEFT}" y="26" font-size="15" font-weight="bold">{headline}</text>',
        f'<text x="{LEFT}" y="52"><tspan fill="{GREEN}">● {correct}</tspan><tspan dx="16" fill="{RED}">✕ {incorrect}'
        f'</tspan><tspan dx="16">{objection}</tspan></text>',
        f'<rect x="{LEFT}" y="{TOP}" width="{RIGHT - LEFT}" height="{BOTTOM - TOP}" fill="none" stroke="#bbb"/>',
        *(f'<text x="{scale_x(tick):.0f}" y="{BOTTOM + 18}" text-anchor="middle">{tick}</text>' for tick in x_ticks),
        *(f'<text x="{LEFT - 8}" y="{scale_y(tick) + 4:.0f}" text-anchor="end">{tick}</text>' for tick in y_ticks),
        f'<text x="{(LEFT + RIGHT) / 2}" y="{BOTTOM + 40}" text-anchor="middle">{x_label}</text>',
        f'<text transform="translate(20 {(TOP + BOTTOM) / 2}) rotate(-90)" text-anchor="middle">{y_label}</text>',
    ]
    if thresholds.match is not None and thresholds.rerank is not None:
        region = f"M{scale_x(thresholds.match):.0f} {TOP}V{scale_y(thresholds.rerank):.0f}H{RIGHT}V{TOP}Z"
        shapes.append(f'<path d="{region}" fill="{GREEN}" fill-opacity="0.1" stroke="{GREEN}"/>')
    for trial in sorted(trials, key=lambda trial: not trial.is_correct):  # incorrect matches are drawn on top
        shapes.append(_render_marker(trial, scale_x(trial.match), scale_y(trial.rerank)))
    root = '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 760 490" font-family="sans-serif" font-size="12">'
    return "\n".join([root, *shapes, "</svg>\n"])


def _create_axis(values: Sequence[float], start: int, end: int) -> tuple[Callable[[float], float], range]:
    """Return the function from a value to a pixel coordinate, and the ticks."""
    low, high = floor(min(values, default=0)) - 1, ceil(max(values, default=0)) + 1
    step = ceil((high - low) / 10)
    return lambda value: start + (value - low) / (high - low) * (end - start), range(low + -low % step, high + 1, step)


def _render_marker(trial: Trial, x: float, y: float) -> str:
    cross = f'<path d="M{x - 3:.0f} {y - 3:.0f}l6 6m0-6l-6 6" stroke="{RED}" stroke-width="1.6"/>'
    shape = f'<circle cx="{x:.0f}" cy="{y:.0f}" r="3" fill="{GREEN}"/>' if trial.is_correct else cross
    title = escape(f"{trial.question} → {trial.entry}")
    return f'<g opacity="{0.25 if trial.objection else 0.8}"><title>{title}</title>{shape}</g>'
