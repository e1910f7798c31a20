"""An explanation as SVG: each proof as a tree that grows to the right, and the influences as bars."""

from dataclasses import replace
from html import escape

from pecten.context.explanations import text
from pecten.context.explanations.model import Findings, Proof, ProofLine

MARGIN, GAP, ROW, BOX, LINE, BAR = 16, 28, 48, 40, 22, 110
LETTER, SMALL_LETTER = 7.9, 6.1  # Widths in the monospaced fonts of 13 and 10 pixels.
MOST_LETTERS = 64
FILLS = {"rule": "#e3edf9", "fact": "#e2f3e4", "negation": "#fbe4e1"}
OTHER_FILL, INK, FAINT, RAISES, LOWERS = "#fcf1d8", "#1c2530", "#5a6673", "#2f74b5", "#d0642f"


def as_svg(explanation: Findings) -> str:
    """The whole picture."""
    canvas = _Canvas()
    for number, line in enumerate(text.heading(explanation)):
        canvas.line(line, bold=not number)
    for number, proof in enumerate(explanation.proofs, 1):
        canvas.y += LINE // 2
        canvas.line(text.title(number, proof), bold=True)
        _tree(canvas, proof)
    if explanation.influences:
        canvas.y += LINE // 2
        canvas.line(text.influence_title(explanation), bold=True)
        _bars(canvas, explanation)
    size = f'width="{canvas.width + MARGIN:.0f}" height="{canvas.y + MARGIN:.0f}"'
    box = f'viewBox="0 0 {canvas.width + MARGIN:.0f} {canvas.y + MARGIN:.0f}"'
    start = f'<svg xmlns="http://www.w3.org/2000/svg" {size} {box} font-family="monospace" role="img">'
    return "\n".join([start, f'<rect {size} fill="white"/>', *canvas.parts, "</svg>"])


def _cut(words: str, most: int = MOST_LETTERS) -> str:
    words = text.shown(words)
    return words if len(words) <= most else f"{words[: most - 1]}…"


class _Canvas:
    def __init__(self) -> None:
        self.parts: list[str] = []
        self.width, self.y = 0.0, float(MARGIN)

    def write(self, x: float, y: float, words: str, small: bool = False, bold: bool = False) -> None:
        style = f'font-size="10" fill="{FAINT}"' if small else f'font-size="13" fill="{INK}"'
        if bold:
            style += ' font-weight="bold"'
        self.parts.append(f'<text x="{x:.0f}" y="{y:.0f}" {style} xml:space="preserve">{escape(words)}</text>')
        self.width = max(self.width, x + len(words) * (SMALL_LETTER if small else LETTER))

    def line(self, words: str, bold: bool = False) -> None:
        self.write(MARGIN, self.y + 14, _cut(words, 3 * MOST_LETTERS), bold=bold)
        self.y += LINE

    def box(self, x: float, y: float, width: float, height: float, fill: str, tip: str) -> None:
        shape = f'x="{x:.1f}" y="{y:.1f}" width="{width:.1f}" height="{height}" rx="4" fill="{fill}"'
        self.parts.append(f"<rect {shape}><title>{escape(text.shown(tip))}</title></rect>")
        self.width = max(self.width, x + width)


def _captions(line: ProofLine) -> tuple[str, str]:
    step = line.step
    if step.rule and not line.repeated:
        return _cut(text.label(step)), f"{_cut(step.rule, MOST_LETTERS - 10)}, line {step.place and step.place.line}"
    return _cut(text.label(step)), _cut(text.remark(line))


def _tree(canvas: _Canvas, proof: Proof) -> None:
    lines, rest = text.first_lines(proof)
    captions = list(map(_captions, lines))
    widths = [16 + max(LETTER * len(above), SMALL_LETTER * len(below)) for above, below in captions]
    ends: list[tuple[float, float]] = []  # For each ancestor: where the branches to its premises start.
    for number, (line, (above, below), width) in enumerate(zip(lines, captions, widths)):
        if number > 0 and line.depth <= lines[number - 1].depth:  # A first premise stays in its parent's row.
            canvas.y += ROW
        del ends[line.depth :]
        x, middle = ends[-1][0] + GAP if ends else MARGIN, canvas.y + BOX / 2
        if ends:
            path = f"M{ends[-1][0]:.0f} {ends[-1][1]:.0f}h{GAP // 2}V{middle:.0f}h{GAP // 2}"
            canvas.parts.append(f'<path d="{path}" fill="none" stroke="{FAINT}"/>')
        tip = f"{text.label(line.step)}: {text.remark(line)}"
        canvas.box(x, canvas.y, width, BOX, FILLS.get(line.step.kind, OTHER_FILL), tip)
        canvas.write(x + 8, canvas.y + 17, above)
        canvas.write(x + 8, canvas.y + 32, below, small=True)
        ends.append((x + width, middle))
    canvas.y += ROW
    if rest:
        canvas.line(rest)


def _bars(canvas: _Canvas, explanation: Findings) -> None:
    strongest = explanation.influences[: text.MOST_INFLUENCES]
    scale = max(abs(each.influence) for each in strongest)
    zero = MARGIN + BAR * max(0, -min(each.influence for each in strongest)) / scale
    for each in strongest:
        length = BAR * each.influence / scale
        canvas.box(zero + min(length, 0), canvas.y + 3, abs(length), 14, RAISES if length > 0 else LOWERS, each.fact)
        caption = text.influence_label(replace(each, place=None))
        canvas.write(zero + BAR + 10, canvas.y + 14, _cut(caption, 2 * MOST_LETTERS))
        canvas.y += LINE
