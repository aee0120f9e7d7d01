"""The page of the Koppejan and Whiteson campaign: the paper's figures beside ours."""

import numpy as np

from hilkit.campaign import koppejan_tables as tables
from hilkit.campaign.koppejan import DEFAULT, TABLE_4_EPISODES, TABLE_5_EPISODES, Koppejan
from hilkit.identify.paper import REWARD_EVALUATIONS
from hilkit.report.campaign_sheet import Sheet, interval, log_scale, number, percent

_DIFFERENCES = (
    "The paper prints neither its winds nor the data of Figures 2 and 4. Our winds are drawn from ±5 m/s.",
    "The expert network is rebuilt from the paper's text, and the roulette wheel weighs by 1 / cost.",
    "The generic policy and each specialist are the fittest champion of their wind's runs.",
    "A model's prediction, which ends incremental learning, is the policy's mean cost in 32 episodes on it.",
    "Complete models are flown in hilkit's physics, with the constant horizontal forces as a wind and with "
    "white gusts. The evolutionary fits start from the Tempest in still air, which favours them, "
    f"and EC-MER stops after {REWARD_EVALUATIONS:,} evaluations.",
    "hilkit's default learns within an episode and reads all twelve observations. The paper's strategies "
    "learn between episodes and read nine.",
)


def report_koppejan(sheet: Sheet, found: Koppejan) -> None:
    size, result = found.size, tables.headline(found)
    sheet.facts |= result
    share = [percent(result[f"loss_ratio{end}"]) for end in ("", "_low", "_high")]
    sheet.say(
        f"Over {size.episodes:,} episodes in {size.test_winds} winds, hilkit's default loses {share[0]} "
        f"({share[1]} to {share[2]}) as much above the floor as the best of the paper's strategies "
        f"({result['best_paper_strategy']}). In the median wind, which crashes do not sway, it loses "
        f"{percent(result['median_loss_ratio'])} as much as the best."
    )
    sheet.page.paragraph(
        "Figures are costs, the negatives of the paper's rewards, so lower is better. Brackets hold 95% "
        "bootstrap intervals over winds or runs. The floor is the least that any controller can expect."
    )
    for section in (_figure_4, _figure_2, _table_4, _topologies, _table_5):
        section(sheet, found)
    sheet.page.heading("Where the methods differ from the paper's")
    for text in (*_DIFFERENCES, f"Incremental learning ends after {size.rounds} models at the latest."):
        sheet.page.paragraph(text)


def _figure_4(sheet: Sheet, found: Koppejan) -> None:
    sheet.page.heading("Figure 4: strategies")
    rows = [
        [
            row["strategy"],
            *(interval(row, name) for name in ("total", "loss")),
            number(row.get("median_loss")),
            str(row.get("crashes", "")),
            number(row.get("learning_episodes")),
        ]
        for row in sheet.records("figure4", tables.figure_4(found))
    ]
    header = [
        "strategy",
        "total cost",
        "above the floor",
        "in the median wind",
        "crashes",
        "episodes learning",
    ]
    sheet.table(header, rows, printed=True)
    curves = tables.figure_4_curves(found)
    sheet.csv("figure4_curves", curves)
    sheet.csv("figure4_winds", tables.by_wind(found))
    episodes, floor = (np.array([row[key] for row in curves]) for key in ("episode", tables.FLOOR))
    caption = "A step in a mean is a crash. The paper's order, best first: incremental wind, one-shot wind, "
    with sheet.plot(
        "figure4", caption + "incremental complete, model-free, one-shot complete.", 2, 4.2
    ) as axes:
        for name in found.strategies:
            totals, width = np.array([row[name] for row in curves]), 2 if name == DEFAULT else 1.2
            typical = np.median(found.strategies[name]["costs"].cumsum(axis=1), axis=0)
            style = "--" if name.startswith("incremental") else "-"  # or it may hide the one-shot line
            axes[0].plot(episodes, typical, style, label=name, linewidth=width)
            axes[1].plot(episodes, totals - floor, style, linewidth=width)
        axes[0].plot(episodes, episodes * np.median(found.test_floor), "k:", label=tables.FLOOR)
        ends = sorted(line.get_ydata()[-1] for line in axes[0].lines)
        axes[0].set(
            title="Cumulative cost: the median over winds",
            xlabel="episode",
            ylim=(0, min(1.05 * ends[-1], 3 * ends[2])),
        )
        axes[0].yaxis.set_major_formatter("{x:,.0f}")
        axes[1].set(title="Cumulative cost above the floor: the mean over winds", xlabel="episode")
        log_scale(axes[1].xaxis)
        log_scale(axes[1].yaxis)
        axes[0].figure.legend(loc="outside upper center", ncols=4)


