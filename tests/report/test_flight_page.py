import base64
import re
from html.parser import HTMLParser

import numpy as np

from hilkit.logs.writer import FlightLog, TickRecord
from hilkit.policy.policy import load_policy
from hilkit.report.page import Page, envelope
from hilkit.sim.conditions import draw_episodes
from hilkit.sim.rollout import record
from hilkit.sim.vehicle import TEMPEST
from tools import sample_logs

HOSTILE = "<script>alert(1)</script> $\\frac$"


class Parsed(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.sources, self.text = set(), [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.sources += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data + "\n"


def test_a_learning_flight_gives_every_part_and_needs_nothing_else(hilkit, tmp_path):
    excitation = np.random.default_rng(0).normal(0, 0.02, (1, 600, 4))
    flight = record(load_policy("baseline").network, draw_episodes(TEMPEST, 1, 0), 600, excitation)
    with FlightLog(tmp_path / "a.ulg", {}) as log:
        log.policy(0, HOSTILE, b"")
        for tick, (seen, sent) in enumerate(zip(flight.observations[0], flight.actions[0], strict=True)):
            log.tick(
                TickRecord(tick / 10, seen, sent, sent, excitation[0, tick], -seen @ seen, guard=tick // 590)
            )
            log.estimate(tick / 10, "wind", {"u": 3.0, "v": -2.0, "u_sd": 0.1, "v_sd": 0.1, "valid": 1.0})
        for time, kind in enumerate(("trial", "abort", "promotion", "swap", "guard", HOSTILE[-7:])):
            log.event(10.0 * time, kind, HOSTILE, cost=0.1, incumbent_cost=0.2, links=9, nodes=4)
    assert hilkit("report", "a.ulg", "-o", "a.html").status == 0
    page = Parsed((tmp_path / "a.html").read_text(encoding="utf-8"))
    parts = (
        "Path",
        "States",
        "Commands",
        "Cost",
        "Wind",
        "Events",
        "Evolution in flight",
        "Measured against",
    )
    assert all(f"\n{part}" in page.text for part in parts)
    assert (
        "3.00, -2.00 m/s" in page.text and "aileron_gain" in page.text and "the log stops short" in page.text
    )
    assert HOSTILE in page.text and not page.tags & {"script", "link", "iframe"}
    assert len(page.sources) == 8 and all(source.startswith("data:image/svg") for source in page.sources)


def test_a_log_that_cannot_be_fitted_says_why_and_no_page_is_overwritten(hilkit, tmp_path):
    (tmp_path / "a.ulg").write_bytes(bytes(sample_logs.ulog(sample_logs.flight(), mav_type=2)))
    (tmp_path / "a.html").write_text("mine")
    assert hilkit("report", "a.ulg", "--json").json == {"page": "a-2.html"}
    assert "Cannot be fitted: the vehicle is a quadrotor" in (tmp_path / "a-2.html").read_text(
        encoding="utf-8"
    )
    assert (tmp_path / "a.html").read_text() == "mine"


def test_what_the_vehicle_said_gives_away_no_place_or_serial(hilkit, tmp_path):
    with FlightLog(tmp_path / "a.ulg", {}) as log:
        for tick in range(3):
            log.tick(TickRecord(tick / 10, np.zeros(12), np.zeros(4), np.zeros(4), np.zeros(4), 0.0))
        log.event(0.1, "link", "The vehicle says: fence breached at 47.397742 8.545594, board 0034002B")
        log.event(0.2, "end", "lost /dev/serial/by-id/usb-FTDI_AB0KXQ7Z-if00 after 1.5 s")
    assert hilkit("report", "a.ulg", "-o", "a.html").status == 0
    text = Parsed((tmp_path / "a.html").read_text(encoding="utf-8")).text
    assert "fence breached at … …, board …" in text and "after 1.5 s" in text and "KXQ" not in text


def test_a_logarithmic_axis_has_plain_numbers():
    page = Page("")
    with page.plot("") as (axes,):
        axes.semilogy([0.01, 100])
    drawing = base64.b64decode(re.search(r"base64,([^\"]+)", page.html())[1]).decode()
    assert "<!-- 0.01 -->" in drawing and "mathdefault" not in drawing


def test_a_thinned_line_keeps_its_spikes_and_gaps():
    values = np.zeros(100_001)
    values[[123, 77_777, 50_000]] = 5, -7, np.nan
    places, thinned = envelope(np.arange(len(values)), values)
    assert len(thinned) < 2500 and (np.diff(places) >= 0).all()
    assert (np.nanmax(thinned), np.nanmin(thinned), np.isnan(thinned).any()) == (5, -7, True)
