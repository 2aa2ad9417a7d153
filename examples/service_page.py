"""A stack's page for a service catalogue, in Markdown, from one GraphQL request for each 500 resources.

python examples/service_page.py http://127.0.0.1:8000 cluster
"""

import sys

from graphql_client import execute_query, format_code

QUERY = """
query ($stack: String!, $after: String) {
  stack(name: $stack) {
    deployedRun { command startedAt outcome commit: label(name: "commit") actor: label(name: "actor") }
    upstream { nodes { name } }
    downstream { nodes { name } unresolvedLinks }
    resources(current: true, kinds: [RESOURCE], first: 500, after: $after) {
      pageInfo { hasNextPage endCursor }
      nodes {
        address
        dependents(current: true, first: 5) { totalCount nodes { stack address certain } }
        changes(statuses: [APPLIED], first: 1) { nodes { action forcedBy run { startedAt } } }
      }
    }
  }
}"""


def format_resource(resource: dict) -> str:
    line = f"- {format_code(resource['address'])}"
    for change in resource["changes"]["nodes"]:
        line += f", last {change['action'].lower()} on {(change['run']['startedAt'] or 'an unknown day').split('T')[0]}"
        if change["forcedBy"]:
            line += f", forced by {format_code(', '.join(change['forcedBy']))}"
    dependents = resource["dependents"]
    for row in dependents["nodes"]:
        qualifier = "" if row["certain"] else "perhaps "
        line += f"\n  - {qualifier}needed by {format_code(row['address'])} in {format_code(row['stack'])}"
    if more := dependents["totalCount"] - len(dependents["nodes"]):
        line += f"\n  - and by {more} more"
    return line


def main(server: str, name: str) -> None:
    stack = execute_query(server, QUERY, stack=name)["stack"]
    print(f"# {format_code(name)}\n")
    if run := stack["deployedRun"]:
        origin = "".join(f", {label} {format_code(run[label])}" for label in ("commit", "actor") if run[label])
        print(f"Last {run['command']}: {run['outcome'].lower()}, {run['startedAt'] or 'undated'}{origin}.\n")
    for title, side in (("Reads", "upstream"), ("Read by", "downstream")):
        names = ", ".join(format_code(each["name"]) for each in stack[side]["nodes"])
        print(f"{title}: {names or 'no known stack'}.\n")
    if unresolved := stack["downstream"]["unresolvedLinks"]:
        print(f"Other stacks have {unresolved} unresolved links, which may lead here too.\n")
    while True:
        page = stack["resources"]
        print("\n".join(map(format_resource, page["nodes"])))
        if not page["pageInfo"]["hasNextPage"]:
            return
        stack = execute_query(server, QUERY, stack=name, after=page["pageInfo"]["endCursor"])["stack"]


if __name__ == "__main__":
    main(*sys.argv[1:])
