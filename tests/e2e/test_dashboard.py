"""Every screen in a real browser, and tenants with real tokens, on one busy sandbox.

Set DASHBOARD_SCREENSHOTS to a folder to get a picture of each screen, size and theme.
"""

import csv
import json
import os
import re
from pathlib import Path

import pytest
import yaml
from selenium.webdriver import Keys

from tests.e2e.harness import Cluster, Operator, eventually
from tests.e2e.harness.browser import LAPTOP, PHONE, firefox
from tests.e2e.harness.chart import NAMESPACE, RELEASE, render
from tests.e2e.harness.cleanup import Cleanup
from tests.e2e.harness.dashboard import DashboardApi, job, set_scene
from tests.e2e.harness.proxy import FaultProxy
from volcano_py.sandbox import manifests
from volcano_py.sandbox.dashboard_process import DashboardProcess
from volcano_py.simulation.presets import presets

CONFIG = "--scheduler-conf=gpu-cluster"
FINETUNE = "jobs/team-vision/podgroup/finetune"
SIM_TO_REAL = "jobs/team-robotics/vcjob/sim-to-real"
SCREENS = {
    "overview": ("128 GPUs on 16 nodes", "H100", "team-vision/finetune", "node-15: it is"),
    "jobs": ("6 jobs", "whisper-large", "over the queue's capability"),
    FINETUNE: ("Why it waits", "Unblocked by", "finetune-3"),
    "jobs/team-speech/vcjob/tts-sweep": ("Where it runs", "rack-", "tts-sweep-worker-0", "Outcome"),
    "queues": ("robotics", "Lenders", "Borrowers"),
    "queues/robotics": ("Limit", "32 GPUs"),
    "cluster": ("spine-1", "rack-3", "node-15", "1 unhealthy"),
    "timeline": ("Maintenance", "node-14", "team-vision/pretrain", "team-vision/finetune"),
    "what-if": ("Nothing tried yet",),
    "usage": ("GPU-hours by day", "robotics"),
}


@pytest.fixture(scope="module")
def scene(sandbox, stored_kinds, accounts):
    cleanup = Cleanup(sandbox.api, stored_kinds)
    cluster = Cluster(sandbox)
    operator = Operator(cluster, accounts.token(), config=presets()["gpu-cluster"]).start()
    set_scene(cluster)
    yield cluster
    operator.kill()
    cleanup.run()


@pytest.fixture(scope="module")
def link(sandbox):
    """Between the dashboard and the API server."""
    proxy = FaultProxy(sandbox)
    yield proxy
    proxy.refuse()


@pytest.fixture(scope="module")
def local(scene, link):
    kubeconfig = scene.sandbox.write_kubeconfig("linked", scene.sandbox.token, port=link.port)
    dashboard = DashboardProcess(scene.sandbox, CONFIG, "--lazy", kubeconfig=kubeconfig).start()
    yield dashboard
    assert dashboard.stop() == 0
    assert "Traceback" not in dashboard.log, dashboard.log


@pytest.fixture(scope="module")
def api(local):
    api = DashboardApi(local.address)
    eventually(lambda: api("status")["forecast"])
    return api


@pytest.fixture(scope="module")
def browser(local, tmp_path_factory):
    with firefox(tmp_path_factory.mktemp("firefox")) as started:
        started.driver.get(local.address)
        yield started


@pytest.fixture(scope="module")
def shared(scene):
    """The dashboard as the chart runs it, with the chart's account."""
    name, sandbox = f"{RELEASE}-dashboard", scene.sandbox
    chart = render("--set=dashboard.enabled=true", "--set=dashboard.tokenHeader=X-Token")
    scene.create([chart[kind, name] for kind in ("ServiceAccount", "ClusterRole")])
    scene.create(chart["ClusterRoleBinding", name])
    (container,) = chart["Deployment", name]["spec"]["template"]["spec"]["containers"]
    flags = [f for f in container["args"] if not f.startswith(("--listen", "--scheduler-conf"))]
    token = sandbox.service_account_token(NAMESPACE, name)
    kubeconfig = sandbox.write_kubeconfig("dashboard-account", token)
    dashboard = DashboardProcess(sandbox, CONFIG, *flags, kubeconfig=kubeconfig).start()
    eventually(lambda: DashboardApi(dashboard.address, sandbox.token)("status")["forecast"])
    yield dashboard
    dashboard.kill()
    assert "Traceback" not in dashboard.log, dashboard.log


