"""Set each lower bound in pyproject.toml to the version that constraints.txt pins."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[1]
PIN = re.compile(r"^([\w.-]+)==([^\s;]+)", re.MULTILINE)
REQUIREMENT = re.compile(r'^    "(?P<name>[\w.-]+)(?P<extras>\[[\w,-]+\])?>=[^";]+', re.MULTILINE)


def update_lower_bounds(pyproject: str, constraints: str) -> str:
    """Rewrite the requirements that stand on their own line as `"name>=version"`, with a normalised name."""
    versions = dict(PIN.findall(constraints))
    return REQUIREMENT.sub(
        lambda match: f'    "{match["name"]}{match["extras"] or ""}>={versions[match["name"]]}', pyproject
    )


if __name__ == "__main__":
    pyproject_file, constraints_file = ROOT / "pyproject.toml", ROOT / "constraints.txt"
    updated = update_lower_bounds(pyproject_file.read_text("utf-8"), constraints_file.read_text("utf-8"))
    pyproject_file.write_text(updated, "utf-8")
