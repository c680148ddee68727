"""Reports on runs."""

import csv
import dataclasses
import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from support import damage, summary

import qfleet
from qfleet.reports.charts import band


def table(run, **settings):
    settings = {"tabular": True, "episodes": 300, "quiet": True} | settings
    return qfleet.train("FrozenLake", run_dir=run, **settings)


def atari(game):
    settings = {"steps": 50, "step_limit": 5, "deterministic": True, "actor": {"envs": 1}}
    return qfleet.train(game, run_dir=game, quiet=True, eval={"episodes": 10}, **settings).run_dir


def with_whole_episodes(run):
    """As if it had been trained without a step limit, which would take too long here."""
    for path in run.glob("*.safetensors"):
        policy = qfleet.load(path)
        env = dataclasses.replace(policy.env, step_limit=None)
        path.write_bytes(dataclasses.replace(policy, env=env).to_bytes())
    return run


def test_the_band_over_seeds_by_hand():
    steps = np.arange(8001.0)
    curves = [np.c_[steps, steps, steps * slope] for slope in (1, 2, 6)]
    x, mean, low, high = band([curves[0][:4001], *curves[1:]], column=0)
    assert x.max() < 4000
    np.testing.assert_allclose([mean, low, high], [3 * x, x, 6 * x], atol=4)


def test_a_report_pools_seeds_but_not_protocols_or_settings(command):
    scores = [table(f"runs/{name}", seed=seed).eval.mean for seed, name in enumerate(["a", "<b>&"])]
    table("runs/longer", step_limit=1000)
    table("runs/other", tabular={"rule": "fixed"})
    with Path("runs/a/metrics.jsonl").open("a") as file:
        file.write('{"step": 9, "charts/episodic_return": ')
    assert "4 runs" in command("report", "runs", "runs/a", "--out", "report.html")

    page = Path("report.html").read_text()
    assert page.count("<h2>FrozenLake-v1") == 2
    assert re.search(
        rf"tabular.rule = rescaled \(mean of 2\)\s*<th>.*\s*<th>{np.mean(scores):.3f}", page
    )
    assert "tabular.rule = fixed (mean of 1)" in page
    assert "&lt;b&gt;&amp;" in page
    assert "<b>" not in page
    assert not re.search("https?:|<script", page)


def test_a_report_compares_settings_over_games_by_hand(command):
    """Copies of one run are given scores: human-normalised, Pong's are 0, 1, 2 and Boxing's 3, 4, 5
    for the first setting, and one more each for the second."""
    for game, random, human, first in (("Pong", -20.7, 14.6, 0), ("Boxing", 0.1, 12.1, 3)):
        source = with_whole_episodes(atari(game))
        for better, seed in [(better, seed) for better in (0, 1) for seed in range(3)]:
            run = shutil.copytree(source, Path(f"={game}{better}{seed}"))
            config, result = (run / "config.yaml").read_text(), summary(run)
            # The first setting stands for a run from before `noisy` existed.
            noisy = "  noisy: true\n" * better
            (run / "config.yaml").write_text(
                config.replace("  noisy: false\n", noisy).replace("seed: 0", f"seed: {seed}")
            )
            result["eval"]["mean"] = random + (first + seed + better) * (human - random)
            (run / "summary.json").write_text(json.dumps(result))
    stopped = shutil.copytree(run, Path("=stopped"))
    (stopped / "summary.json").write_text(json.dumps(result | {"status": "stopped"}))

    runs = sorted(Path().glob("=*"))
    said = command("report", *runs, "--out", "report.html", "--csv", "scores.csv")
    assert "#1 learner.noisy = false: IQM 250.0% (95%" in said
    assert "#2 learner.noisy = true: IQM 350.0% (95%" in said
    assert f"#2 beats #1: {7 / 9:.1%}" in said
    assert f"{7 / 9:.1%}" in Path("report.html").read_text()
    assert "300%" in Path("report.html").read_text()
    first = next(csv.DictReader(Path("scores.csv").read_text().splitlines()))
    assert (first["run"], float(first["human_normalised"])) == ("'=Boxing00", pytest.approx(3))


def test_shortened_episodes_are_not_held_against_a_human(command):
    command("report", atari("Pong"), "--out", "report.html", "--csv", "scores.csv")
    (row,) = csv.DictReader(Path("scores.csv").read_text().splitlines())
    assert (row["score"], row["human_normalised"]) == ("0.0", "")
    assert "Human-normalised" not in Path("report.html").read_text()


