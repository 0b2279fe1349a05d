"""Each form of kubeconfig has the same outcome with volcano-py as with the real kubectl."""

import base64
import json
import os
import shutil
import subprocess
from dataclasses import dataclass, field

import pytest
import uvloop
import yaml

from tests.e2e.harness.login_lab import PROXIED, SERVER_NAME, LoginLab, id_token
from volcano_py.errors import UserError
from volcano_py.kube import credentials
from volcano_py.kube.access import kubeconfig, login
from volcano_py.kube.client import Client
from volcano_py.sandbox import tools

V1, BETA = "client.authentication.k8s.io/v1", "client.authentication.k8s.io/v1beta1"
TOKEN = {"authorization": "Bearer secret"}
ANN = {"certificate": "ann"}
VALID_ID_TOKEN = id_token("valid", 86400)


def config(cluster=None, user=None, **top):
    """In its text, <port> and the like stand for the lab's values, which `write` fills in."""
    cluster = {"server": "https://127.0.0.1:<port>", "certificate-authority": "ca.crt"} | (
        cluster or {}
    )
    return {
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": "main",
        "contexts": [{"name": "main", "context": {"cluster": "lab", "user": "me"}}],
        "clusters": [{"name": "lab", "cluster": cluster}],
        "users": [{"name": "me", "user": {"token": "secret"} if user is None else user}],
    } | top


def plugin(script, version=V1, **more):
    settings = {"command": "sh", "args": ["-c", script], "interactiveMode": "Never"}
    return {"exec": {"apiVersion": version} | settings | more}


def credential(version=V1, **status):
    return json.dumps({"apiVersion": version, "kind": "ExecCredential", "status": status})


def printing(version=V1, **status):
    return f"printf %s '{credential(version, **status)}'"


def oidc(token, refresh_token="first"):
    issuer = {"idp-issuer-url": "https://127.0.0.1:<port>", "client-id": "kubernetes"}
    tokens = {"id-token": token, "refresh-token": refresh_token}
    settings = issuer | tokens | {"idp-certificate-authority-data": "<ca.crt>"}
    return {"auth-provider": {"name": "oidc", "config": settings}}


@dataclass
class Form:
    outcome: dict | str
    """What the server sees, or words of our error if both must refuse."""
    config: dict | str = field(default_factory=config)
    files: dict = field(default_factory=dict)
    env: dict = field(default_factory=dict)
    encoding: str = "utf-8"
    context: str | None = None


def of_user(outcome, user, **more):
    return Form(outcome, config(user=user), **more)


def of_cluster(outcome, cluster):
    return Form(outcome, config(cluster))


def by_environment(via, host=PROXIED, proxy="http://127.0.0.1:<http>", **env):
    cluster = {"server": f"https://{host}:<port>"}
    return Form(
        TOKEN | ({"via": via} if via else {}), config(cluster), env={"HTTPS_PROXY": proxy} | env
    )


NO_FILE = {"certificate-authority": None}
BY_NAME = {"server": "https://localhost:<port>", "tls-server-name": SERVER_NAME}
ANNS_FILES = {"client-certificate": "ann.crt", "client-key": "ann.key"}
TEXT = yaml.safe_dump(config())
OTHER_CONTEXT = {"name": "other", "context": {"cluster": "lab", "user": "other"}}
OTHER_USER = {"name": "other", "user": {"tokenFile": "token"}}
SECOND_FILE = {
    "team/config": config(user={"token": "loses"}, users=[OTHER_USER], contexts=[OTHER_CONTEXT]),
    "team/token": "teams",
}
EXEC_INFO_CHECK = 'echo "$TEAM $KUBERNETES_EXEC_INFO" | grep -q "^vision .*server.*audience"'