def token_of(scene, team, *verbs):
    """Of a new account with these rights in the team's namespace, and none elsewhere."""
    namespace, name = f"team-{team}", "-".join(verbs)
    kinds = "pods,podgroups.scheduling.volcano.sh,jobs.batch.volcano.sh,commands,usagerecords"
    create = ("create", "-n", namespace)
    scene.kubectl(*create, "serviceaccount", name)
    scene.kubectl(*create, "role", name, f"--verb={','.join(verbs)}", f"--resource={kinds}")
    account = f"--serviceaccount={namespace}:{name}"
    scene.kubectl(*create, "rolebinding", name, f"--role={name}", account)
    return scene.sandbox.service_account_token(namespace, name)


@pytest.fixture(scope="module")
def vision_token(scene):
    """It may also list nodes, which belong to no tenant."""
    token = token_of(scene, "vision", "list")
    scene.kubectl("create", "clusterrole", "nodes", "--verb=list", "--resource=nodes")
    binding = ("--clusterrole=nodes", "--serviceaccount=team-vision:list")
    scene.kubectl("create", "clusterrolebinding", "nodes", *binding)
    return token


@pytest.mark.parametrize("route", SCREENS)
def test_each_screen_shows_the_cluster_and_fits_a_laptop_and_a_phone(browser, route):
    browser.go(route)
    browser.shows(*SCREENS[route])
    width = "return document.documentElement.scrollWidth"
    for size in (PHONE, LAPTOP):
        browser.resize(size)
        eventually(lambda size=size: browser.run(width) <= size[0])
        for theme in ("dark", "light") if (folder := os.getenv("DASHBOARD_SCREENSHOTS")) else ():
            browser.run("document.documentElement.dataset.theme = arguments[0]", theme)
            name = f"{route.replace('/', '-')}-{size[0]}-{theme}.png"
            browser.driver.get_full_page_screenshot_as_file(str(Path(folder) / name))


def test_search_filters_and_sorting_are_in_the_address_and_back_undoes_them(browser):
    def names():
        return browser.texts("tbody td:first-child a")

    browser.go("jobs")
    browser.choose("queue", "speech")
    eventually(lambda: sorted(names()), ["tts-sweep", "whisper-large"])
    browser.click("GPUs")
    eventually(names, ["tts-sweep", "whisper-large"])
    browser.type("body", "/")
    browser.driver.switch_to.active_element.send_keys("whis")
    eventually(names, ["whisper-large"])
    assert browser.driver.current_url.endswith("#/jobs?queue=speech&sort=gpus&search=whis")
    browser.driver.refresh()
    eventually(names, ["whisper-large"])
    browser.driver.back()
    eventually(lambda: len(names()), 2)
    browser.type("input[type=search]", "nothing-like-it")
    browser.shows("No job matches")


def test_the_map_opens_a_rack_and_a_node(browser):
    browser.go("cluster")
    browser.click("By health")
    browser.click("rack-3")
    browser.shows("32 GPUs on 4 nodes", "Unhealthy")
    browser.type("a.node.unhealthy", Keys.ENTER)
    eventually(lambda: re.search("node-15.*It is", browser.texts("aside")[0], re.DOTALL))


