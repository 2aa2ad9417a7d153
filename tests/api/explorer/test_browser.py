import re

import pytest
from playwright.sync_api import expect

from rungraph_api.explorer.rendering import build_url
from tests.api.explorer.samples import (
    CHANGING_REFERENCE_RUNS,
    CONSOLE_RUN,
    FAILED_DESTROY_RUN,
    INCOMPLETE_RUNS,
    LARGE_RUN,
    LONG_HISTORY_RUNS,
    MARKUP_NODE,
    MARKUP_STACK,
    QUEUED_CALL_RUN,
    REPEATED_FAILURE_RUNS,
    UNKNOWN_OUTCOME_RUN,
)
from tests.support.processes import run_server

VPC_URL = build_url("/address", stack="eks-prod", address="aws_vpc.eks")
TOKEN = "read-token-0123456789"


def locate_box(page, address):
    return page.locator("#picture").get_by_role("link", name=address, exact=True)


def read_timeline_row(page, address):
    """Return the timeline row of `address`: # for a run that contains the dependency, ? if that is unknown."""
    cells = page.locator(".timeline tr", has=page.get_by_role("link", name=address)).locator(".cell")
    return "".join({"holds": "#", "": "."}.get(text, text) for text in cells.all_text_contents())


def test_navigation_from_search_to_a_dependent_to_the_failed_run(page):
    page.goto("/")
    page.locator("#q").fill("aws_vpc.e")
    expect(page.locator("datalist option").first).to_have_attribute("value", "aws_vpc.eks")
    page.keyboard.press("Enter")
    page.get_by_role("link", name=re.compile(r"^aws_vpc\.\s?eks$")).first.click()
    expect(page.locator("h1")).to_have_text("aws_vpc.eks")

    locate_box(page, "aws_subnet.db").click()
    expect(page.locator("#why h2")).to_have_text("Why aws_subnet.db waits on aws_vpc.eks")
    expect(page.locator("#why .via")).to_have_text(re.compile(r"reference, line \d+"))

    page.locator(".timeline").get_by_role("link", name="create, failed").click()
    expect(page.locator("h1")).to_contain_text("failed")
    expect(page.locator("#faults")).to_contain_text("root cause aws_subnet.db")
    expect(page.locator("#faults")).to_contain_text("InvalidSubnet.Range")
    expect(page.locator("#blocked li")).to_have_text(["aws_route_table_association.db", "aws_ssm_parameter.db_subnet"])
    expect(page.locator("#steps tr", has=page.get_by_label("On the critical path"))).to_contain_text("aws_subnet.db")
    expect(page.locator("#diff")).to_contain_text("aws_subnet.db → aws_vpc.eks")


def test_pages_are_navigable_by_keyboard(page):
    page.goto(VPC_URL)
    page.locator("#picture").get_by_role("link", name="All").focus()
    page.keyboard.press("Tab")
    address = page.locator(":focus title").text_content()
    page.keyboard.press("Enter")
    expect(page.locator("#why h2")).to_contain_text(address.removesuffix(" (not current)"))
    page.wait_for_load_state()
    page.keyboard.press("/")
    expect(page.locator("#q")).to_be_focused()


def test_instance_keys_and_stack_names_are_escaped(page):
    page.goto("/")
    page.locator("#stacks").get_by_role("link", name=MARKUP_STACK).click()
    expect(page.locator("h1")).to_contain_text(MARKUP_STACK)
    page.locator("#runs table a").first.click()
    for key in ('"<img src=x onerror=alert(1)>"', '"a\'}) DETACH DELETE (n) //"', r'"x\"] --> y[\"z"'):
        for section in ("#changes", "#steps"):
            assert f"terraform_data.page[{key}]" in page.locator(f"{section} td a").all_text_contents()
    assert page.locator("img, i").count() == 0
    assert "CANARY" not in page.content()

    page.locator("#changes a", has_text="<img").click()
    expect(page.locator("h1")).to_have_text("terraform_data.page")
    expect(page.locator("#history")).to_contain_text("<img src=x onerror=alert(1)>")


def test_address_is_escaped_in_the_diagram(page):
    page.goto(build_url("/address", stack="broken", address="t.a"))
    locate_box(page, MARKUP_NODE).click()
    expect(page.locator("h1")).to_have_text(MARKUP_NODE)
    assert page.locator("img").count() == 0


