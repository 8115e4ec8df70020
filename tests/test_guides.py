"""Run the commands in the guides in order, and check the links between pages."""

import re
from pathlib import Path

import graphsep_spark as gs
from graphsep_spark.cli import main
from graphsep_spark.cli.parser import parse_arguments
from graphsep_spark.pipeline.support.arguments import load_command
from graphsep_spark.pipeline.support.validation import build_arguments
from tests.networks import generate_communities, write_rows

ROOT = Path(__file__).parents[1]
GUIDES = (ROOT / "docs/guides.md").read_text()


def list_undeclared_outputs(argv):
    """Return the files that a finished command wrote, but that its declaration lacks."""
    keywords = parse_arguments(argv)
    args = build_arguments(load_command(keywords.pop("command")), keywords)
    if "out" not in keywords:
        return []
    files = gs.open_result(args.out).summary["commands"][args.command]["files"]
    return [file for file in files if not getattr(args.find_output(file), "is_requested", False)]


def test_guide_commands_write_documented_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    graph, groups = generate_communities(12)
    write_rows(tmp_path / "edges.tsv", graph.edges)
    write_rows(tmp_path / "today.tsv", [*graph.edges, (0, 99)])
    write_rows(tmp_path / "labels.tsv", groups.items())
    (tmp_path / "seeds.txt").write_text("0\n1\n2\n3\n4\n")
    accounts = "".join(f"{node},{node < 9},{node * 7 % 11}\n" for node in graph)
    (tmp_path / "accounts.csv").write_text(f"node,label,balance\n{accounts}")
    ratings = "".join(f"{user},{item}\n" for user, item in graph.edges)
    (tmp_path / "ratings.csv").write_text(f"user,item\n{ratings}")
    for command in re.findall(r"^graphsep (.*)", GUIDES, re.MULTILINE):
        main(command.split())
        assert not list_undeclared_outputs(command.split())
    documented_files = re.findall(r"`(\w+/\w+\.\w+)`", GUIDES)
    assert len(documented_files) == 8 and all(Path(name).exists() for name in documented_files)
    assert gs.open_result("study").summary["evaluation"]["verdict"] != "no-signal"


def test_documentation_links_resolve():
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]:
        for file, anchor in re.findall(r"\]\(([\w./-]*)#?([\w-]*)\)", page.read_text()):
            target = page.parent / (file or page.name)
            assert target.exists(), (page.name, file)
            titles = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE) if anchor else []
            anchors = [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles]
            assert not anchor or anchor in anchors, (page.name, file, anchor)
