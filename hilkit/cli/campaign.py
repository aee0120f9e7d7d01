"""`hilkit campaign`."""

from pathlib import Path

import click

from hilkit.cli import options, output


@click.command()
@click.argument("what", metavar="FILE|NAME")
@click.option("-o", "--out", type=options.FILE, required=True, metavar="DIR", help="The campaign's folder.")
@click.option(
    "--cluster", metavar="URL", help="A Dask scheduler, such as tcp://host:8786, in place of local cores."
)
@click.option("--quick", is_flag=True, help="A small version, to see that all works.")
@click.option("--policy", metavar="NAME|FILE", help="The policy whose envelope to map; robust by default.")
@options.vehicle
@options.seed
@options.threads
@options.as_json
def command(
    what: str,
    out: Path,
    cluster: str | None,
    quick: bool,
    policy: str | None,
    vehicle: Path | None,
    seed: int | None,
    threads: int | None,
    as_json: bool,
) -> None:
    """Run the study in a TOML FILE, or a built-in one, and write CSV files, plots and index.html to DIR.

    \b
    koppejan      Koppejan and Whiteson's experiments, beside hilkit's defaults
    envelope      maps of cost and crash rate for --policy on --vehicle
    mountain-car  Metzen et al.'s comparison of Online-EANT with Sarsa

    Each finished piece is kept in DIR, and the same command goes on from there. The seed is 0 by default,
    and replaces the seeds of a file.
    """
    from hilkit.campaign.run import run_campaign
    from hilkit.policy.policy import load_policy
    from hilkit.sim.vehicle_file import load_vehicle

    try:
        with output.progress("Campaign") as update:
            campaign = run_campaign(
                what,
                out,
                cluster=cluster,
                cores=threads,
                quick=quick,
                policy=None if policy is None else load_policy(policy),
                vehicle=None if vehicle is None else load_vehicle(vehicle),
                seed=seed,
                progress=update,
            )
    except KeyboardInterrupt:
        output.note(f"Finished pieces are kept in {out}; the same command goes on from there.")
        raise click.Abort from None

    from hilkit.report.campaign import write_report

    report = write_report(campaign)
    output.finish(report.text, report.facts, as_json)
