"""The chart, on a real kube-apiserver at the restricted level. No container is run."""

import json
import re
import subprocess
from pathlib import Path

import pytest
import yaml

from gateway.config import load_settings
from gateway.telemetry import Metrics
from tests.support.optional import program
from tests.support.running import eventually, free_port

DEPLOY = Path(__file__).parent.parent / "deploy"
ELSEWHERE = "backendUrl=http://engine:8000"
LAYOUTS = {
    "layout=engine": {"Service"},
    "layout=engine,engine.kind=tgi,engine.image=tgi:3": {"Service"},
    f"layout=agent,agent.image=agent:1,backendKeySecret=key,{ELSEWHERE}": set(),
    f"layout=standalone,config.hold_calls=true,{ELSEWHERE}": {
        "Service",
        "HorizontalPodAutoscaler",
        "PodDisruptionBudget",
    },
}


def render(values):
    line = [program("helm"), "template", "llm", DEPLOY / "chart", "--set", values]
    return subprocess.run(line, check=True, capture_output=True, text=True).stdout


@pytest.fixture(scope="module")
def apply(tmp_path_factory):
    folder, (store, peer, port) = tmp_path_factory.mktemp("kube"), (free_port() for _ in range(3))
    (folder / "tokens").write_text("test,admin,1,system:masters\n")
    subprocess.run(["openssl", "genrsa", "-out", folder / "key"], check=True, capture_output=True)
    etcd = f"--listen-client-urls http://127.0.0.1:{store} --advertise-client-urls http://127.0.0.1:{store} --listen-peer-urls http://127.0.0.1:{peer}"
    server = (
        f"--etcd-servers http://127.0.0.1:{store} --bind-address 127.0.0.1 --advertise-address 127.0.0.1 --secure-port {port} "
        "--endpoint-reconciler-type none --cert-dir . --token-auth-file tokens --service-account-key-file key "
        "--service-account-signing-key-file key --service-account-issuer test --disable-admission-plugins ServiceAccount"
    )
    kubectl = [
        program("kubectl"),
        "-s",
        f"https://127.0.0.1:{port}",
        "--token=test",
        "--insecure-skip-tls-verify",
        "--cache-dir",
        folder,
    ]
    lines = [[program("etcd"), *etcd.split()], [program("kube-apiserver"), *server.split()]]
    processes = [
        subprocess.Popen(line, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) for line in lines
    ]

    def apply(document, *flags):
        return subprocess.run(
            [*kubectl, "apply", "-f", "-", *flags], input=json.dumps(document), capture_output=True, text=True
        )

    labels = {"pod-security.kubernetes.io/enforce": "restricted"}
    try:
        eventually(
            lambda: (
                apply(
                    {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "strict", "labels": labels}}
                ).returncode
                == 0
            ),
            120,
        )
        yield lambda document: apply(document, "-n", "strict", "--dry-run=server", "--validate=strict")
    finally:
        for process in processes:
            process.kill()


@pytest.mark.parametrize("values", LAYOUTS)
def test_each_layout_is_admitted(apply, values, tmp_path):
    documents = {document["kind"]: document for document in yaml.safe_load_all(render(values)) if document}
    assert set(documents) == {"ConfigMap", "Deployment", *LAYOUTS[values]}
    # Pod Security judges Pods, and lets any Deployment through.
    pod = {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": "llm"},
        "spec": documents["Deployment"]["spec"]["template"]["spec"],
    }
    result = apply({"apiVersion": "v1", "kind": "List", "items": [*documents.values(), pod]})
    assert (result.returncode, result.stderr) == (0, "")

    (tmp_path / "config.yaml").write_text(documents["ConfigMap"]["data"]["config.yaml"])
    assert (
        load_settings(str(tmp_path / "config.yaml"), {}, {}).timeouts.drain + 10
        < pod["spec"]["terminationGracePeriodSeconds"]
    )
    del pod["spec"]["securityContext"]
    assert "violates PodSecurity" in apply(pod).stderr


def test_the_plain_manifests_are_the_charts():
    assert list(yaml.safe_load_all(render("layout=engine"))) == list(
        yaml.safe_load_all((DEPLOY / "sidecar.yaml").read_text())
    )


@pytest.mark.parametrize("file", ["alerts.yaml", "dashboard.json"])
def test_monitoring_asks_only_for_metrics_that_exist(file):
    exported = set(re.findall(r"# TYPE (\w+)", Metrics().render(ready=True).decode()))
    asked = re.findall(
        r"\b((?:gen_ai_server|gen_ai_client|gateway)_\w+?)(?:_bucket|_count|_sum)?\b", (DEPLOY / file).read_text()
    )
    assert asked
    assert set(asked) <= exported
