"""The review pages, served by the real command and driven from the keyboard in Chromium."""

import datetime
import http.client
import json
import os
import random
import re
import shutil
import statistics
import subprocess
import sys
from contextlib import closing, contextmanager
from urllib.parse import urlsplit

import psutil
import pytest
from playwright.sync_api import expect, sync_playwright

import geras
from geras.review.guard import guard
from geras.review.pages import pages
from geras.store.reviews import Entry, Item, Reviews, settled

from helpers import absent, error_of

DAY = datetime.date(2020, 1, 1)
MARKUP = '</script><img src=x onerror="document.title=1"> & <b>bold</b>'
SIZE = 4


def offer(folder, people=range(SIZE)):
    notes = [Entry(DAY + datetime.timedelta(n), "Visit", f"Visit {n}. Admitted, stable.", True) for n in range(1000)]
    notes[500] = Entry(notes[500].date, "Neurology", f"Memory\nloss. {MARKUP}" + "\n" * 99 + "Demented? AD.", True)
    entries = [*reversed(notes), Entry(DAY + datetime.timedelta(900), "ICD-10", "R41.3 Memory loss (other)", False)]
    with Reviews(folder) as reviews:
        for kind in ("topics", "terms"):
            items = [Item(f"MRN{n}", f"Item {n}", ["cane"], [f"A cane, a hurricane. {MARKUP}"]) for n in range(SIZE)]
            reviews.offer(kind, "Frailty?", items)
        charts = (Item(f"MRN{n}", f"Item {n}", ["AD"], entries=entries) for n in people)
        reviews.offer("charts", "Dementia?", charts, ["memory loss", "dement"])
    return folder


@contextmanager
def serving(folder):
    command = [sys.executable, "-m", "geras", "review", str(folder), "--no-browser"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as process:
        try:
            yield process.stdout.readline().strip(), process
        finally:
            process.kill()
        assert process.stdout.read().splitlines()[1:] == []


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    with serving(folder := offer(tmp_path_factory.mktemp("study"))) as (link, process):
        yield folder, link, process


@pytest.fixture(scope="module")
def browser():
    if not (program := os.environ.get("GERAS_CHROMIUM") or shutil.which("chromium")):
        absent("Chromium is absent: set GERAS_CHROMIUM")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=["--disable-gpu", "--disable-quic"])


@pytest.fixture
def page(browser):
    with browser.new_context() as context:
        page, faults, addresses = context.new_page(), [], []
        page.on("pageerror", lambda error: faults.append(error))
        page.on("request", lambda request: addresses.append(request.url))
        yield page
    assert not faults and all(a.startswith("http://127.0.0.1:") and "MRN" not in a for a in addresses)


def leave_by(page, key):
    with page.expect_navigation():
        page.keyboard.press(key)


def sign_in(page, link, name):
    page.goto(link)
    expect(page.get_by_label("Your name")).to_be_focused()
    page.keyboard.type(name)
    leave_by(page, "Enter")


def write(page, key, text):
    page.keyboard.press(key)
    page.keyboard.type(text)
    page.keyboard.press("Enter")


def shown(page):
    return int(re.search(r"Item (\d)", page.inner_text("main h1, .about"))[1])


@pytest.mark.parametrize(("kind", "key"), [("topics", "1"), ("terms", "2"), ("charts", "3")])
def test_two_reviewers_and_adjudication(served, page, kind, key):
    folder, link, _ = served
    last = "u" if kind == "charts" else "n"
    for name, keys in [("first", "yynn"), ("second", "ynnn")]:
        sign_in(page, link, name)
        leave_by(page, key)
        for _ in range(SIZE):
            assert not re.search("MRN|<img|aria-pressed=.true|why first", page.content())
            write(page, "c", f"why {name}")
            leave_by(page, keys[shown(page)])
    # They agree on 3 of 4, and would on 2 by chance.
    expect(page.locator("#pairs")).to_contain_text(
        re.compile(r"first and second\s*4\s*3\s*0\.50 \(-0\.\d\d to 0\.\d\d\)")
    )
    if kind == "charts":
        page.goto(f"{link}charts/agreement?reviewer={(name := 'third')}")
        with page.expect_navigation():
            page.get_by_text("I will only adjudicate").click()
    leave_by(page, "a")
    assert shown(page) == 1
    expect(page.locator(".others")).to_contain_text(re.compile("first: (Yes|Keep) why first"))
    leave_by(page, last)
    expect(page.locator("#disputes")).to_contain_text(f"by {name}")
    with Reviews(folder) as reviews:
        answers = reviews.answers(kind)
    assert list(settled(answers)) == ["yes", "unclear" if kind == "charts" else "no", "no", "no"]
    assert list(answers["comment"]) == ["why first"] * 4 + ["why second"] * 4 + [""]


