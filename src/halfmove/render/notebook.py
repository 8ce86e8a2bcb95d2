"""The notebook renderer. Charts are static images, so the output needs no script and no network."""

from markupsafe import Markup, escape

from halfmove.render.blocks import View
from halfmove.render.boards import encode_svg_url
from halfmove.render.page import get_template_environment, render_page
from halfmove.render.pictures import render_chart_svg


def render_notebook_html(view: View) -> str:
    """Return `view` as HTML for a notebook. A view with sections or puzzles is a full page in an iframe."""
    is_page = view.sections or any(block.kind == "puzzles" for block in view.blocks)
    page = Markup(escape(render_page(view))) if is_page else None
    template = get_template_environment().get_template("notebook.html")
    return template.render(view=view, page=page, render_chart_url=lambda chart: encode_svg_url(render_chart_svg(chart)))