FORMS = {
    "an intermediate CA": Form(TOKEN),
    "a CA as data": of_cluster(TOKEN, NO_FILE | {"certificate-authority-data": "<ca.crt>"}),
    "a bundle with comments": Form(
        TOKEN,
        config({"certificate-authority": "bundle"}),
        files={"bundle": "# Zürich\r\n<stranger.crt as text># Ours\n<ca.crt as text>"},
    ),
    "another CA": of_cluster(
        "certificate verify failed", {"certificate-authority": "stranger.crt"}
    ),
    "a missing CA": of_cluster("No such file", {"certificate-authority": "gone.crt"}),
    "a key for a CA": of_cluster("not a PEM certificate", {"certificate-authority": "ca.key"}),
    "two CAs": of_cluster("has both", {"certificate-authority-data": "<ca.crt>"}),
    "insecure": of_cluster(TOKEN, NO_FILE | {"insecure-skip-tls-verify": True}),
    "insecure with a CA": of_cluster("has both", {"insecure-skip-tls-verify": True}),
    "tls-server-name": of_cluster(TOKEN, BY_NAME),
    "a wrong tls-server-name": of_cluster("mismatch", {"tls-server-name": "other.test"}),
    "a final slash": of_cluster(TOKEN, {"server": "https://127.0.0.1:<port>/"}),
    "a certificate in files": of_user(ANN, ANNS_FILES),
    "a certificate as data": of_user(
        ANN, {"client-certificate-data": "<ann.crt>", "client-key-data": "<ann.key>"}
    ),
    "a certificate and a token": of_user(ANN | TOKEN, ANNS_FILES | {"token": "secret"}),
    "another's key": of_user("not a matching", ANNS_FILES | {"client-key": "bob.key"}),
    "a token file": of_user(TOKEN, {"tokenFile": "token"}, files={"token": "secret\r\n"}),
    "a token file beside a token": of_user(
        TOKEN, {"token": "old", "tokenFile": "token"}, files={"token": "secret\n"}
    ),
    "a missing token file": of_user("No such file", {"tokenFile": "gone"}),
    "two lines of token": of_user("on one line", {"tokenFile": "token"}, files={"token": "a\nb"}),
    "a token with a line break": of_user("no line break", {"token": "secret\n"}),
    "a password": of_user({"authorization": "Basic YTpi"}, {"username": "a", "password": "b"}),
    "a password and a token": of_user("has both", {"username": "a", "token": "secret"}),
    "as": of_user(TOKEN | {"as": ["user=ann"]}, {"token": "secret", "as": "ann"}),
    "as, with all its siblings": of_user(
        TOKEN
        | {"as": ["extra-a.io/b=1", "extra-a.io/b=2", "group=a", "group=b", "uid=7", "user=ann"]},
        {"token": "secret", "as": "ann", "as-uid": "7", "as-groups": ["a", "b"]}
        | {"as-user-extra": {"a.io/b": ["1", "2"]}},
    ),
    "as-groups alone": of_user("need the user", {"token": "secret", "as-groups": ["x"]}),
    "exec": of_user(TOKEN, plugin(printing(token="secret"), env=None)),
    "exec in beta": of_user(
        TOKEN, plugin(printing(BETA, token="secret"), BETA, interactiveMode=None)
    ),
    "exec beside the file": of_user(
        TOKEN,
        plugin("", command="./login", args=None),
        files={"login": "#!/bin/sh\n" + printing(token="secret")},
    ),
    "exec with a certificate": of_user(ANN, plugin("cat <folder>/ann.json")),
    "exec with env and cluster info": Form(
        TOKEN,
        config(
            {
                "extensions": [
                    {"name": "client.authentication.k8s.io/exec", "extension": {"audience": "a"}}
                ]
            },
            plugin(
                f"{EXEC_INFO_CHECK} && {printing(token='secret')}",
                env=[{"name": "TEAM", "value": "vision"}],
                provideClusterInfo=True,
            ),
        ),
    ),
    "exec beside a token": of_user(TOKEN, plugin("exit 1") | {"token": "secret"}),
    "exec that fails": of_user("failed with exit code 3", plugin("exit 3")),
    "exec that is missing": of_user(
        "Ask IT", plugin("", command="no-such-login", installHint="Ask IT")
    ),
    "exec that prints prose": of_user("printed no credential", plugin("echo Please log in")),
    "exec with no token": of_user("has no token", plugin(printing())),
    "exec in another version": of_user("answered in", plugin(printing(BETA, token="secret"))),
    "exec with no terminal": of_user("no terminal", plugin("true", interactiveMode="Always")),
    "oidc": of_user({"authorization": f"Bearer {VALID_ID_TOKEN}"}, oidc(VALID_ID_TOKEN)),
    "oidc, expired": of_user({"authorization": "Bearer <renewed>"}, oidc(id_token("old", -60))),
    "oidc, revoked": of_user("cannot renew", oidc(id_token("old", -60), "revoked")),
    "a removed auth-provider": of_user("use an exec plugin", {"auth-provider": {"name": "gcp"}}),
    "a BOM and CRLF": Form(TOKEN, TEXT.replace("\n", "\r\n"), encoding="utf-8-sig"),
    "UTF-16": Form(TOKEN, encoding="utf-16"),
    "JSON with tabs": Form(TOKEN, json.dumps(config(), indent="\t")),
    "document marks": Form(TOKEN, f"---\n{TEXT}---\n"),
    "a key given twice": Form(TOKEN, f"current-context: gone\n{TEXT}"),
    "a date for a name": Form(TOKEN, TEXT.replace("main", "2026-01-31")),
    "broken YAML": Form("config:2: broken YAML", "users:\n\t- token: secret"),
    "a name given twice": Form("given twice", config(users=config()["users"] * 2)),
    "a stale entry": Form(
        TOKEN, config(clusters=[*config()["clusters"], {"name": "old", "cluster": {}}])
    ),
    "an unknown context": Form("did you mean 'main'", context="mian"),
    "a list: the first wins": Form(
        TOKEN,
        files={"later": config(user={"token": "loses"}, **{"current-context": "gone"})},
        env={"KUBECONFIG": "<folder>/gone::<folder>/config:<folder>/later"},
    ),
    "a list: paths are beside their own file": Form(
        {"authorization": "Bearer teams"},
        files=SECOND_FILE | {"empty": ""},
        env={"KUBECONFIG": "<folder>/empty:<folder>/config:<folder>/team/config"},
        context="other",
    ),
    "the home folder": Form(
        TOKEN,
        "",
        {".kube/config": config({"certificate-authority": "../ca.crt"})},
        {"KUBECONFIG": ""},
    ),
    "HTTPS_PROXY": by_environment("http"),
    "https_proxy with no scheme": by_environment("http", proxy="", https_proxy="127.0.0.1:<http>"),
    "HTTP_PROXY alone": by_environment(None, proxy="", HTTP_PROXY="http://127.0.0.1:<http>"),
    "HTTPS_PROXY and loopback": by_environment(None, host="127.0.0.1"),
    "HTTPS_PROXY with SOCKS": by_environment(
        "socks to an address", proxy="socks5://127.0.0.1:<socks>"
    ),
    "NO_PROXY with a range": by_environment(None, NO_PROXY=".svc, 0.0.0.0/8"),
    "NO_PROXY with another range": by_environment("http", NO_PROXY="10.0.0.0/8,fd00::/8,"),
    "NO_PROXY with the port": by_environment(None, NO_PROXY="0.0.0.0:<port>"),
    "NO_PROXY with another port": by_environment("http", NO_PROXY="0.0.0.0:1"),
    "no_proxy with a star": by_environment(None, no_proxy="*"),
    "proxy-url despite NO_PROXY": Form(
        TOKEN | {"via": "http me:p@ss"},
        config(BY_NAME | {"proxy-url": "http://me:p%40ss@127.0.0.1:<http>"}),
        env={"NO_PROXY": "*"},
    ),
    "proxy-url with TLS": of_cluster(
        TOKEN | {"via": "http"}, {"proxy-url": "https://127.0.0.1:<https>"}
    ),
    "proxy-url with SOCKS": of_cluster(
        TOKEN | {"via": "socks to localhost me:pw"},
        BY_NAME | {"proxy-url": "socks5://me:pw@127.0.0.1:<socks>"},
    ),
    "a proxy that refuses": of_cluster("407", {"proxy-url": "http://me:wrong@127.0.0.1:<http>"}),
    "SOCKS that refuses": of_cluster(
        "SOCKS proxy", {"proxy-url": "socks5://me:wrong@127.0.0.1:<socks>"}
    ),
    "an unknown kind of proxy": of_cluster(
        "proxy-url should be", {"proxy-url": "ftp://127.0.0.1:<http>"}
    ),
}


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    with LoginLab(tmp_path_factory.mktemp("lab")) as started:
        for name in ("ann", "bob"):
            pem, key = ((started.folder / f"{name}.{end}").read_text() for end in ("crt", "key"))
            answer = credential(clientCertificateData=pem, clientKeyData=key)
            (started.folder / f"{name}.json").write_text(answer)
        yield started