@pytest.mark.parametrize(("scheme", "background"), [("light", "rgb(245, 246, 249)"), ("dark", "rgb(14, 17, 23)")])
def test_former_dependent_differs_in_more_than_color(page, scheme, background):
    page.emulate_media(color_scheme=scheme)
    page.goto(VPC_URL)
    expect(page.locator("body")).to_have_css("background-color", background)
    expect(locate_box(page, "aws_security_group.bastion (not current)").locator("rect")).to_have_css(
        "stroke-dasharray", "4px, 3px"
    )
    expect(locate_box(page, "aws_subnet.db").locator("rect")).to_have_css("stroke-dasharray", "none")


def test_values_are_drawn_on_request_and_depth_reports_omitted_nodes(page):
    page.goto(VPC_URL)
    expect(locate_box(page, "local.vpc_id")).to_have_count(0)
    page.get_by_role("link", name="Depth 1").click()
    expect(page.locator("#picture")).to_contain_text("6 are not drawn at this depth")
    page.get_by_role("link", name="With values").click()
    expect(locate_box(page, "local.vpc_id")).to_be_visible()


def test_timeline_marks_the_runs_that_contain_each_dependency(page):
    page.goto(VPC_URL)
    assert read_timeline_row(page, "bastion") == "#######."
    assert read_timeline_row(page, re.compile(r"aws_subnet\.\s?db")) == ".....###"

    page.goto(build_url("/address", stack="broken", address="t.a"))
    assert read_timeline_row(page, re.compile(r"^t\.\s?c$")) == "?#?"


def test_timeline_paginates_to_older_runs(page):
    former = re.compile(r"^t\.\s?c$")
    page.goto(build_url("/address", stack="long", address="t.a"))
    assert read_timeline_row(page, former) == "." * 20
    for _ in range(2):
        page.goto(page.get_by_role("link", name="Older").get_attribute("href"))
    assert read_timeline_row(page, former) == "#" * 5 + "." * 10
    page.locator("#runs").get_by_role("link", name="Newer").click()
    expect(page.locator("#runs")).to_contain_text("21 to 40 of 55 runs, page 2 of 3")


def test_groups_expand_in_view_and_stay_expanded_until_the_diagram_is_full(page):
    page.goto(build_url("/address", stack="wide", address="t.hub"))
    expect(page.locator("#picture")).to_contain_text("1,088 are folded")
    expect(page.locator("#dependents")).to_contain_text("1 to 20 of 1,100 dependents")
    drawn = set()
    for group in ("other modules", "module.m9", "rest of module.m9", "module.m1", "module.m2"):
        page.get_by_role("link", name=f"more dependents in {group}: unfold them").click()
        page.wait_for_load_state()
        expect(page.locator("#opened > a")).to_be_in_viewport(ratio=0.99)
        previously_drawn, drawn = drawn, set(page.locator(".box.dependents title").all_text_contents())
        assert previously_drawn <= drawn
    assert {f"module.m9.t.r{number}" for number in range(110)} < drawn
    expect(page.get_by_role("link", name="unfold them")).to_have_count(0)
    expect(page.locator("#picture")).to_contain_text("The diagram is full")


def test_the_stack_page_marks_a_change_of_graph_across_its_pages(page):
    page.goto(build_url("/stack", stack="long"))
    changed = page.get_by_role("link", name="changed")
    expect(changed).to_have_attribute(
        "href", build_url("/run", id=LONG_HISTORY_RUNS[5].id, base=LONG_HISTORY_RUNS[4].id) + "#diff"
    )
    changed.click()
    expect(page.locator("#diff")).to_contain_text("t.c → t.a")

    page.goto(build_url("/stack", stack="broken"))
    expect(page.locator("#runs td:nth-child(5)")).to_have_text(["partial", "first complete", "none"])


def test_crashed_run_reports_what_its_log_lacks(page):
    page.goto(build_url("/run", id=INCOMPLETE_RUNS[2].id))
    for text in (
        "Its files show no graph. The level was INFO.",
        "panic in aws 5.1.0",
        "<b>plugin</b> did not respond",
        "deleted, and the log does not show it recreated",
        "A hollow bar has no end in the log",
        "there may be changes that are not listed",
    ):
        expect(page.locator("main")).to_contain_text(text)


