"""The docs' commands run, at small size, and their tables are whole."""

import re
import shlex
from pathlib import Path

import pytest
from support import ROOT

import qfleet
from qfleet.api import training
from qfleet.config import layers
from qfleet.config.schema import Settings, TabularRun, fields

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCKS = re.compile(r"^```(sh|python|yaml|text) ?(\S*)\n(.*?)^```", re.MULTILINE | re.DOTALL)


def small(train):
    """Keeps what a command means, but has it train for a moment, in this process."""

    def shrunk(*arguments, **values):
        values |= {"steps": 600, "step_limit": 30, "eval.episodes": 10}
        if not values.get("tabular"):
            values |= {"deterministic": True, "replay.warmup": 1, "actor.envs": 2}
            values |= {"actors": 2, "replay.ratio": 1}
        return train(*arguments, **values)

    return shrunk


@pytest.mark.parametrize(
    "page", [page for page in PAGES if BLOCKS.search(page.read_text())], ids=lambda page: page.name
)
def test_commands_run(page, command, monkeypatch):
    monkeypatch.setattr(qfleet, "train", small(training.train))
    monkeypatch.setattr(training, "train", qfleet.train)
    monkeypatch.syspath_prepend(Path.cwd())
    ran = 0
    for language, name, text in BLOCKS.findall(page.read_text()):
        if name:
            Path(name).write_text(text)
        elif language == "python":
            exec(text, {})
            ran += 1
        elif language == "sh":
            for words in (shlex.split(line, comments=True) for line in text.splitlines()):
                if words[:2] == ["python", "launch.py"]:
                    assert command(*words[2:])
                    ran += 1
    assert ran


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall("^#+ (.*)", linked.read_text(), re.MULTILINE)
            assert anchor in [heading.lower().replace(" ", "-") for heading in headings]


def test_every_setting_and_preset_is_listed():
    page = (ROOT / "docs/settings.md").read_text()
    for key, field in dict([*fields(Settings), *fields(TabularRun)]).items():
        default = "" if field.is_required() or field.default is None else str(field.default).lower()
        assert f"| `{key}` | {default} | {field.description} |" in page
    assert all(f"`{name}`" in page for name in layers.presets())


def test_every_metric_is_listed():
    source = "".join(path.read_text() for path in (ROOT / "qfleet").rglob("*.py"))
    tags = set(re.findall(r'"((?:charts|eval|losses|replay|fleet|waiting|policy)/\w+)"', source))
    assert len(tags) > 12
    assert [tag for tag in tags if f"`{tag}`" not in (ROOT / "docs/metrics.md").read_text()] == []