def _figure_2(sheet: Sheet, found: Koppejan) -> None:
    sheet.page.heading("Figure 2: evolving a policy for one wind")
    rows = [
        [
            row["approach"],
            str(row["runs"]),
            interval(row, "mean"),
            interval(row, "median"),
            number(row["mean_evaluations"]),
        ]
        for row in sheet.records("figure2", tables.figure_2(found))
    ]
    sheet.table(["approach", "runs", "last champion: mean", "median", "evaluations"], rows)
    curves = tables.figure_2_curves(found)
    sheet.csv("figure2_curves", curves)
    caption = "The champion's cost. In the paper the MLP from the baseline is best, and the MLP from zero is "
    with sheet.plot(
        "figure2", caption + "worst on average because a few runs stall.", 2, 4.0, sharey=True
    ) as axes:
        for each, statistic in zip(axes, ("mean", "median"), strict=True):
            for name in found.evolution:
                keys = ("evaluations", statistic, f"{statistic}_low", f"{statistic}_high")
                marks, middle, low, high = np.array(
                    [[r[k] for k in keys] for r in curves if r["approach"] == name]
                ).T
                each.plot(marks, middle, label=name)
                each.fill_between(marks, low, high, alpha=0.15, linewidth=0)
            each.axhline(found.training_floor.mean(), color="black", linestyle=":", label=tables.FLOOR)
            each.set(title=f"The {statistic} over runs", xlabel="evaluations")
            log_scale(each.xaxis)
            log_scale(each.yaxis)
        axes[0].figure.legend(*axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=5)


def _table_4(sheet: Sheet, found: Koppejan) -> None:
    sheet.page.heading("Table 4: specialists at home and abroad")
    sheet.page.paragraph(
        f"Each training wind's best policy flew {TABLE_4_EPISODES} episodes in each of them."
    )
    rows = [
        [
            row["policies"],
            *(
                cell
                for key in ("own", "all")
                for cell in (number(row.get(f"paper_{key}")), interval(row, key))
            ),
            f"{row['crashes']} of {row['episodes']:,}" if "crashes" in row else "",
        ]
        for row in sheet.records("table4", tables.table_4(found))
    ]
    sheet.table(
        ["policies", "own wind: paper", "ours", "all winds: paper", "ours", "crashes"], rows, printed=True
    )


def _topologies(sheet: Sheet, found: Koppejan) -> None:
    sheet.page.heading("Does evolving the topology beat the expert network?")
    sheet.page.paragraph(
        f"The paper found that it did not. Here EANT grows a correction to the baseline for "
        f"{found.size.generations:,} generations, once in each training wind. Its rival is the best of "
        f"{found.size.runs} runs of the paper's GA on the expert network."
    )
    rows = [
        [row["policies"], interval(row, "more"), f"{row['wins']} of {row['winds']}", row["verdict"]]
        for row in sheet.records("topologies", tables.topologies(found))
    ]
    sheet.table(["policies", "cost less the expert network's", "winds won", "verdict"], rows)


def _table_5(sheet: Sheet, found: Koppejan) -> None:
    sheet.page.heading("Table 5: policies evolved on learned models")
    sheet.page.paragraph(
        f"Each flew {TABLE_5_EPISODES} episodes in the test wind whose model it was evolved on."
    )
    records = sheet.records("table5", tables.table_5(found))
    rows = [
        [
            row["model"],
            row["method"],
            *(
                cell
                for key in ("median", "mean")
                for cell in (number(row.get(f"paper_{key}")), interval(row, key))
            ),
            str(row.get("crashes", "")),
        ]
        for row in records
    ]
    sheet.table(
        ["model", "method", "median: paper", "ours", "mean: paper", "ours", "crashes"], rows, printed=True
    )
    times = tables.fit_times(found)
    sheet.csv("timing", times)
    sheet.page.paragraph(
        "The fits themselves. Our wind error is in m/s; the paper does not give the unit of its own."
    )
    rows = [
        [
            row["model"],
            row["method"],
            *map(
                number, (row["paper_wind_error"], row["wind_error"], time["paper_seconds"], time["seconds"])
            ),
        ]
        for row, time in zip(records, times, strict=False)
    ]
    sheet.table(["model", "method", "wind error: paper", "ours", "seconds a fit: paper", "ours"], rows)