class Home:
    """A user's folder and environment, which hold nothing of the machine's."""

    def __init__(self, lab, folder, monkeypatch):
        self.folder, self._monkeypatch = folder, monkeypatch
        shutil.copytree(lab.folder, folder, dirs_exist_ok=True)
        self._values = {"port": lab.port, "folder": folder, "renewed": lab.renewed_id_token}
        self._values |= {"http": lab.http_proxy, "https": lab.https_proxy, "socks": lab.socks_proxy}
        for file in lab.folder.iterdir():
            self._values[file.name] = base64.b64encode(file.read_bytes()).decode()
            self._values[f"{file.name} as text"] = file.read_text()
        for name in list(os.environ):
            if name.upper().endswith("_PROXY") or name.startswith("KUBE"):
                monkeypatch.delenv(name)
        # Without KUBERNETES_MASTER, a kubectl that finds no cluster tries port 8080.
        self.export(HOME="<folder>", KUBECONFIG="<folder>/config")
        self.export(KUBERNETES_MASTER="http://127.0.0.1:<http>")

    def filled(self, text):
        for name, value in self._values.items():
            text = text.replace(f"<{name}>", str(value))
        return text

    def export(self, **variables):
        for name, value in variables.items():
            self._monkeypatch.setenv(name, self.filled(value))

    def write(self, name, content, encoding="utf-8"):
        text = content if isinstance(content, str) else yaml.safe_dump(content)
        (path := self.folder / name).parent.mkdir(exist_ok=True)
        path.write_bytes(self.filled(text).encode(encoding))
        path.chmod(0o700)


