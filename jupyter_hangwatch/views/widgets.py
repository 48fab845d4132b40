"""The card as ipywidgets. Each part is a widget of its own, so that an update touches only what has changed."""

from __future__ import annotations

import uuid
from collections.abc import Callable, Collection
from typing import Any

import ipywidgets

from ..core.report import Report
from ..protocol import COMM_PREFIX
from . import html

# The confirmation of a restart is a different button, in a different place, so that a double click loses nothing.
_BUTTONS = {
    "interrupt": ("Interrupt", "primary", "Raise KeyboardInterrupt in this cell"),
    "keep_waiting": ("Keep waiting", "", "Put this card away while the cell runs on"),
    "ask_restart": ("Restart kernel…", "", "Asks first"),
    "cancel": ("Cancel", "", "Do not restart"),
    "restart": ("Restart and lose variables", "danger", "End the kernel, so that Jupyter starts a new one"),
}


class CardWidget:
    def __init__(self, card: str, on_click: Callable[[str], None]) -> None:
        """`card` is the class of the plain outputs, which this widget hides for as long as it is on the page."""
        self._all: list[Any] = []
        self._layout = self._make(ipywidgets.Layout)
        self._styles = {kind: self._make(kind) for kind in (ipywidgets.ButtonStyle, ipywidgets.HTML.style.klass)}
        names = ("headline", "findings", "notice", "charts", "missing", "stacks", "others")
        self._parts = {name: self._html() for name in names}
        self._buttons = {name: self._button(name, on_click) for name in _BUTTONS}
        self._row = self._box(ipywidgets.HBox, [], "hw-buttons")
        parts = self._parts
        folds = []
        for summary, part, attributes in (("Stacks", "stacks", "open"), ("Other threads", "others", "")):
            toggle = self._html(html.fold(summary, attributes=attributes))
            folds.append(self._box(ipywidgets.VBox, [toggle, parts[part].add_class("hw-stacks")], "hw-fold"))
        body = [parts["findings"], self._row, parts["notice"], parts["charts"], parts["missing"], *folds]
        hide = f"<style>.{card}, .jp-OutputArea-child:has(.{card}) {{display: none}}</style>"
        unfold = self._html(html.style() + hide + html.fold("Details", attributes='class="hw-unfold"'))
        top = self._box(ipywidgets.HBox, [parts["headline"], unfold])
        self._root = self._box(ipywidgets.VBox, [top, self._box(ipywidgets.VBox, body, "hw-body")])

    @property
    def bundle(self) -> dict[str, Any]:
        return {"application/vnd.jupyter.widget-view+json": self._root.get_view_spec()}

    def update(self, report: Report, notice: str, buttons: Collection[str]) -> None:
        values = {
            "headline": html.headline(report),
            "findings": html.findings(report),
            "notice": html.notice(notice),
            "charts": html.charts(report),
            "missing": html.missing(report),
            "stacks": html.stacks(report, folded=False),
            "others": html.stacks(report, folded=True),
        }
        for name, value in values.items():
            self._parts[name].value = value
        self._row.children = [button for name, button in self._buttons.items() if name in buttons]
        self._buttons["ask_restart"].disabled = "restart" in buttons
        self._root._dom_classes = ("hw", "hw-live", f"hw-{report.state.value}", *html.NO_MATH.split())

    def close(self) -> None:
        for widget in reversed(self._all):
            if isinstance(widget, ipywidgets.HTML):
                widget.value = ""  # nbclient saves the last state of every widget, closed or not.
            widget.close()

    def _make(self, kind: Any, **traits: Any) -> Any:
        widget = kind(model_id=COMM_PREFIX + uuid.uuid4().hex, **traits)
        self._all.append(widget)
        return widget

    def _html(self, value: str = "") -> Any:
        return self._make(
            ipywidgets.HTML, value=value, layout=self._layout, style=self._styles[ipywidgets.HTML.style.klass]
        )

    def _box(self, kind: Any, children: list[Any], *classes: str) -> Any:
        return self._make(kind, children=children, layout=self._layout, _dom_classes=classes)

    def _button(self, name: str, on_click: Callable[[str], None]) -> Any:
        label, look, tooltip = _BUTTONS[name]
        shared = {"layout": self._layout, "style": self._styles[ipywidgets.ButtonStyle]}
        button = self._make(ipywidgets.Button, description=label, button_style=look, tooltip=tooltip, **shared)
        button.on_click(lambda _: on_click(name))
        return button
