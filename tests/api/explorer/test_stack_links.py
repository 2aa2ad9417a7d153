"""Stacks and the links between them, in a browser."""

import lzma
import re

from playwright.sync_api import expect

from rungraph_api.explorer.diagram import stacks as stack_map
from rungraph_api.explorer.rendering import build_url
from rungraph_archive.archive import open_archive
from rungraph_archive.queries.links import LinksQuery
from rungraph_archive.queries.stacks import StacksQuery
from tests.support.builders import REPOSITORY_ROOT

VPC_URL = build_url("/address", stack="network-prod", address="aws_vpc.eks")


def locate_stack_box(page, stack):
    return page.locator("#map .box", has=page.locator("title", has_text=re.compile(f"^{stack}:")))


def test_map_positions_a_consumer_right_of_its_producer_and_links_to_its_page(page):
    page.goto("/")
    x_positions = [
        locate_stack_box(page, name).locator("rect").bounding_box()["x"] for name in ("network-prod", "cluster", "app")
    ]
    assert x_positions[0] < x_positions[1] < x_positions[2]
    expect(locate_stack_box(page, "app").locator(".edge.current")).to_have_count(2)
    expect(locate_stack_box(page, "app").locator(".edge.former")).to_have_count(1)
    expect(locate_stack_box(page, "eks-prod")).to_have_count(0)

    locate_stack_box(page, "monitoring").locator("a").click()
    expect(page.locator("#links tr").last).to_contain_text(
        "data.aws_vpc.watched → aws_vpc.eks lookup, known by cloud id"
    )


def test_the_map_marks_failed_stacks_and_follows_the_filter(page):
    page.goto("/")
    expect(page.locator("#map .failed rect").first).to_be_in_viewport()
    page.goto(build_url("/", name="fleet", outcome="failed"))
    expect(page.locator("#map .failed a")).to_contain_text(["✕ failed"] * 3)
    drawn = {title.partition(":")[0] for title in page.locator("#map title").all_text_contents()}
    assert drawn == {f"fleet-{number:02}" for number in (7, 3, 14, 15, 27, 13, 54, 55, 47, 23)}


def test_a_full_map_keeps_the_failed_stacks_and_counts_the_rest(sample_store, monkeypatch):
    monkeypatch.setattr(stack_map, "MAX_STACKS", 10)
    with open_archive(sample_store) as archive:
        stacks = {stack.name: stack for stack in archive.execute_query(StacksQuery(name="fleet")).nodes}
        drawn = stack_map.build_stack_map(stacks, archive.execute_query(LinksQuery()).nodes, stacks)
    assert (sum(node.box.has_failed for node in drawn.diagram.nodes), drawn.omitted_stack_count) == (3, 50)


def test_unresolved_link_is_reported_with_advice(page):
    page.goto(build_url("/address", stack="fleet-59", address="t.part"))
    page.get_by_role("link", name="See which").first.click()
    expect(page.locator("#unresolved")).to_contain_text(
        re.compile("fleet-00 reads an unknown stack.*s3://fleet/lost", re.S)
    )
    expect(page.locator("#unresolved")).to_contain_text("rungraph link")
    expect(locate_stack_box(page, "fleet-00")).to_contain_text("1 unresolved")


def test_dependents_are_grouped_by_stack_and_link_to_the_full_path(page):
    page.goto(VPC_URL)
    expect(page.locator("#dependents-elsewhere .group a")).to_have_text(["cluster", "monitoring", "app"])
    expect(page.locator("#picture .stack")).to_have_count(3)
    page.locator("#picture").get_by_role("link", name="aws_ssm_parameter.rule in app").click()
    expect(page.locator("#why h2")).to_have_text("Why aws_ssm_parameter.rule waits on aws_vpc.eks in network-prod")
    expect(page.locator(".path-steps .stack-name")).to_have_text(["app", "cluster", "network-prod"])
    expect(page.locator(".cross-stack")).to_contain_text(["lineage", "s3://acme-tfstate/prod/network.tfstate"])
    page.locator(".path-steps a").last.click()
    assert page.url.endswith(VPC_URL)


def test_same_address_in_another_stack_has_different_dependents(page):
    page.goto(build_url("/address", stack="network-staging", address="aws_vpc.eks"))
    expect(page.locator("#dependents-elsewhere td > a")).to_have_text(
        ["data.terraform_remote_state.preview", "aws_security_group.preview"]
    )


def test_possible_differs_from_certain_in_more_than_color(page):
    page.goto(build_url("/address", stack="app", address="aws_ssm_parameter.rule"))
    diagram = page.locator("#picture")
    possible = diagram.get_by_role("link", name="aws_subnet.workers in network-prod (possible)")
    expect(possible.locator(".symbol")).to_have_text("?")
    expect(diagram.get_by_role("link", name="aws_vpc.eks in network-prod").locator(".symbol")).to_have_text("•")
    expect(page.locator("#dependencies-elsewhere td", has_text="aws_subnet.workers")).to_contain_text("? possible")
    possible.click()
    expect(page.locator("#why h2")).to_contain_text("aws_ssm_parameter.rule in app may wait on aws_subnet.workers")
    expect(page.locator(".cross-stack.possible")).to_contain_text("cluster reads network-prod")


def test_stacks_omitted_from_the_diagram_are_listed(page):
    page.goto(build_url("/address", stack="fleet-01", address="t.part"))
    expect(page.locator("#picture .box.stack .edge.possible").first).to_have_css("stroke-dasharray", "0.1px, 4px")
    page.get_by_role("link", name="47 more stacks").click()
    expect(page.locator("#dependents-elsewhere")).to_contain_text("1 to 40 of 116 dependents")


def test_a_cloud_id_finds_its_resource(page):
    state = lzma.decompress(
        (REPOSITORY_ROOT / "examples/estate/network-prod/01-create/state.json.xz").read_bytes()
    ).decode()
    page.goto(build_url("/search", q=re.search(r"vpc-[0-9a-f]{8,}", state)[0]))
    expect(page.locator("#results .lead a")).to_have_attribute("href", VPC_URL)


def test_a_run_shows_its_plan_its_files_what_forced_a_replacement_and_drift(page):
    page.goto(build_url("/stack", stack="cluster"))
    page.locator("#runs table a").first.click()
    expect(page.locator("#changes tr").first).to_contain_text("replace aws_ecr_repository.app forced by name")
    expect(page.locator("#drift tr")).to_contain_text("module.nodes.aws_security_group.this changes egress, ingress")
    expect(page.locator("#files code")).to_contain_text(
        ["apply.log", "console.txt", "state.json", "plan.log", "plan.json"]
    )
    page.locator(".facts div", has_text="Its plan").get_by_role("link").click()
    expect(page.locator("h1")).to_contain_text("terraform plan")