def test_reading_a_long_chart(served, page):
    sign_in(page, served[1], "reader")
    leave_by(page, "3")
    here, heading, hits = page.locator("mark.here"), page.locator("#heading"), page.locator("#hits")
    expect(page.locator("#size")).to_have_text("1,000 notes, 1 code")
    assert MARKUP in page.inner_text("#text") and not page.locator("img").count()
    page.keyboard.press("Space")
    expect(here).not_to_be_in_viewport()
    page.keyboard.press("j")
    page.keyboard.press("k")
    for number, word in enumerate(["Memory loss", "Demented", "AD", "Memory loss"], 1):
        expect(here).to_have_text(word)
        expect(here).to_be_in_viewport()
        expect(hits).to_have_text(f"{number} of 4 keyword hits")
        page.keyboard.press("j")
    page.keyboard.press("k")
    expect(heading).to_have_text("2022-06-19 · 1 code")
    page.keyboard.press("f")
    page.keyboard.press("ArrowUp")
    expect(heading).to_have_text("2021-05-15 · Neurology")
    write(page, "/", "visit 99")
    page.keyboard.press("j")
    expect(hits).to_have_text("2 of 11 results")
    expect(page.locator("#text")).to_contain_text("Visit 990.")
    write(page, "/", "(any")
    expect(hits).to_have_text("0 results")
    page.keyboard.press("Escape")
    expect(hits).to_have_text("1 of 4 keyword hits")
    page.click("#timeline", position={"x": 20, "y": 20})
    expect(heading).to_have_text("2020-01-01 · Visit")
    with Reviews(served[0]) as reviews:
        assert "reader" not in reviews.names()


def test_speed(served, page):
    """Run with -s to see the times. The limits are loose enough for a busy machine."""
    draw = random.Random(0)
    words = ["".join(draw.choices("etaoinshrdlucm", k=draw.randint(4, 8))) for _ in range(5000)]
    entries = [
        Entry(DAY + datetime.timedelta(n), "Visit", " ".join(draw.choices(words, k=430)), True) for n in range(1000)
    ]
    entries += [Entry(entry.date, "ICD-10", "I10", False) for entry in entries * 3]
    with Reviews(served[0]) as reviews:
        reviews.offer("charts", "Timed?", [Item("MRN", "", entries=entries)], words[:30])

    def painted(action, start="performance.now()"):
        frame = "await new Promise((done) => requestAnimationFrame(() => setTimeout(done)))"
        return page.evaluate(f"async () => {{ const t = {start}; {action}; {frame}; return performance.now() - t }}")

    try:
        times = {"open": [page.goto(f"{served[1]}charts/review?reviewer=timed") and painted("", 0) for _ in range(5)]}
    finally:
        offer(served[0])
    times["jump"] = [painted("jump(1)") for _ in range(15)]
    times["search"] = [painted(f"find('{word[:n]}')") for word in words[:4] for n in range(1, 5)]
    print(medians := {name: round(statistics.median(taken)) for name, taken in times.items()}, "ms")
    assert medians["open"] < 3000 and medians["jump"] < 200 and medians["search"] < 400


