"""`neurosim compare`."""

from typing import Any

from neurosim.api.compare import compare
from neurosim.cli import parameters as shared
from neurosim.cli.output import print_json, show_progress
from neurosim.reports.text.comparison import format_comparison_diagnostics, summarize_comparison


@shared.add_train_options
def run_command(
    data: shared.Data,
    backend: shared.Backends = None,
    network: shared.NetworkFile = None,
    test: shared.TestData = None,
    resume: shared.Resume = None,
    plot: shared.Plot = None,
    report: shared.ReportFile = None,
    diagnostics: shared.Diagnostics = False,
    json: shared.Json = False,
    **options: Any,
) -> None:
    """Train on several backends from the same start, and print one table.

    With no --backend: float, fixed:s16/12, fixed:s8/4 with and without stochastic updates, mark1.

    Example: neurosim compare digits --backend float --backend fixed:s10/6
    """
    with show_progress() as progress:
        comparison = compare(
            data,
            backend=backend,
            network=network,
            test=test,
            resume=resume,
            plot=plot,
            report=report,
            progress=progress,
            **options,
        )
    if json:
        print_json(comparison.to_json())
        return
    print(summarize_comparison(comparison))
    if diagnostics:
        print(f"\n{format_comparison_diagnostics(comparison)}")
