"""Infers a plan's mode, targeting and outcome from its changes, since most releases do not record them."""

import re
from dataclasses import dataclass

from rungraph_ingest.readers.documents.common.inventory import StateInventory
from rungraph_ingest.readers.documents.plan.changes import PlanChangeSet
from rungraph_ingest.readers.documents.plan.configuration import PlanConfiguration
from rungraph_ingest.readers.documents.plan.models import PlanJson
from rungraph_schema.addresses import is_managed, parse_address
from rungraph_schema.enums import Action, Mode, Outcome


@dataclass(frozen=True)
class PlanScope:
    mode: Mode = Mode.NORMAL
    targeted: bool = False
    outcome: Outcome = Outcome.UNKNOWN
    changes_known: bool = False


def infer_scope(
    plan: PlanJson, prior: StateInventory, configuration: PlanConfiguration, changes: PlanChangeSet
) -> PlanScope:
    if plan.errored:
        return PlanScope(outcome=Outcome.FAILED)
    lists_managed_resources = any(map(is_managed, changes.listed_nodes))
    if not lists_managed_resources and re.search(rb'"mode":\s*"managed"', memoryview(plan.planned_values)):
        return PlanScope(outcome=Outcome.UNKNOWN)  # `resource_changes` was removed from the file.

    # An untargeted plan lists every managed instance, including the unchanged ones.
    existing_nodes = set(filter(is_managed, prior.instances))
    if existing_nodes and not lists_managed_resources and plan.complete is not False:
        mode, expected_nodes = Mode.REFRESH_ONLY, set()
    elif _is_destroy(plan, configuration, changes):
        mode, expected_nodes = Mode.DESTROY, existing_nodes
    else:
        singletons = {
            node for node, resource in configuration.resources.items() if resource.is_singleton and is_managed(node)
        }
        mode, expected_nodes = Mode.NORMAL, existing_nodes | singletons
    omits_nodes = not expected_nodes <= changes.listed_nodes

    # These releases save a failed plan without marking it.
    may_have_failed = plan.errored is None and (1, 4) <= plan.minor_version < (1, 6)
    if may_have_failed and (omits_nodes or mode is Mode.REFRESH_ONLY):
        return PlanScope(outcome=Outcome.UNKNOWN)
    return PlanScope(
        mode=mode,
        targeted=(omits_nodes or plan.complete is False) and not plan.deferred_changes,
        outcome=Outcome.SUCCEEDED,
        changes_known=not plan.deferred_changes and not changes.has_unknown_action,
    )


def _is_destroy(plan: PlanJson, configuration: PlanConfiguration, changes: PlanChangeSet) -> bool:
    """Return whether `plan` keeps no managed instance and deletes a configured one, as only a destroy does."""
    if any(map(is_managed, changes.instances_after)):
        return False
    for change in changes.planned:
        resource = configuration.resources.get(parse_address(change.address).node)
        if not resource or change.action is not Action.DELETE or change.deposed or change.reason:
            continue
        # From 1.1, a delete caused by a smaller `count` or a removed key has a reason.
        if plan.minor_version >= (1, 1) or (resource.is_singleton and "[" not in change.address):
            return True
    return False
