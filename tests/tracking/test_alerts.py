"""Destinations, the text of messages, and which change points are news."""

import socket
from pathlib import Path

import pytest
from apprise.plugins.slack import NotifySlack

from benchledger.config.settings import AlertSettings
from benchledger.domain.alerts import Alert, AlertText, Topic
from benchledger.tracking.alerts.destinations import (
    AlertMessage,
    DeliveryError,
    compose,
    destinations,
)
from benchledger.tracking.alerts.findings import ChangePointNotices, Findings, Notice, new_notices
from tests.support.inboxes import Mailbox, Webhook

LINK = "https://evals.example.com/compare?baseline=a&candidate=b"
ODD = "<!channel> <b>x</b> @everyone [here](http://example.com)\r\nBcc: other@example.com"


@pytest.fixture
def hook():
    with Webhook() as listening:
        yield listening


def send_odd_text(url):
    (destination,) = destinations(AlertSettings(to=[url]))
    wording = AlertText(heading=f"REGRESSION  {ODD}", details=(ODD,), url=LINK, night="n1")
    destination.send(compose([("regression", wording)], destination.max_body_length))


def test_text_stays_text_in_slack(hook, monkeypatch):
    monkeypatch.setattr(NotifySlack, "webhook_url", f"http://{hook.address}")
    send_odd_text("slack://T0000/B0000/XXXX")
    (posted,) = hook.messages
    text = posted["attachments"][0]["text"]
    assert (posted["mrkdwn"], "icon_url" in posted) == (False, False)
    assert "&lt;!channel&gt; &lt;b&gt;" in text
    assert not [active for active in ("<", "@everyone", "](") if active in text]
    assert text.count("\n") == 2


def test_text_stays_text_in_an_html_mail_and_out_of_its_headers():
    with Mailbox() as mailbox:
        send_odd_text(f"{mailbox.url}&format=html")
    (mail,) = mailbox.messages
    html = mail.get_body(["html"]).get_content()
    assert (mail["Subject"], mail["Bcc"]) == ("benchledger: regression (night n1)", None)
    assert "&lt;b&gt;x" in html
    assert "<b>" not in html


@pytest.mark.parametrize("room", [100_000, 2000, 300, 70])
def test_a_long_message_fits_and_keeps_the_gravest_link(room):
    details = ("many words " * 10,) * 20
    alerts = [("summary", AlertText(heading="Night", url="http://x/", details=details))] * 5
    alerts.append(("regression", AlertText(heading="REGRESSION", url=LINK, details=details)))
    body = compose(alerts, room).body
    assert len(body) <= room
    assert LINK in body
    assert body.count("many words " * 9) == (120 if room == 100_000 else 0)


@pytest.mark.parametrize("spelling", ["{} {}", " {}\n{}\n", "{},{}", "{}, {}", '"{} {}"', "{};{}"])
def test_the_variable_is_read_as_people_write_it(cli, hook, monkeypatch, spelling):
    monkeypatch.setenv("BENCHLEDGER_ALERTS", spelling.format(f"{hook.url}1", f"{hook.url}2"))
    assert cli("alerts", "test").code == 0
    assert ["http://127.0.0.1:8501" in message for message in hook.take()] == [True, True]
    assert not list(Path().iterdir())


@pytest.mark.parametrize(
    "section", ["URL", "[URL]", "{to: URL}", "{env: HOOK}", "{to: [{env: HOOK}, URL]}"]
)
def test_each_form_of_the_section_names_one_destination(cli, hook, monkeypatch, section):
    monkeypatch.setenv("HOOK", hook.url)
    Path("benchledger.yaml").write_text(f"alerts: {section.replace('URL', hook.url)}")
    assert (cli("alerts", "test").code, len(hook.messages)) == (0, 1)


@pytest.mark.parametrize(
    ("section", "said"),
    [
        ("", "BENCHLEDGER_ALERTS"),
        ("https://127.0.0.1/my-secret", "jsons://"),
        ("[slack://my-secret]", "entry 1 of alerts.to"),
        ("['json://[my-secret']", "entry 1 of alerts.to"),
        ("my-secret", "not a complete Apprise URL"),
        ("{env: UNSET}", "UNSET is not set"),
        ("{env: 'json://127.0.0.1/my-secret'}", "a variable's name"),
        ("{to: json://127.0.0.1/a, json://127.0.0.1/my-secret}", "as a list"),
        ("{to: [5]}", "is a URL"),
        ("{sumary: true}", "Did you mean summary?"),
    ],
)
def test_a_wrong_destination_is_named_and_never_quoted(cli, section, said):
    Path("benchledger.yaml").write_text(f"alerts: {section}")
    outcome = cli("alerts", "test")
    assert (outcome.code, said in outcome.err) == (2, True), outcome.err
    assert "my-secret" not in outcome.err


def test_the_command_says_which_destination_failed(cli, hook, monkeypatch):
    hook.status = 403
    with Mailbox() as mailbox:
        monkeypatch.setenv("BENCHLEDGER_ALERTS", f"{hook.url} {mailbox.url}")
        outcome = cli("alerts", "test", "--json")
    assert (outcome.code, [each["sent"] for each in outcome.json]) == (4, [False, True])
    assert "HTTP 403" in outcome.json[0]["problem"]
    assert "hook-secret" not in outcome.out + outcome.err
    assert mailbox.messages[0]["Subject"] == "benchledger: test"


def test_a_server_that_never_answers_is_given_up_on():
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"json://127.0.0.1:{silent.getsockname()[1]}?rto=0.2"
        (destination,) = destinations(AlertSettings(to=[url]))
        with pytest.raises(DeliveryError, match="unreachable"):
            destination.send(AlertMessage("title", "body"))


@pytest.mark.parametrize(
    ("found", "length", "told"),
    [
        ([10], 20, []),
        ([9], 20, []),
        ([11], 20, []),
        ([4], 20, []),
        ([11, 13], 20, [13]),
        ([10, 17], 20, [17]),
        ([17], 20, [17]),
        ([2, 10, 50], 90, [50]),
    ],
)
def test_a_change_point_that_moves_is_no_news_and_another_is(found, length, told):
    topic = Topic(kind="change_point", about=("sums", "production", "down"))
    wording = AlertText(heading="CHANGE POINT", url=LINK)
    notices = [Notice(Alert(topic=topic, marks=(str(n), str(length - 1))), wording) for n in found]
    steps = ChangePointNotices([str(n) for n in range(length)], notices, latest=str(found[-1]))
    heard = {topic: [Alert(topic=topic, marks=("10", "12"))]}
    assert [
        int(each.alert.marks[0]) for each in new_notices(Findings(steps=[steps]), heard)
    ] == told
