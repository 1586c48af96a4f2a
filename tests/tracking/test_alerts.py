"""Destinations, the text of messages, and which change points are news."""

import html
import socket
from pathlib import Path

import pytest
from apprise.plugins.discord import NotifyDiscord
from apprise.plugins.slack import NotifySlack

from benchledger.config.settings import AlertSettings
from benchledger.domain.alerts import Alert, AlertText, Topic
from benchledger.tracking.alerts.destinations import (
    AlertMessage,
    DeliveryError,
    destinations,
)
from benchledger.tracking.alerts.messages import compose
from benchledger.tracking.alerts.repeats import ChangePointNotices, Findings, Notice, new_notices
from tests.support.inboxes import Discord, Mailbox, Webhook

LINK = "https://evals.example.com/compare?baseline=a&candidate=b"
HEADING = "REGRESSION  support:production 84.0% to 78.5%"
NIGHT = "2027-01-01-abcdef"
ODD = "<!channel> <b>x</b> @everyone [here](http://example.com)\r\nBcc: other@example.com"


@pytest.fixture
def hook():
    with Webhook() as listening:
        yield listening


def send_odd_text(url):
    (destination,) = destinations(AlertSettings(to=[url]))
    wording = AlertText(heading=f"REGRESSION  {ODD}", details=(ODD,), url=LINK, night="n1")
    destination.send(compose([("regression", wording)], destination.fits))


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
    page = mail.get_body(["html"]).get_content()
    assert (mail["Subject"], mail["Bcc"]) == ("benchledger: regression (night n1)", None)
    assert "&lt;b&gt;x" in page
    assert "<b>" not in page


def a_bad_night(detail, regressions=1, link=LINK):
    """Alerts of every kind, which make the longest title."""
    others = [
        (kind, AlertText(heading=kind, url="http://x/", details=(detail,) * 4, night=NIGHT))
        for kind in ("summary", "change_point", "incomplete_night", "failed_audit")
    ]
    gravest = AlertText(heading=HEADING, url=link, details=(detail,) * 4, night=NIGHT)
    return [*others, *[("regression", gravest)] * regressions]


@pytest.mark.parametrize(
    ("room", "details", "links"),
    [(100_000, 20, 5), (2000, 7, 5), (800, 3, 5), (250, 0, 4), (70, 0, 1)],
)
def test_a_long_message_loses_details_and_then_its_least_severe_alerts(room, details, links):
    body = compose(a_bad_night("many words " * 12), lambda message: len(message.body) <= room).body
    assert len(body) <= room
    assert LINK in body
    assert (body.count("many words " * 12), body.count("http")) == (details, links)


@pytest.mark.parametrize("options", ["", "?ping=<@1234567890123456789>,@here", "?emojis=no"])
@pytest.mark.parametrize("letters", ["x", "語", "😀", ":a:"])
def test_discord_takes_messages_of_every_length_near_its_limit(monkeypatch, options, letters):
    with Discord() as discord:
        monkeypatch.setattr(NotifyDiscord, "notify_url", f"http://{discord.address}")
        (destination,) = destinations(AlertSettings(to=[f"discord://1234/token{options}"]))
        for length in range(0, 480, 24):
            details = (*[(letters * 480)[:length]] * 3, *["y" * 300] * 3)
            wording = AlertText(heading=HEADING, url=LINK, details=details, night=NIGHT)
            destination.send(compose([("regression", wording)], destination.fits))
    texts = [each["content"] for each in discord.messages]
    assert all(HEADING in text and LINK in text for text in texts)
    assert max(len(text.encode("utf-16-le")) // 2 for text in texts) > 1800


def test_discords_stand_in_counts_the_title(monkeypatch):
    with Discord() as discord:
        monkeypatch.setattr(NotifyDiscord, "notify_url", f"http://{discord.address}")
        (destination,) = destinations(AlertSettings(to=["discord://1234/token"]))
        with pytest.raises(DeliveryError, match="HTTP 400"):
            destination.send(AlertMessage("title", "x" * 1994))


@pytest.mark.parametrize(
    ("url", "most_bytes", "longest_title"),
    [
        ("slack://T0000/B0000/XXXX?blocks=yes", 3000, 150),
        ("tgram://123456789:abcdefg_hijklmnop/100?format=markdown", 4096, 0),
        ("rocket://user:password@127.0.0.1/#evals", 1000, 0),
        ("wecombot://abcd", 2048, 0),
        ("ntfy://127.0.0.1/evals?mode=private", 4096, 200),
        ("revolt://token/channel", 2000, 100),
        ("zulip://bot@team/" + "a" * 32, 10_000, 60),
        ("clicksend://user:password@15551234567", 160, 0),
        ("kodi://127.0.0.1", 32_768, 250),  # It shows two lines.
    ],
)
def test_what_apprise_hands_to_a_service_fits_it(monkeypatch, url, most_bytes, longest_title):
    (destination,) = destinations(AlertSettings(to=[url]))
    handed = []
    monkeypatch.setattr(destination.service, "send", lambda **call: not handed.append(call))
    counts_bytes = url.startswith(("wecombot", "ntfy"))
    for regressions in (1, 3, 9, 60):
        alerts = a_bad_night(("語" if counts_bytes else "<&*_.>") * 20, regressions)
        destination.send(compose(alerts, destination.fits))
    assert len(handed) == 4
    for call in handed:
        assert len(f"{call['title']}{call['body']}".encode()) <= most_bytes
        assert len(call["title"]) <= longest_title
        shown = html.unescape(call["body"].replace("\\", ""))
        assert (HEADING in shown, LINK in shown) == (True, True)


@pytest.mark.parametrize(
    ("link", "expected"),
    [
        (LINK + "c" * 60, f"{HEADING[:29]}... (+4 more) {LINK}{'c' * 60}"),
        (LINK + "c" * 100, LINK + "c" * 100),
        (LINK + "c" * 200, f"{HEADING} (+4 more)"),
    ],
)
def test_a_text_message_cuts_the_heading_but_never_the_link(link, expected):
    (destination,) = destinations(AlertSettings(to=["clicksend://user:password@15551234567"]))
    assert compose(a_bad_night("detail", link=link), destination.fits)[:2] == ("", expected)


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
