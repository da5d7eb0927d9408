from pathlib import Path

import pytest
from support import wait_until

from citewell import Asker, Citewell

pytestmark = pytest.mark.integration


def test_a_running_server_applies_a_new_rule_before_it_reads_the_new_file(citewell, documents_directory):
    with citewell.run_service():
        Path("citewell.toml").write_text('[access.paths]\n"bonus.md" = ["board"]')
        (documents_directory / "bonus.md").write_text("# Bonus\nDirectors get a yacht.")
        wait_until(lambda: citewell.search("yacht")[0].document == "bonus.md")
        assert "bonus.md" not in [source.document for source in citewell.desk(Asker("guest")).search("yacht")]


def test_a_running_server_does_not_revert_another_commands_rules(documents_directory):
    with Citewell(access={"paths": {"old": ["board"]}}) as server:
        server.sync(documents_directory)
        Citewell(access={"paths": {"new": ["board"]}}).close()
        server.synchronizer.withdraw_changes()
        assert list(server.pipeline.get_snapshot().manifest.rules) == ["new"]