def test_login_redirects_to_the_requested_page(browser, sample_store):
    with run_server(sample_store, RUNGRAPH_READ_TOKENS=TOKEN) as server_url, browser.new_context() as context:
        page = context.new_page()
        assert page.goto(server_url + VPC_URL).status == 401
        expect(page.locator("form")).to_have_css("display", "grid")
        for token, heading in (("wrong", "does not know that token"), (TOKEN, "aws_vpc.eks")):
            page.get_by_label("Token").fill(token)
            page.keyboard.press("Enter")
            expect(page.locator("main")).to_contain_text(heading)
        assert page.url == server_url + VPC_URL
        assert page.evaluate("document.cookie") == ""

        page.get_by_role("button", name="Sign out").click()
        expect(page.locator("h1")).to_have_text("Sign in to rungraph")
        assert context.cookies() == []


def test_repeated_login_and_unknown_url_render_pages(page):
    for path, heading in (("/sign-in", "Stacks"), ("/runs", "Runs"), ("/stacks/", "Not found")):
        page.goto(path)
        expect(page.locator("h1")).to_contain_text(heading)


def test_no_page_overflows_horizontally(page):
    for path in (
        "/",
        "/runs",
        "/search?q=aws",
        build_url("/stack", stack="long"),
        build_url("/stack", stack=MARKUP_STACK),
        build_url("/stack", stack="fleet-00"),
        build_url("/stack", stack="app"),
        build_url(
            "/address", stack="app", address="aws_ssm_parameter.rule", needs="aws_vpc.eks", **{"in": "network-prod"}
        ),
        build_url("/address", stack="long", address="t.a"),
        build_url("/address", stack="eks-prod", address="aws_route_table_association.db", needs="aws_vpc.eks"),
        *(build_url("/run", id=run.id) for run in (LARGE_RUN, *INCOMPLETE_RUNS)),
    ):
        page.goto(path)
        find_overflows = "parts => parts.filter(part => part.scrollWidth > part.clientWidth).map(part => part.id)"
        assert page.locator("html, .card").evaluate_all(find_overflows) == [], path


@pytest.mark.parametrize(
    ("path", "name", "bar"),
    [
        (build_url("/address", stack="long", address="t.a"), "#dependents .name a", "#dependents .present:last-child"),
        (build_url("/run", id=LARGE_RUN.id), ".gantt tr:last-child a", ".gantt tr:last-child rect"),
    ],
)
def test_a_bar_is_in_view_beside_its_name(page, path, name, bar):
    page.goto(path)
    name, bar = page.locator(name).first, page.locator(bar).first
    name.evaluate("name => name.scrollIntoView({block: 'center'})")
    expect(name).to_be_in_viewport(ratio=0.99)
    expect(bar).to_be_in_viewport(ratio=0.99)
    assert bar.bounding_box()["x"] >= name.bounding_box()["x"] + name.bounding_box()["width"]


def test_a_failed_run_is_compared_with_the_last_good_one_or_any_other(page):
    page.goto(build_url("/run", id=REPEATED_FAILURE_RUNS[2].id))
    expect(page.locator("#diff")).to_contain_text("t.new → t.a")
    page.get_by_label("The run to compare with").select_option(REPEATED_FAILURE_RUNS[1].id)
    page.get_by_role("button", name="Compare").click()
    expect(page.locator("#diff")).to_contain_text("no difference")


def test_blocked_delete_links_to_its_dependency_path(page):
    page.goto(build_url("/run", id=FAILED_DESTROY_RUN.id))
    page.locator("#blocked li a").click()
    expect(page.locator("#why")).to_contain_text("t.network can be deleted only after t.address")
    expect(page.locator(".path-steps a")).to_have_text(["t.address", "t.network"])


def test_a_module_contains_only_its_own_nodes(page):
    page.goto(build_url("/address", stack="nested", address="module.subnet"))
    page.get_by_role("link", name="contents").click()
    expect(page.locator("#results .lead")).to_have_text(["module.subnet", "module.subnet.t.own"])