def test_runs_are_found_at_any_depth_and_a_damaged_one_is_named(command):
    source = table("runs/alone", eval={"episodes": 10}).run_dir
    copies = [scored(source, f"runs/sweep/run{n}", n + 1, 0.5) for n in range(7)]
    Path("runs/sweep/loop").symlink_to("..")
    damage(copies[0] / "best.safetensors")
    (copies[1] / "summary.json").write_text("[]")
    (copies[2] / "config.yaml").write_bytes(b"\xff")
    (copies[3] / "run.json").unlink()
    (copies[4] / "metrics.jsonl").write_text('{"eval/return": 1}\n\0\0')
    said = command("report", "runs", "--out", "report.html")
    assert "4 runs" in said
    for text in (said, Path("report.html").read_text()):
        assert re.findall(r"Left out: \D*(\d)", text) == list("0123")


def scored(source, folder, seed, score, rule="rescaled"):
    run = shutil.copytree(source, Path(folder))
    config, result = (run / "config.yaml").read_text(), summary(run)
    config = config.replace("seed: 0", f"seed: {seed}").replace("rule: rescaled", f"rule: {rule}")
    (run / "config.yaml").write_text(config)
    (run / "summary.json").write_text(
        json.dumps(result | {"eval": result["eval"] | {"mean": score}})
    )
    return run


@pytest.fixture
def two_rules():
    source = table("source", eval={"episodes": 10}).run_dir
    for seed in range(3):
        scored(source, f"runs/a{seed}", seed, 10 + seed)
        scored(source, f"runs/b{seed}", seed, -20 - 2 * seed, "fixed")


def test_scores_come_first_and_no_interval_claims_too_much(two_rules, command):
    shutil.copytree("runs/a0", "runs/copy")
    said = command("report", "runs").splitlines()
    assert "runs/copy has the seed and the settings of runs/a0" in said[1]
    # Student's t for three seeds is 4.303.
    assert said[-3:] == [
        "#1 tabular.rule = rescaled: 11.0 (95%: 8.52 to 13.5) over 3 seeds",
        "#2 tabular.rule = fixed: -22.0 (95%: -27.0 to -17.0) over 3 seeds",
        "#2 beats #1: 0.0% (95%: 0.0% to 56.2%)",
    ]
    alone = command("report", "runs/a0", "runs/b0")
    assert "fixed: -20.0 over 1 seed" in alone
    assert "beats" not in alone


def test_figures_and_tables_keep_a_users_labels_as_text(two_rules, command):
    label = r"_50% $\x$ | a&b"
    labels = ["--label", label, "tabular.rule=fixed", "--label", "Ours", "tabular.rule=rescaled"]
    files = [f"--out=paper.{kind}" for kind in ("pdf", "svg", "png", "md", "tex", "csv")]
    command("report", "runs", *files, *labels, "--axis", "time")
    assert Path("paper.pdf").read_bytes().startswith(b"%PDF")
    assert Path("paper.png").read_bytes().startswith(b"\x89PNG")
    assert all(words in Path("paper.svg").read_text() for words in ("Ours", "Seconds", "50% $"))
    assert Path("paper.md").read_text().splitlines()[:3:2] == [
        r"| Environment | \_50% \$\\x\$ \| a\&b | Ours |",
        "| FrozenLake-v1 | -22.0 (-27.0 to -17.0), n = 3 | 11.0 (8.52 to 13.5), n = 3 |",
    ]
    assert (
        r"& \_50\% \$\textbackslash{}x\$ \textbar{} a\&b & Ours \\" in Path("paper.tex").read_text()
    )
    rows = csv.DictReader(Path("paper.csv").read_text().splitlines())
    assert [row["tabular.rule"] for row in rows] == ["fixed"] * 3 + ["rescaled"] * 3


@pytest.mark.parametrize(
    ("label", "cause"),
    [("tabular.rule=stochastic", "no run has"), ("episodes=300", "differ in tabular.rule")],
)
def test_a_label_fits_one_setting_or_is_refused(label, cause, two_rules, command):
    assert cause in command("report", "runs", "--out", "a.md", "--label", "Ours", label, status=2)
    assert not Path("a.md").exists()
