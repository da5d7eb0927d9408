"""The curator is told when the version in force is hidden from askers who could read its predecessor."""

import pytest
from support import RULES

from citewell import Citewell
from citewell.publish.replacements import Replacement, is_access_narrowed

NEW_VERSION = RULES.replace("2026-01-01", "2026-02-01").replace("60일", "45일")


@pytest.mark.parametrize(
    ("rules", "expected"),
    [
        ({}, False),
        ({"new.md": ["hr"]}, True),
        ({"new.md": []}, True),
        ({"old.md": ["hr"]}, False),
        ({"*.md": ["hr"]}, False),
        ({"old.md": ["hr"], "new.md": ["hr", "board"]}, False),
        ({"old.md": ["hr", "board"], "new.md": ["hr"]}, True),
        ({"*.md": ["hr"], "new.md": ["board"]}, True),
        ({"old.md": [], "new.md": ["hr"]}, False),
    ],
)
def test_access_is_narrowed_if_some_groups_could_read_only_the_old_version(rules, expected):
    assert is_access_narrowed(Replacement("old.md", "new.md"), rules) is expected


def list_messages(instance):
    problems = instance.monitor.list_problems(check_models=False)
    return [problem.message for problem in problems if problem.cause == "hidden-version"]


@pytest.mark.parametrize("is_old_file_deleted", [False, True])
def test_a_restricted_new_version_is_a_problem_until_its_rule_is_lifted(
    citewell, documents_directory, is_old_file_deleted
):
    (documents_directory / "규칙_개정.md").write_text(NEW_VERSION, "utf-8")
    if is_old_file_deleted:
        (documents_directory / "규칙.md").unlink()
    with Citewell(access={"paths": {"규칙_개정.md": ["hr"]}}) as instance:
        instance.sync()
        (message,) = list_messages(instance)
        assert message.startswith("규칙_개정.md has replaced 규칙.md")
    with Citewell(access={"paths": {}}) as instance:
        assert list_messages(instance) == []


def test_moving_a_file_to_a_restricted_path_is_no_problem(citewell, documents_directory):
    (documents_directory / "규칙.md").rename(documents_directory / "secret.md")
    with Citewell(access={"paths": {"secret.md": ["hr"]}}) as instance:
        instance.sync()
        assert list_messages(instance) == []
