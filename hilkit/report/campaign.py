"""Writes a finished campaign into its folder as CSV files, plots and one HTML page."""

from dataclasses import asdict
from pathlib import Path
from typing import NamedTuple

from hilkit.campaign.envelope import Envelope
from hilkit.campaign.koppejan import Koppejan
from hilkit.campaign.mountain_car_summary import summarise
from hilkit.campaign.run import Campaign, MountainCar
from hilkit.campaign.scores import Record
from hilkit.campaign.study import StudyResults
from hilkit.report.campaign_envelope import report_envelope
from hilkit.report.campaign_koppejan import report_koppejan
from hilkit.report.campaign_sheet import Sheet
from hilkit.report.campaign_study import report_study
from hilkit.report.mountain_car import finding_rows, learning_curves, score_rows
from hilkit.report.page import plot_style

PAGE = "index.html"


class Report(NamedTuple):
    page: Path
    text: str  # the main results, for a terminal
    facts: Record  # the main tables, in JSON's types


def _report_mountain_car(sheet: Sheet, results: MountainCar) -> None:
    summary = summarise(results.lengths)
    sheet.facts |= asdict(summary)
    sheet.say(f"Mean steps an episode over {summary.seeds} seeds, ± the standard error. Lower is better.")
    header, *rows = score_rows(summary)
    sheet.table(header, rows, printed=True)
    with plot_style():
        figure = learning_curves(results.lengths)
    sheet.page.figure(figure, "The paper's Figure 2, with hilkit's improved method beside it.")
    sheet.picture("curves", figure)
    sheet.page.heading("Claims")
    header, *rows = finding_rows(summary)
    sheet.table(header, rows, printed=True)
    sheet.csv("findings", map(asdict, summary.findings))
    scores = (
        {"method": score.method, "stage": stage, "mean_steps": mean, "standard_error": score.errors[stage]}
        for score in summary.scores
        for stage, mean in score.means.items()
    )
    sheet.csv("results", scores)


def _duration(seconds: float) -> str:
    return f"{seconds:.0f} s" if seconds < 120 else f"{seconds / 60:.1f} min"


def write_report(campaign: Campaign) -> Report:
    sheet = Sheet(campaign.name, campaign.folder)
    if campaign.quick:
        sheet.say("A quick run, cut far below full size: it shows that all works, and no more.", warning=True)
    match campaign.results:
        case StudyResults():
            report_study(sheet, campaign.results)
        case Koppejan():
            report_koppejan(sheet, campaign.results)
        case Envelope():
            report_envelope(sheet, campaign.results)
        case MountainCar():
            _report_mountain_car(sheet, campaign.results)

    cpu, page = sum(campaign.cpu_seconds.values()), campaign.folder / PAGE
    pieces = f"{campaign.computed + campaign.reused:,} pieces took {_duration(cpu)} of processor time"
    sheet.page.heading("Effort")
    sheet.say(
        f"{pieces}. This run computed {campaign.computed:,} of them in {_duration(campaign.wall_seconds)}."
    )
    sheet.page.facts({kind: _duration(seconds) for kind, seconds in sorted(campaign.cpu_seconds.items())})
    sheet.page.save(page)
    facts = {"name": campaign.name, "quick": campaign.quick, "page": str(page), **sheet.facts}
    facts |= {"pieces_computed": campaign.computed, "pieces_reused": campaign.reused}
    facts |= {"cpu_seconds": cpu, "wall_seconds": campaign.wall_seconds}
    return Report(page, "\n".join([*sheet.lines, f"Tables and plots: {page}"]), facts)
