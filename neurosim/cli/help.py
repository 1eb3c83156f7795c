"""`--help` output with the options in groups."""

from typing import Any

from typer.core import TyperCommand


class GroupedHelpCommand(TyperCommand):
    """Lists the command's own options first, then one section per `rich_help_panel`.

    Typer groups options only in its Rich output, which would read `x[0]` in a help text as markup.
    """

    def format_options(self, ctx: Any, formatter: Any) -> None:
        sections: dict[str, list[tuple[str, str]]] = {"Arguments": [], "Options": []}
        for parameter in self.get_params(ctx):
            if record := parameter.get_help_record(ctx):
                default = "Arguments" if parameter.param_type_name == "argument" else "Options"
                title = getattr(parameter, "rich_help_panel", None) or default
                sections.setdefault(title, []).append(record)
        for title, records in sections.items():
            if records:
                with formatter.section(title):
                    formatter.write_dl(records)
