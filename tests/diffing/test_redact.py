"""Secrets are masked, and what only looks like one stays readable."""

import pytest

from diffing.redact import MASK, redact, scrub
from diffing.text import printable
from tests.diffing.samples import env, pod, resource


@pytest.mark.parametrize(
    "text",
    [
        "jdbc:postgresql://app:@@@db:5432/orders",
        "https://@@@git.example.com/repo",
        "redis://:@@@cache",
        "jdbc:oracle:thin:app/@@@db:1521:orders",
        "jdbc:mysql://db/orders?user=app&password=@@&ssl=true",
        "-Xmx1g -Ddb.password=@@ -Da=b",
        'PlainLoginModule required username="app" password="@@";',
        '{"apiKey": "@@", "a": 1}',
        r'{"message":"bad {\"db.password\":\"@@\"}"}',
        '["--db-password", "@@"]',
        "run --token @@ --fast",
        "--topic;a;--db-password;@@",
        "a = 1\nappender.jdbc.password = @@\nb = 2\n",
        "<user>app</user><password>@@</password>",
    ],
)
@pytest.mark.parametrize("secret", ["hunter2", "s3cr.t-2_x", "****x"])
def test_a_secret_in_free_text_is_masked_and_the_rest_kept(text, secret):
    assert scrub(text.replace("@@", secret, 1)) == text.replace("@@", MASK, 1)


@pytest.mark.parametrize("password", ["p@ss", "p/ss", "p:ss", "p%40ss", "1234"])
def test_a_url_password_may_hold_anything(password):
    assert scrub(f"amqp://app:{password}@queue/a") == f"amqp://app:{MASK}@queue/a"


@pytest.mark.parametrize(
    "text",
    [
        "flink:1.20@sha256:abcd",
        "abfs://state@account.dfs.core.windows.net/a",
        "http://registry:5000/flink@sha256:abcd",
        "the password is not set",
        "author=me",
        "spec.secret: unknown field; spec.volumes[0].secret: must be an object",
    ],
)
def test_ordinary_text_is_left(text):
    assert scrub(text) == text


def test_args_are_judged_with_their_neighbours():
    args = ["--db-password", "a b", "--token=c d", "--topic", "orders", "db.secret=e", "--pwd", 1234]
    assert redact(args, ("spec", "job", "args")) == [
        *("--db-password", MASK, f"--token={MASK}", "--topic", "orders", f"db.secret={MASK}", "--pwd", MASK)
    ]


def test_config_keys_are_judged_flat():
    config = {
        "s3": {"secret": {"key": "a"}, "endpoint": "b"},
        "x.password": [1, 2],
        "sasl": {"jaas.config": "c"},
    }
    assert redact(config, ("spec", "flinkConfiguration")) == {
        "s3": {"secret": {"key": MASK}, "endpoint": "b"},
        "x.password": [MASK, MASK],
        "sasl": {"jaas.config": MASK},
    }


def test_a_reference_to_a_secret_is_not_one():
    template = pod(env=[{"name": "PASSWORD", "valueFrom": {"secretKeyRef": {"name": "db", "key": "pw"}}}])
    template["spec"]["volumes"] = [{"name": "secret", "secret": {"secretName": "tls"}}]
    assert redact(template, ("spec", "podTemplate")) == template


def test_a_resources_secrets_are_found_wherever_an_error_quotes_them():
    spec = {
        "podTemplate": env(DB_PASSWORD='hun"ter', MODE="fast"),
        "flinkConfiguration": {
            "sasl.jaas.config": 'M required password="sesame";',
            "a.token.enabled": "true",
        },
    }
    message = r'bad hun"ter, "hun\"ter" or sesame in fast mode: true'
    assert scrub(message, resource(spec)) == f'bad {MASK}, "{MASK}" or {MASK} in fast mode: true'


def test_control_characters_are_escaped_and_other_text_is_not():
    assert printable("é 日本\x1b[2J\r\n\x9b\u202e\ud800") == r"é 日本\x1b[2J\r\n\x9b\u202e\ud800"
