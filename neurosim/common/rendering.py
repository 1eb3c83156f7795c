"""The one hook through which a result reaches `reports/`, a higher layer, to display itself."""

from importlib import import_module


class Renderable:
    """A result that `print` and notebooks display. `reports/renderers.py` maps it to a report."""

    def __str__(self) -> str:
        return self._call_renderer("render_text")

    def _repr_html_(self) -> str:
        return self._call_renderer("render_html")

    def _call_renderer(self, function_name: str) -> str:
        return str(getattr(import_module("neurosim.reports.renderers"), function_name)(self))