def test_a_larger_limit_would_start_the_job_that_has_no_pods_yet_and_nothing_is_written(
    browser, scene
):
    before = scene.get("queue", "robotics")["spec"]
    browser.go("what-if?queue=robotics&amount=64")
    browser.type("input[name=count]", "2")
    browser.click("Try it")
    browser.shows("Job team-robotics/sim-to-real", "Would start", "sim-to-real-worker-1")
    assert scene.get("queue", "robotics")["spec"] == before
    assert not scene.pods(labels="volcano.sh/job-name=sim-to-real", namespace="team-robotics")
    browser.type("textarea", "kind: [")
    browser.click("Try it")
    browser.shows("It could not be tried", "broken YAML")


def test_usage_can_be_downloaded(browser):
    browser.go("usage?days=7")
    browser.click("Download CSV")
    saved = browser.downloads / "usage.csv"
    rows = eventually(lambda: saved.exists() and [*csv.DictReader(saved.read_text().splitlines())])
    assert {row["queue"] for row in rows} >= {"vision", "speech", "robotics"}


def test_answers_equal_those_of_explain(scene, api):
    def explained(*arguments, **options):
        done = scene.cli("explain", CONFIG, "-o", "json", *arguments, **options)
        return json.loads(done.stdout)["items"]

    def agree():
        for path in (FINETUNE, SIM_TO_REAL):
            _, namespace, _, name = path.split("/")
            assert [api(f"{path}/explanation")] == explained(name, "-n", namespace)
        text = yaml.safe_dump(job("hotfix", "speech", 2, priorityClassName="urgent"))
        tried = api("what-if", {"manifests": text})["items"]
        assert tried == explained("-f", "-", input=text)
        return tried

    assert eventually(agree)[0]["evictions"]  # A status may be written between two answers.


def test_no_response_to_a_tenant_holds_a_name_of_anothers(shared, api, vision_token):
    tenant = DashboardApi(shared.address, vision_token)
    theirs = "speech|robotics|whisper|tts-sweep|grasping|sim-to-real"
    paths = [*SCREENS, "status", "usage.csv", "usage?by=namespace", f"{FINETUNE}/explanation"]
    paths += ["jobs/team-vision/vcjob/pretrain", f"{SIM_TO_REAL}/explanation", "queues/vision"]
    paths += [f"cluster?node=node-{number}" for number in range(16)]
    reclaims = {"manifests": yaml.safe_dump(job("hotfix", "vision", 3, priorityClassName="urgent"))}
    grows = {"manifests": yaml.safe_dump(manifests.node("more", gpus=64))}
    requests = [*((path, None) for path in paths), ("what-if", reclaims), ("what-if", grows)]
    for path, body in requests:
        status, text = tenant.send(path, body)
        assert status in (200, 403, 404)
        assert not re.search(theirs, text), path
    # The names were there to be hidden, and the amounts are still told.
    assert re.search(theirs, api.send("what-if", reclaims)[1])
    evictions = tenant("what-if", reclaims)["items"][0]["evictions"]
    assert "another tenant's work" in {victim["pod"] for victim in evictions}
    assert tenant("jobs")["others"] == {"jobs": 4, "uses": 72}
    assert tenant("overview")["total"] == api("overview")["total"]
    assert [row["queue"] for row in tenant("usage")["rows"]] == ["vision"]
    status, text = tenant.send("what-if", {"manifests": yaml.safe_dump(job("x", "speech", 1))})
    assert (status, "you may not see its namespace" in text) == (400, True)


def test_a_token_comes_from_the_form_or_from_a_proxys_header(browser, local, shared, vision_token):
    assert (
        DashboardApi(shared.address, "").send("jobs")[0]
        == DashboardApi(shared.address, "wrong").send("jobs")[0]
        == 401
    )
    assert DashboardApi(shared.address, "").send("jobs", **{"X-Token": vision_token})[0] == 200
    browser.driver.get(f"{shared.address}#/jobs")
    try:
        browser.type("input", "wrong" + Keys.ENTER)
        browser.shows("That token is wrong")
        browser.run("document.querySelector('input').value = arguments[0]", vision_token[:-1])
        browser.type("input", vision_token[-1] + Keys.ENTER)
        browser.shows("2 jobs", "Other tenants have 4 jobs")
        browser.click("Sign out")
        browser.shows("Sign in")
    finally:
        browser.driver.get(local.address)


