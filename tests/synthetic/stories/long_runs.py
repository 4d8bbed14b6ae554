"""Stories of sessions that outgrow their context or hand work to other agents."""

from tests.synthetic.api import FABLE_5_1, FABLE_5_2, HAIKU_5_5, OPUS_5_5
from tests.synthetic.blocks import call, say, think, tool, user
from tests.synthetic.stories.cast import CODING_TOOLS, coding_agent, reply, use

SCOUT_PROMPT = (
    "You answer one question about a repository for another agent. Search and read, change "
    "nothing, and reply in a few lines with file names and line numbers."
)


def summary_with_kept_tail():
    s = coding_agent("fleet-dashboard", FABLE_5_2, "2026-12-08T08:55:27Z")
    s.user("Replace moment with date-fns. The bundle is too big.")
    use(
        s,
        "See how far moment reaches.",
        "search",
        'src/trips/Duration.tsx:2:import moment from "moment";\n'
        'src/alerts/Age.tsx:1:import moment from "moment";\npackage.json:18:"moment": "^2.30.1",',
        pattern='"moment"',
    )
    use(
        s,
        "Two components. Read both at once.",
        "run",
        'Duration.tsx:7: const minutes = moment(end).diff(start, "minutes");\n'
        "Age.tsx:4: return <time>{moment(raisedAt).fromNow()}</time>;",
        command="grep -n 'moment(' src/trips/Duration.tsx src/alerts/Age.tsx",
    )
    use(
        s,
        "diff truncates, and so does differenceInMinutes, so that one is a straight swap.",
        "run",
        "Rewrote 1 call and 1 import in src/trips/Duration.tsx",
        command="npm run codemod -- moment-diff src/trips/Duration.tsx",
    )
    use(
        s,
        "fromNow adds 'ago' by itself, while formatDistanceToNow needs addSuffix. Its wording "
        "differs a little too, so a snapshot may change.",
        "run",
        "Rewrote 1 call and 1 import in src/alerts/Age.tsx",
        command="npm run codemod -- moment-from-now --add-suffix src/alerts/Age.tsx",
    )
    s.messages[:5] = [
        user(
            "Summary of the conversation so far: the user wants moment replaced with date-fns to "
            "shrink the bundle. It is used in src/trips/Duration.tsx (diff in minutes) and "
            "src/alerts/Age.tsx (fromNow), and is listed in package.json. Continue the work."
        )
    ]
    use(
        s,
        "Both files have been rewritten. Remove the package and run the tests.",
        "run",
        'FAIL src/alerts/Age.test.tsx\n  - "an hour ago"\n  + "about 1 hour ago"\n'
        "Tests: 1 failed, 96 passed",
        command="npm uninstall --offline moment && npm test",
    )
    use(
        s,
        "An unexpected change of wording. It means the same, so accept it and mention it.",
        "run",
        "1 snapshot updated. Tests: 97 passed\ndist/main.js  412 kB (was 689 kB)",
        command="npm test -- -u && npm run build",
    )
    reply(
        s,
        "Report the size, and the one visible change.",
        "moment is gone, and the bundle shrank from 689 kB to 412 kB. Alert ages now read "
        '"about 1 hour ago" instead of "an hour ago". All 97 tests pass.',
    )
    return s