@pytest.fixture(scope="module")
def kubectl():
    return tools.install(*tools.KUBERNETES) / "kubectl"


@pytest.fixture
def home(lab, tmp_path, monkeypatch):
    lab.revoked.clear()
    lab.requests.clear()
    monkeypatch.setattr(credentials, "_MIN_RENEWAL_SECONDS", 0)
    return Home(lab, tmp_path, monkeypatch)


def ask(*between, context=None):
    """Send a request, and another after each of the steps."""

    async def story():
        async with Client(credentials.Credentials(context=context)) as client:
            await client.get("/whoami")
            for step in between:
                step()
                await client.get("/whoami")

    uvloop.run(story())


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_a_form_has_the_same_outcome_as_with_kubectl(form, lab, home, kubectl):
    def seen_after(run):
        home.write("config", form.config, form.encoding)
        lab.requests.clear()
        lab.tunnels.clear()
        run()
        return [seen | ({"via": lab.tunnels[0]} if lab.tunnels else {}) for seen in lab.requests]

    def run_kubectl():
        command = [kubectl, "get", "--raw=/whoami", f"--context={form.context or ''}"]
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=60)
        assert bool(done.returncode) == refused, done.stderr

    def run_ours():
        if not refused:
            return ask(context=form.context)
        with pytest.raises(UserError, match=form.outcome) as error:
            ask(context=form.context)
        assert not any(secret in str(error.value) for secret in ("secret", ":wrong"))
        return None

    refused = isinstance(form.outcome, str)
    expected = [] if refused else [json.loads(home.filled(json.dumps(form.outcome)))]
    home.export(**form.env)
    for name, content in form.files.items():
        home.write(name, content)

    assert seen_after(run_kubectl) == expected
    assert seen_after(run_ours) == expected