def test_ten_viewers_cost_the_api_server_no_more_than_one(scene, shared, vision_token):
    def reviews():
        text = scene.kubectl("get", "--raw", "/metrics").stdout
        counted = r'^apiserver_request_total\{.*"(?:subjectaccess|token)reviews".* (\d+)$'
        return sum(map(int, re.findall(counted, text, re.MULTILINE)))

    def cost(viewers):
        # A new token is a new user to the dashboard, of whom it remembers nothing.
        token, before = scene.sandbox.service_account_token("team-vision", "list"), reviews()
        for path in ["overview", "jobs", "timeline"] * viewers:
            DashboardApi(shared.address, token)(path)
        return reviews() - before

    assert 0 < cost(10) <= cost(1)


def test_changes_are_made_with_the_users_own_rights(scene, shared, vision_token):
    path = "jobs/team-vision/vcjob/pretrain"
    reader = DashboardApi(shared.address, vision_token)
    assert reader(path)["actions"] == []
    assert reader.send(path, {"action": "delete", "uid": reader(path)["uid"]})[0] == 403
    owner = DashboardApi(shared.address, token_of(scene, "robotics", "list", "patch", "create"))
    shown = owner(SIM_TO_REAL)
    assert owner.send("cluster")[0] == 403
    assert shown["actions"] == ["suspend"]
    assert owner.send(SIM_TO_REAL, {"action": "suspend", "uid": "a namesake's"})[0] == 400
    owner(SIM_TO_REAL, {"action": "suspend", "uid": shown["uid"]})
    eventually(lambda: owner(SIM_TO_REAL)["state"], "Suspended")
    owner(SIM_TO_REAL, {"action": "resume", "uid": shown["uid"]})
    eventually(lambda: owner(SIM_TO_REAL)["state"], "Waiting")


def test_a_new_job_appears_and_is_suspended_resumed_and_deleted_after_asking(browser, scene):
    def confirm(action):
        browser.click(action, "main")
        browser.click(action, "dialog[open]")

    browser.go("jobs")
    browser.shows("6 jobs")
    template = {"spec": manifests.pod("any", cpu=1)["spec"]}
    typed = {"apiVersion": "batch/v1", "kind": "Job"}
    scene.create(typed | {"metadata": {"name": "prep"}, "spec": {"template": template}})
    browser.click("prep")
    browser.click("Delete", "main")
    browser.click("Cancel")
    confirm("Suspend")
    browser.shows("Suspended")
    assert scene.get("jobs.batch", "prep")["spec"]["suspend"]
    confirm("Resume")
    eventually(lambda: scene.running())
    confirm("Delete")
    browser.shows("6 jobs")
    assert not scene.find("jobs.batch", "prep")
    browser.go("queues/default")
    confirm("Close queue")
    eventually(lambda: scene.get("queue", "default")["status"]["state"], "Closed")
    confirm("Open queue")
    eventually(lambda: scene.get("queue", "default")["status"]["state"], "Open")


def test_a_users_text_stays_text(browser, scene):
    markup = "<img src=x onerror=alert(1)>"
    owner = {"apiVersion": "x/v1", "kind": "Odd", "name": markup, "uid": "1", "controller": True}
    pod = manifests.pod("odd", gpus=100)
    pod["metadata"]["ownerReferences"] = [owner]
    scene.create(pod)
    browser.go("jobs")
    browser.click(markup)
    browser.shows("Why it waits")
    assert browser.texts("h1")[0].startswith(markup)
    assert not browser.texts("main img")
    forbidden = "try { document.body.innerHTML += ''; } catch (error) { return error.name; }"
    assert browser.run(forbidden) == "TypeError"
    scene.delete("pod", "odd")


def test_it_says_when_it_has_lost_the_cluster_and_when_it_is_back(browser, link):
    browser.go("overview")
    link.refuse()
    browser.shows("Lost the cluster", "128 GPUs")
    link.recover()
    browser.shows("Live")
