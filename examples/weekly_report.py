"""What was replaced or deleted and what failed, in Markdown, from one GraphQL request.

python examples/weekly_report.py http://127.0.0.1:8000 [SINCE]
"""

import sys

from graphql_client import execute_query, format_code

QUERY = """
query ($since: DateTime!) {
  runs(filter: { since: $since, commands: ["apply", "destroy"] }, first: 0) { totalCount }
  changes(filter: { since: $since }, actions: [REPLACE, DELETE], statuses: [APPLIED]) {
    totalCount
    allKnown
    nodes {
      stack address action forcedBy
      run { commit: label(name: "commit") actor: label(name: "actor") }
      node { dependents(current: true, first: 0) { totalCount } }
    }
  }
  troubles(filter: { since: $since }, first: 10) { totalCount nodes { runCount stacks message } }
}"""


def format_change(change: dict) -> str:
    parts = [f"{change['action'].lower()} {format_code(change['address'])} in {format_code(change['stack'])}"]
    if change["forcedBy"]:
        parts.append(f"forced by {format_code(', '.join(change['forcedBy']))}")
    parts += [f"{label} {format_code(value)}" for label, value in change["run"].items() if value]
    if node := change["node"]:
        parts.append(f"dependents now: {node['dependents']['totalCount']}")
    return ", ".join(parts)


def format_error_group(group: dict) -> str:
    message, stacks = format_code(group["message"][:200]), format_code(", ".join(group["stacks"]))
    return f"{message} in {stacks}, runs: {group['runCount']}"


def print_section(title: str, page: dict, lines: list[str]) -> None:
    print(f"\n## {title}: {page['totalCount']}\n")
    for line in lines:
        print(f"- {line}")
    if more := page["totalCount"] - len(lines):
        print(f"- and {more} more")


def main(server: str, since: str = "7d") -> None:
    result = execute_query(server, QUERY, since=since)
    changes, error_groups = result["changes"], result["troubles"]
    print(f"# Applies and destroys since {since}: {result['runs']['totalCount']}")
    print_section("Replaced or deleted", changes, list(map(format_change, changes["nodes"])))
    if not changes["allKnown"]:
        print("\nSome runs' files do not show all their changes.")
    print_section("Failures", error_groups, list(map(format_error_group, error_groups["nodes"])))


if __name__ == "__main__":
    main(*sys.argv[1:])
