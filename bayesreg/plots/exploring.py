"""The picture under the sliders of ``explore``. It is drawn at every move, so its layout is fixed beforehand."""

import io

from matplotlib.figure import Figure

from bayesreg.analysis.inference import Inference
from bayesreg.plots.figures import theme
from bayesreg.plots.menu import Plots

_DATA_SETS = 20
_SIZE, _DPI = (10.5, 3.3), 90


def explorer_picture(
    term: str, prior: Inference | None, posterior: Inference | None, at_first: Inference | None
) -> bytes:
    """As PNG. Without a ``posterior``, the prior of the ``term`` takes its place."""
    figure = Figure(figsize=_SIZE, facecolor="white")
    margins = {"left": 0.055, "right": 0.99, "bottom": 0.29, "top": 0.92, "wspace": 0.22}
    axes = figure.subplots(1, 2 if posterior is None else 3, gridspec_kw=margins)
    if prior is None:
        axes[0].text(0.5, 0.5, "A flat prior predicts nothing.", ha="center", color=theme.GREY)
        axes[0].set_axis_off()
    else:
        Plots(prior).ppc(draws=_DATA_SETS, ax=axes[0])
    if posterior is None or at_first is None:
        assert prior is not None
        Plots(prior).halfeye(term, ax=axes[1])
        titles = ["What the priors predict", "The prior"]
    else:
        Plots(posterior).update(term, ax=axes[1])
        Plots({"now": posterior, "at first": at_first}).halfeye(term, ax=axes[2])
        titles = ["What the priors predict", "The update", "The posterior"]
    for number, (panel, title) in enumerate(zip(axes, titles, strict=False)):
        if number:  # The update's title is the prior's name, which for an intercept may be its centred one.
            panel.set_xlabel(panel.get_title("left").partition("\n")[0] or theme.literal(term), fontsize=9.5)
        panel.set_title(title, loc="left", y=1, fontsize=10, color=theme.INK)
        if legend := panel.get_legend():
            names = [text.get_text() for text in legend.texts]
            below = {"loc": "upper center", "bbox_to_anchor": (0.5, -0.2), "ncols": 2, "frameon": False}
            panel.legend(legend.legend_handles, names, fontsize=8.5, labelcolor=theme.INK, **below)
    image = io.BytesIO()
    figure.savefig(image, format="png", dpi=_DPI, pil_kwargs={"compress_level": 1})
    return image.getvalue()
