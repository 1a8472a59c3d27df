"""A wrong notification setting is refused with its file, line and cause, and no value is shown."""

import pytest

from desired.validation.defaults_file import BadDefaults, load_defaults
from reconciler.notify.incidents import Incident
from reconciler.notify.receiver import BadReceiver, Receiver

HEAD = "kubernetes.operator.notifications.receivers:\n  chat:\n"
PASTED = "https://chat.invalid/services/T0/B0/hunter2hunter2"
FORGE = "type: github; url: http://forge.invalid; repository: a/b"


def written(tmp_path, fields):
    """The fields begin at line 3."""
    path = tmp_path / "defaults.yaml"
    path.write_text(HEAD + "".join(f"    {field}\n" for field in fields.split("; ")))
    return path


@pytest.mark.parametrize(
    ("fields", "line", "cause"),
    [
        ("type: slak; url-env: URL", 3, "expected one of webhook, slack"),
        ("url-env: URL", 3, "chat.type: expected one of"),
        ("type: slack", 3, "needs url-file or url-env"),
        (f"type: slack; url: {PASTED}", 4, "must come from url-file or url-env"),
        (f"type: slack; url-env: {PASTED}", 4, "the name of a variable"),
        ("type: slack; url-env: URL; url-file: f", 4, "not both"),
        ("type: slack; url-env: URL; namespace: shop", 5, "did you mean namespaces?"),
        ("type: slack; url-env: URL; namespaces: [Shop]", 5, "a list of namespaces"),
        ("type: slack; url-env: URL; severity: high", 5, "warning or critical"),
        ("type: alertmanager; url: 'http://:9093'", 4, "an address"),
        ("type: alertmanager; url: 'http://me:hunter2@host'", 4, "holds a password"),
        ("type: alertmanager; url: alertmanager:9093", 4, "starts with https://"),
        ("type: alertmanager; url: 'http://host:web'", 4, "a port from 1"),
        ("type: slack; url-env: URL; selector: 'team in (shop'", 5, "a label selector"),
        ("type: webhook; url-env: URL", 3, "needs secret-file or secret-env"),
        (f"{FORGE}; token: hunter2", 6, "must come from token-file"),
        (f"{FORGE}; token-env: T; severity: critical", 7, "has no such setting"),
        ("type: gitlab; url-env: URL; token-env: T; repository: https://x/y", 6, "such as shop/jobs"),
    ],
)
def test_the_file_is_refused(tmp_path, fields, line, cause):
    with pytest.raises(BadDefaults) as raised:
        load_defaults(path := written(tmp_path, fields))
    message = str(raised.value)
    assert f"{path}:{line}: " in message and cause in message and "hunter2" not in message


@pytest.mark.parametrize(
    "text",
    [
        "kubernetes.operator.notifications.receivers: [{type: slack}]",
        "kubernetes.operator.notifications.recievers.chat.type: slack",
        "kubernetes.operator.notification.delay: 1 min",
        "kubernetes.operator.notifications.delay: soon",
        "kubernetes.operator.default-configuration.namespace.a.kubernetes.operator.notifications.delay: 1",
    ],
)
def test_a_wrong_key_is_no_mere_warning(tmp_path, text):
    (tmp_path / "defaults.yaml").write_text(f"# Ours\n{text}\n")
    with pytest.raises(BadDefaults, match=r"defaults\.yaml:2: "):
        load_defaults(tmp_path / "defaults.yaml")


@pytest.mark.parametrize(
    ("fields", "line", "cause"),
    [
        ("type: slack; url-env: NOT_SET", 4, "no such environment variable"),
        ("type: slack; url-file: hunter2", 4, "No such file"),
        ("type: slack; url-env: WORD", 4, "an address that starts with https://"),
        ("type: webhook; url-env: URL; secret-env: WORD", 5, "24 bytes in base64"),
    ],
)
def test_what_only_the_daemon_can_check(tmp_path, monkeypatch, fields, line, cause):
    monkeypatch.setenv("URL", PASTED)
    monkeypatch.setenv("WORD", "hunter2")
    (settings,) = load_defaults(path := written(tmp_path, fields)).receivers
    with pytest.raises(BadReceiver) as raised:
        Receiver(settings)
    message = str(raised.value)
    assert message.startswith(f"{path}:{line}: ") and cause in message and "hunter2" not in message


def test_a_file_is_read_as_it_was_saved_and_anew_at_each_use(tmp_path):
    (tmp_path / "url").write_bytes(b"\xef\xbb\xbf" + PASTED.encode() + b"\r\n")
    receiver = Receiver(*load_defaults(written(tmp_path, "type: slack; url-file: url")).receivers)
    assert receiver.value("url") == PASTED
    (tmp_path / "url").write_text("https://chat.invalid/new")
    assert receiver.value("url") == "https://chat.invalid/new"


@pytest.mark.parametrize(
    ("route", "taken"),
    [
        ("namespaces: [bank, shop]", ["outage", "hold"]),
        ("namespaces: bank", []),
        ("selector: team=a,tier!=test", ["outage", "hold"]),
        ("selector: team=b", []),
        ("severity: critical", ["outage"]),
        ("severity: warning; namespaces: shop; selector: '!team'", []),
    ],
)
def test_routing(tmp_path, monkeypatch, route, taken):
    monkeypatch.setenv("URL", PASTED)
    receiver = Receiver(*load_defaults(written(tmp_path, f"type: slack; url-env: URL; {route}")).receivers)
    incidents = [Incident.model_construct(namespace="shop", topic=topic) for topic in ("outage", "hold")]
    assert [each.topic for each in incidents if receiver.takes(each, {"team": "a"})] == taken


def test_the_daemon_does_not_start(cluster, ns, daemon, tmp_path):
    path = written(tmp_path, "type: slack; url-env: NOT_SET")
    running = daemon("--defaults", path, wait=False)
    assert running.process.wait(120) == 2
    assert f"{path}:4: " in running.log and "Traceback" not in running.log