def tokens(lab):
    return [seen["authorization"].removeprefix("Bearer ") for seen in lab.requests]


@pytest.mark.parametrize(("year", "second"), [(2001, "new"), (2999, "old")])
def test_a_plugin_runs_again_only_once_its_token_has_expired(lab, home, year, second):
    expiry = {"expirationTimestamp": f"{year}-01-01T00:00:00Z"}
    home.write("config", config(user=plugin("cat <folder>/answer")))
    home.write("answer", credential(token="old", **expiry))
    ask(lambda: home.write("answer", credential(token="new", **expiry)))
    assert tokens(lab) == ["old", second]


def test_a_plugin_that_fails_later_never_leads_to_an_anonymous_request(lab, home, caplog):
    home.write("config", config(user=plugin("cat <folder>/answer")))
    home.write("answer", credential(token="old", expirationTimestamp="2001-01-01T00:00:00Z"))
    ask((home.folder / "answer").unlink)
    assert tokens(lab) == ["old", "old"]
    assert "failed with exit code 1" in caplog.text


def test_a_rejected_certificate_is_replaced_although_its_connection_is_open(lab, home):
    def rotate():
        lab.revoked.add("ann")
        shutil.copy(home.folder / "bob.json", home.folder / "ann.json")

    home.write("config", config(user=plugin("cat <folder>/ann.json")))
    ask(rotate)
    assert [seen["certificate"] for seen in lab.requests] == ["ann", "ann", "bob"]


def test_a_running_client_keeps_its_context_when_the_current_one_changes(lab, home):
    def switch():
        lab.revoked.add("Bearer secret")
        both = config(user={"token": "rotated"}, **{"current-context": "other"})
        both["contexts"].append(OTHER_CONTEXT)
        both["users"].append({"name": "other", "user": {"token": "another cluster's"}})
        home.write("config", both)

    home.write("config", config())
    ask(switch)
    assert tokens(lab) == ["secret", "secret", "rotated"]


def test_a_renewed_oidc_token_is_saved_with_its_new_refresh_token(lab, home):
    home.write("config", config(user=oidc(id_token("old", -60))))
    ask()
    saved = config(user=oidc(lab.renewed_id_token, "second"))
    assert yaml.safe_load((home.folder / "config").read_text()) == yaml.safe_load(
        home.filled(yaml.safe_dump(saved))
    )


def test_a_pod_follows_its_rotating_token_past_a_proxy(lab, home, monkeypatch):
    monkeypatch.setattr(kubeconfig, "SERVICE_ACCOUNT", home.folder)
    monkeypatch.setattr(login, "REREAD_SECONDS", 0)
    home.export(KUBECONFIG="", KUBERNETES_SERVICE_HOST=PROXIED, KUBERNETES_SERVICE_PORT="<port>")
    home.export(HTTPS_PROXY="http://me:wrong@127.0.0.1:<http>", NO_PROXY="0.0.0.0/16")
    home.write("namespace", "volcano-system")
    home.write("token", "old")
    ask(lambda: home.write("token", "new"))
    assert tokens(lab) == ["old", "new"]
    assert credentials.Credentials().namespace == "volcano-system"
