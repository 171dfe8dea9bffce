import json

import pytest
from standardwebhooks import Webhook, WebhookVerificationError

from tests.api.support import HIT_N, SECRET, SETTINGS
from tests.live.rig import until
from torquewatch.api.http.webhooks import pause_s, retry_after_s, signature


def test_the_golden_signature():
    expected = "v1,LzeNxZHo3O8fwpFJpLh/0B99ugILNFJw+/9lTgx0APs="
    assert signature(bytes(24), "msg_1", 1700000000, b"{}") == expected


def test_pauses_double_up_to_a_limit():
    assert pause_s(1) <= 1 < pause_s(2) < pause_s(3) < 20 < pause_s(10**6) <= 30


@pytest.mark.parametrize(
    ("header", "seconds"),
    [("7", 7), ("", 0), ("nan", 0), ("9" * 400, 3600), ("Sun, 06 Nov 1994 08:49:37 GMT", 0)],
)
def test_retry_after(header, seconds):
    assert retry_after_s(header) == seconds


def test_each_receiver_is_served_whatever_the_others_do(make_cell, receiver):
    def answer(path, body):
        if path == "/hung":
            receiver.closing.wait()
        if path == "/picky":
            return 400 if json.loads(body)["data"]["number"] == 1 else 200
        if path == "/flaky":
            return 200 if len(receiver.at("flaky", 500)) >= 2 else 500
        return {"/gone": 410, "/moved": 307}.get(path, 200)

    receiver.answer = answer
    settings = "".join(map(receiver.settings, ("hung", "good", "flaky", "picky", "gone", "moved")))
    settings += receiver.settings("chat", 'format = "slack"\nkinds = ["collision"]')
    cell = make_cell(settings=f'{settings}{SETTINGS}[robot]\nname = "<!channel>"\n').start_moving()
    with cell.connect() as http:
        http.post("/v1/stop")
        cell.device.set(force_n=HIT_N)
        cell.wait_for_event("collision")
        count = len(cell.events)
        until(lambda: len(receiver.at("flaky")) == len(receiver.at("good")) == count)
        until(lambda: len(receiver.at("picky")) == count - 1 and receiver.at("chat"))
        backlog = http.get("/metrics").text

    headers, body = receiver.at("good")[0]
    message = Webhook(SECRET).verify(body, headers)
    assert (message["type"], message["data"]["cause"]) == ("event.fault", "manual_stop")
    with pytest.raises(WebhookVerificationError):
        Webhook(SECRET).verify(body.replace(b"fault", b"other"), headers)
    ids = {headers["webhook-id"] for headers, _ in receiver.at("flaky")}
    assert len(ids) == count
    assert {headers["webhook-id"] for headers, _ in receiver.at("flaky", 500)} <= ids
    assert (len(receiver.at("gone", 410)), receiver.at("elsewhere")) == (1, [])
    assert json.loads(receiver.at("chat")[0][1])["text"].startswith("&lt;!channel&gt;: collision")
    assert f'{{receiver="hung",robot="<!channel>"}} {count}.0' in backlog

    box = until(lambda: list(cell.state.glob("recordings/*.mcap")))[0].read_bytes()
    assert b"sanding" in box
    assert b"whsec_" not in box
    assert b"/chat" not in box