def test_an_answer_survives_a_rerun_and_a_kill_and_a_lost_one_is_said_to_be(tmp_path, page):
    with serving(offer(tmp_path)) as (link, _):
        sign_in(page, link, "first")
        leave_by(page, "3")
        offer(tmp_path, set(range(SIZE)) - {withdrawn := shown(page)})
        leave_by(page, "y")
        other = shown(page)
        page.evaluate(
            "document.body.dispatchEvent(new KeyboardEvent('keydown', {key: 'y', repeat: true, bubbles: true}))"
        )
        leave_by(page, "n")
        leave_by(page, "ArrowLeft")
        expect(page.locator("[aria-pressed=true]")).to_contain_text("No")
        write(page, "c", "later")
        expect(page.locator("#saved")).to_have_text("Saved your words")
    page.keyboard.press("u")
    expect(page.locator("#problem")).to_contain_text("Not saved")
    with Reviews(offer(tmp_path)) as reviews:
        found = {given.key: (given.answer, given.comment) for given in reviews.standing("charts")}
    assert found == {f"MRN{withdrawn}": ("yes", ""), f"MRN{other}": ("no", "later")}


def test_the_server_admits_only_its_own_pages(served):
    folder, link, process = served
    address = urlsplit(link)
    listening = [c.laddr.ip for c in psutil.Process(process.pid).net_connections() if c.status == psutil.CONN_LISTEN]
    assert listening == ["127.0.0.1"]
    assert "--to-sheet" in error_of(geras.serve_review, folder, address.port, False)

    def status(method, path, **headers):
        with closing(http.client.HTTPConnection(address.netloc)) as connection:
            body = json.dumps({"answer": "maybe", "comment": ""})
            connection.request(method, path, body, {"Content-Type": "application/json", **headers})
            return connection.getresponse().status

    with Reviews(folder) as reviews:
        item = f"/terms/review/{next(iter(reviews.titles('terms')))}?reviewer=first"
    ours = address.path[:-1] + item
    assert status("GET", ours) == 200
    assert {status("GET", path) for path in ("/", item, f"/{'0' * 32}{item}", "/%C3%A9/")} == {403}
    assert status("GET", ours, Host="localhost.invalid") == 403
    assert status("POST", ours, Origin=f"http://{address.netloc}") == 409  # Admitted, and then no such answer.
    for headers in ({"Origin": "http://other.invalid"}, {"Origin": "null"}, {"Sec-Fetch-Site": "same-site"}):
        assert status("POST", ours, **headers) == 403


@pytest.fixture
def client(tmp_path):
    guard(app := pages(offer(tmp_path), "secret"), "secret", "ticket")
    return app.test_client()


def test_the_browser_is_given_a_link_that_works_once(client):
    assert [client.get("/ticket/").status_code for _ in range(2)] == [303, 403]


def test_others_answers_show_only_where_one_has_answered(client, tmp_path):
    with Reviews(tmp_path) as reviews:
        for n in range(SIZE):
            reviews.answer("terms", f"MRN{n}", "first", "yes", f"said{n}", simulated=True)
            reviews.answer("terms", f"MRN{n}", "second", "no")
        reviews.answer("terms", "MRN0", "third", "no")
        codes = list(reviews.titles("terms"))

    def visible(name):
        paths = ["agreement", *(f"{task}/{code}" for code in codes for task in ("review", "adjudicate"))]
        return "".join(client.get(f"/secret/terms/{path}?reviewer={name}").text for path in paths)

    def post(task, name):
        said = {"answer": "no", "comment": ""}
        return client.post(f"/secret/terms/{task}/{codes[1]}?reviewer={name}", json=said).status_code

    for name in ("third", "fourth"):
        assert "said1" not in visible(name) and ("kappa" in visible(name)) == (name == "third")
        assert post("adjudicate", name) == 409
        client.post(f"/secret/terms/agreement?reviewer={name}")
    assert set(re.findall(r"said\d", visible("third"))) == {"said0"}
    assert '(simulated) and second<td class="n">1<' in visible("third")
    assert "<mark>cane</mark>, a hurricane" in visible("third")
    assert "said3" in visible("fourth")
    assert [post("adjudicate", "fourth"), post("review", "fourth"), post("review", "Agreed")] == [200, 409, 409]


def test_a_fault_quotes_nothing(client, monkeypatch, capsys, caplog):
    monkeypatch.setattr(Reviews, "offers", lambda self: {}[MARKUP])
    reply = client.get("/secret/?reviewer=first")
    said = capsys.readouterr().err + caplog.text + reply.text
    assert reply.status_code == 500 and "KeyError" in said and "onerror" not in said