def mixed_with_subagents():
    s = coding_agent("booking-api", FABLE_5_1, "2026-12-14T14:03:48Z")
    s.tools.append(tool("delegate", "Have a sub-agent answer one question.", ["question"]))
    notes = "# Project notes\n- Run the tests with `make test`.\n"
    s.system = [say(s.system), say(notes)]
    task = "Guests are sometimes charged twice for one booking. Find the cause and fix it."
    s.user(task)
    _name_the_session(s, task)
    _investigate(s)
    use(
        s,
        "Together: a timeout is retried, and each attempt makes a new key, so the provider sees "
        "two payments. Confirm it in the code.",
        "read_file",
        "@retry(attempts=3, on=Timeout)\ndef charge(booking):\n    key = str(uuid4())\n"
        "    return provider.pay(booking.total, idempotency_key=key)\n",
        path="payments/charge.py",
    )
    # A tool server reconnects and lists its tools in another order.
    s.tools.reverse()
    use(
        s,
        "The key has to be the same for each attempt, yet differ for a later, separate payment "
        "on the same booking. The payment's own id does both.",
        "edit_file",
        "Edited payments/charge.py",
        path="payments/charge.py",
        old="key = str(uuid4())",
        new='key = f"payment-{booking.pending_payment.id}"',
    )
    s.overloaded()
    use(
        s,
        "Run the suite.",
        "run",
        "ERROR: could not connect to the test database. Try `make db` first.",
        command="make test",
    )
    new_note = "- Start the database with `make db` before testing.\n"
    use(
        s,
        "That will trip up the next session too, so put it in the project notes.",
        "edit_file",
        "Appended 1 line to NOTES.md",
        path="NOTES.md",
        old="",
        new=new_note,
    )
    s.system[1] = say(notes + new_note)
    use(
        s,
        "Start the database and test the change to the key.",
        "run",
        "341 passed in 22.6s",
        command="make db test",
    )
    reply(
        s,
        "The fix holds. Past double charges still need refunds.",
        "A timed-out charge was retried under a new idempotency key, so it could be taken twice. "
        "The key now comes from the payment's id, and all 341 tests pass. Past charges are not "
        "refunded.",
    )
    _follow_up(s)
    return s


def _name_the_session(s, task):
    namer = s.fork(
        model=HAIKU_5_5,
        behavior=None,
        system="Give this task a title of at most five words.",
        tools=[],
        messages=[user(task)],
    )
    namer.send("Fix double booking charges", thinking={"type": "disabled"}, max_tokens=32)


def _investigate(s):
    questions = ("Where are charges retried?", "How are idempotency keys made?")
    s.send(
        think("Double charges usually need a retry and a missing or unstable key. Ask about both."),
        say("I will look into retries and idempotency keys in parallel."),
        *(call("delegate", question=question) for question in questions),
    )
    retries, keys = (
        s.fork(model=OPUS_5_5, system=SCOUT_PROMPT, tools=CODING_TOOLS[:2], messages=[user(each)])
        for each in questions
    )
    use(
        retries,
        "Look for retry decorators and loops.",
        "search",
        "payments/charge.py:11:@retry(attempts=3, on=Timeout)\nmail/send.py:8:@retry(attempts=5)",
        pattern="@retry|for attempt",
    )
    use(
        keys,
        "Search for the parameter by name.",
        "search",
        "payments/charge.py:14:    return provider.pay(booking.total, idempotency_key=key)",
        pattern="idempotency",
    )
    use(
        retries,
        "It retries on Timeout. How soon does the client give up?",
        "read_file",
        "PROVIDER_TIMEOUT_SECONDS = 4\nCURRENCY = 'EUR'\n",
        path="payments/settings.py",
    )
    use(
        keys,
        "One use. Where does `key` come from?",
        "search",
        "payments/charge.py:13:    key = str(uuid4())",
        pattern=r"\bkey =",
    )
    answers = (
        "payments/charge.py:11 tries charge() up to three times, after a timeout of 4 seconds.",
        "payments/charge.py:13 makes a random key on every call of charge().",
    )
    retries.send(think("Four seconds is short for a card payment."), answers[0])
    keys.send(think("It is random, and made inside the function."), answers[1])
    s.results(*answers)


def _follow_up(s):
    s.user("Refund the affected guests.")
    reply(
        s,
        "Moving money cannot be undone, and I have no list yet.",
        "Refunds cannot be undone, so I would rather list the affected bookings for you first.",
    )
    # The user takes that message back and asks something else.
    del s.messages[-2:]
    s.user("How many bookings were charged twice this month?")
    use(
        s,
        "The reconciliation export has one row for each charge.",
        "run",
        "37",
        command="cut -d, -f2,3 exports/charges-2026-12.csv | sort | uniq -d | wc -l",
    )
    reply(
        s,
        "Equal amounts on one booking could also be a split payment, so this is an upper bound.",
        "At most 37: that many bookings have two charges of the same amount in December's export.",
    )