def test_row_shows_the_status_and_time_range_of_its_dependency(page):
    page.goto(build_url("/address", stack="shifting", address="t.a"))
    expect(page.locator(".facts")).to_contain_text("2 current, 1 planned, 1 former")
    expect(page.locator("#dependents .name")).to_contain_text(
        [
            "t.back depth 1 · on and off since 2026-01-26 00:00",
            "t.dropped former depth 1 · from 2026-01-26 00:00 to 2026-01-27 00:00",
            "t.next planned depth 1 · in the run of 2026-01-29 00:00",
            "t.steady depth 1 · since 2026-01-26 00:00",
        ]
    )
    expect(page.get_by_title("No longer depends on this")).to_have_text("former")


def test_a_run_has_one_count_of_changes(page):
    page.goto(build_url("/stack", stack="shifting"))
    expect(page.locator("#runs td.number")).to_have_text(["0", "2", "unknown", "0"])
    page.goto(build_url("/run", id=CHANGING_REFERENCE_RUNS[2].id))
    expect(page.locator("#changes h2")).to_have_text("Changes 2")
    expect(page.locator("#changes tr")).to_have_count(2)
    expect(page.locator("#others")).to_contain_text("read data.t.d")


def test_stacks_are_counted_filtered_and_paged(page):
    page.goto("/")
    page.get_by_label("Filter by name").fill("FLEET")
    page.keyboard.press("Enter")
    expect(page.locator("#stacks")).to_contain_text("1 to 50 of 60 stacks, page 1 of 2")
    page.get_by_role("link", name="Next").click()
    expect(page.get_by_role("link", name="Previous")).to_be_visible()
    page.get_by_role("link", name="failed 3").click()
    expect(page.locator("#stacks .lead")).to_have_text(["fleet-07", "fleet-27", "fleet-47"])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("eks-prod", "eks-prod"),
        ("VPC", "aws_vpc.eks"),
        ("aws_subnet.private.0", "aws_subnet.private"),
        ("aws_vcp.eks", "aws_vpc.eks"),
    ],
)
def test_search_ranks_the_best_match_first(page, text, expected):
    page.goto(build_url("/search", q=text))
    expect(page.locator("#stacks li a, #results .lead a").first).to_have_text(expected)


def test_run_page_reports_the_limits_of_its_log_level(page):
    page.goto(build_url("/run", id=UNKNOWN_OUTCOME_RUN.id))
    expect(page.locator(".note")).to_contain_text("level shows no results")
    expect(page.locator(".failure")).to_have_count(0)
    for run, text in (
        (REPEATED_FAILURE_RUNS[2], "Nothing was skipped"),
        (INCOMPLETE_RUNS[2], "do not show what was skipped"),
    ):
        page.goto(build_url("/run", id=run.id))
        expect(page.locator("#blocked")).to_contain_text(text)


def test_the_timing_accounts_for_the_whole_run(page):
    page.goto(build_url("/run", id=QUEUED_CALL_RUN.id))
    expect(page.locator("#steps h2")).to_contain_text("50 s in all")
    expect(page.locator("#breakdown dd")).to_have_text(["1 s", "5.5 s", "42.5 s", "1 s"])
    page.get_by_role("link", name="Slowest first").click()
    expect(page.locator(".gantt td:first-child").first).to_contain_text("t.b ~ update · 4 s, after waiting 42.5 s")

    page.goto(build_url("/run", id=CONSOLE_RUN.id))
    expect(page.locator(".gantt .detail")).to_have_text(["~ update · under 1 s", "~ update · 3 s"])
    expect(page.locator(".gantt rect").last).to_have_attribute("width", "100.0%")


def test_a_renamed_resource_has_one_page(page):
    page.goto(build_url("/address", stack="renamed", address="t.old", depth=1))
    assert page.url.endswith(build_url("/address", stack="renamed", address="t.new", depth=1))
    expect(page.locator(".facts")).to_contain_text(re.compile(r"Renamed from\s*t.old"))
    assert read_timeline_row(page, re.compile(r"^t\.\s?user$")) == "###"

    page.goto(build_url("/address", stack="renamed", address="t.reused"))
    expect(page.locator("h1")).to_have_text("t.reused")
    expect(page.locator(".note")).to_have_text("Another resource had this address before. It is now t.kept.")
