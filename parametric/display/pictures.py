"""Figures as inline images of a notebook view."""

import base64
import io
from collections.abc import Callable, Sequence
from html import escape

from matplotlib.axes import Axes

from parametric.display.figures import detached_axes, figure_of
from parametric.display.graphs import draw_graph, fit_figure
from parametric.support.diagram import Edge, Node
from parametric.support.html import Html

PIXELS_PER_INCH = 90  # As shown in a notebook: near the browser's 96, so that text matches the page's.


def picture(draw: Callable[[Axes], object], description: str = "", size: tuple[float, float] | None = None) -> Html:
    """What `draw` puts on new Axes, as an inline image. pyplot never learns of the figure."""
    ax, image = detached_axes(size), io.BytesIO()
    draw(ax)
    figure = figure_of(ax)
    figure.savefig(image, format="png", dpi=2 * PIXELS_PER_INCH, facecolor="white")
    source = f"data:image/png;base64,{base64.b64encode(image.getvalue()).decode()}"
    width = round(figure.get_figwidth() * PIXELS_PER_INCH)
    return Html(f'<img src="{source}" alt="{escape(description)}" width="{width}" style="max-width:100%">')


def graph(nodes: Sequence[Node], edges: Sequence[Edge]) -> Html:
    return picture(lambda ax: fit_figure(draw_graph(nodes, edges, ax)), "the graph")
