"""Stories in which the client edits messages that it has already sent."""

from tests.synthetic.api import FABLE_5_1, OPUS_5_5, OPUS_5_6, SONNET_5_5
from tests.synthetic.blocks import say
from tests.synthetic.stories.cast import coding_agent, on_call_agent, reply, use


def vanishing_reminder():
    s = coding_agent("recipe-app", SONNET_5_5, "2026-12-04T10:30:19Z")

    def remind(text):
        """Added to the outgoing request, and never saved to the history."""
        content = s.messages[-1]["content"]
        content.append(say(f"<system-reminder>{text}</system-reminder>"))
        return content

    s.user("Rename the `serves` field to `servings` everywhere. Old exports must still import.")
    use(
        s,
        "List every use first, to see which are code and which are stored data.",
        "search",
        "app/models.py:22:    serves: int\napp/importer.py:37:    serves=data['serves'],\n"
        "templates/recipe.html:9:<p>Serves {{ recipe.serves }}</p>",
        pattern=r"\bserves\b",
    )
    use(
        s,
        "Three places. The model comes first.",
        "edit_file",
        "Edited app/models.py",
        path="app/models.py",
        old="serves: int",
        new="servings: int",
    )
    content = remind("You have edited files and have not run the tests since.")
    use(
        s,
        "The tests cannot pass half way through a rename. The importer is next, and it has to "
        "accept both keys.",
        "edit_file",
        "Edited app/importer.py",
        path="app/importer.py",
        old="serves=data['serves']",
        new="servings=data.get('servings', data.get('serves'))",
    )
    content.pop()
    use(
        s,
        "The template is the last one. The visible word stays as it is.",
        "edit_file",
        "Edited templates/recipe.html",
        path="templates/recipe.html",
        old="recipe.serves",
        new="recipe.servings",
    )
    content = remind("You have edited files and have not run the tests since.")
    use(
        s,
        "All three are done, so the tests mean something now.",
        "run",
        "tests/test_importer.py ....... (fixtures: export_2024.json, export_2026.json)\n"
        "58 passed in 1.12s",
        command="pytest -q",
    )
    content.pop()
    reply(
        s,
        "The 2024 fixture uses the old key, so old exports are covered.",
        "Renamed in the model, the importer and the template. The importer takes either key, and "
        "all 58 tests pass, including the import of a 2024 export.",
    )
    return s


def trimmed_result():
    s = coding_agent("ledger-sync", OPUS_5_5, "2026-12-07T15:47:52Z", behavior=None, account="old")
    log = "".join(
        f"[{12 + number * 3:>3}s] sync_test.go: TestBatch/page_{number:02} ok\n"
        for number in range(1, 25)
    )
    s.user("The nightly build has failed since Friday, but it passes on my laptop. Why?")
    use(
        s,
        "See how the nightly job differs from a local run.",
        "read_file",
        "schedule: '30 23 * * *'\nenv:\n  TZ: Pacific/Auckland\nrun: go test ./...\n",
        path="ci/nightly.yml",
    )
    use(
        s,
        "It sets a time zone far from UTC. Now the failure itself.",
        "read_file",
        log + "[ 87s] --- FAIL: TestCutoff\n    want 2026-12-04, got 2026-12-05\nFAIL\n",
        path="ci/logs/nightly-latest.txt",
    )
    result = s.messages[-1]["content"][0]
    use(
        s,
        "A date that is one day ahead, in a zone that is 13 hours ahead. Find the formatting.",
        "search",
        'sync/cutoff.go:19:\treturn time.Unix(posted, 0).Format("2006-01-02")',
        pattern=r"Format\(.2006",
    )
    use(
        s,
        "time.Unix gives local time. The ledger's days are UTC days.",
        "edit_file",
        "Edited sync/cutoff.go",
        path="sync/cutoff.go",
        old="time.Unix(posted, 0).Format",
        new="time.Unix(posted, 0).UTC().Format",
    )
    result["content"] = result["content"][:200] + "\n[older output trimmed to save context]"
    use(
        s,
        "Check it under the nightly job's zone.",
        "run",
        "ok  \tledger-sync/sync\t84.210s",
        command="TZ=Pacific/Auckland go test ./sync",
    )
    reply(
        s,
        "This is a real bug that the job exposed, not a flaky test.",
        "The cutoff date was formatted in local time, and the nightly job runs in Auckland time. "
        "It is now formatted in UTC, and the tests pass under that zone.",
    )
    return s


def gap_in_chain():
    s = coding_agent("photo-uploader", OPUS_5_6, "2026-12-22T11:05:36Z", behavior="error")
    s.user("Portrait photos from phones come out sideways in thumbnails.")
    use(
        s,
        "Phones store rotation as EXIF orientation. The thumbnailer probably ignores it.",
        "read_file",
        "from PIL import Image, ImageOps\n\n\ndef thumbnail(path, size):\n"
        "    image = Image.open(path)\n    image.thumbnail(size)\n    return image\n",
        path="uploader/thumbs.py",
    )
    # Displayed text is optional, and this client discards blocks that have none.
    use(
        s,
        "",
        "search",
        "tests/fixtures/README.txt:3:portrait_6.jpg has EXIF orientation 6",
        pattern="(?i)orientation",
    )
    textless = len(s.messages) - 2
    use(
        s,
        "Nothing in the code handles orientation, and there is a fixture for it already.",
        "edit_file",
        "Edited uploader/thumbs.py",
        path="uploader/thumbs.py",
        old="Image.open(path)",
        new="ImageOps.exif_transpose(Image.open(path))",
    )
    reply(
        s,
        "Before running anything over stored files, ask about the existing thumbnails.",
        "Thumbnails now follow the EXIF orientation. Should I also rebuild the existing ones?",
    )
    s.wait(140).strip_thinking(textless)
    s.user("Just tell me how many are affected.")
    s.send()
    s.strip_thinking()
    use(
        s,
        "Count the originals whose orientation tag is anything but 1.",
        "run",
        "1,362 of 9,804 originals are rotated or mirrored",
        command="python -m uploader.audit --orientation",
    )
    reply(
        s,
        "They asked only for the number.",
        "1,362 of 9,804 photos are affected. I have not rebuilt any of them.",
    )
    return s


def sliding_window():
    s = on_call_agent(FABLE_5_1, "2026-12-10T02:20:15Z")

    def keep_last_three_rounds():
        del s.messages[1:-6]

    s.user("The stock database's disk is at 91% and climbing. How long have we got, and why?")
    steps = [
        (
            "The growth rate gives the deadline.",
            "query_metrics",
            "20:20  21:20  22:20  23:20  00:20  01:20  02:20\n"
            "0.71   0.71   0.75   0.79   0.83   0.87   0.91",
            {"query": 'disk_used_ratio{db="stock"}', "window": "6h"},
        ),
        (
            "Four points an hour since about 21:20, so a little over two hours. Tables or WAL?",
            "query_metrics",
            "kind    21:20  02:20\ntables  338    339\nwal     17     116",
            {"query": 'db_size_gb{db="stock"}', "window": "5h"},
        ),
        (
            "It is all WAL. Either archiving fails or a replication slot holds it back.",
            "search_logs",
            "No lines match.",
            {"service": "stock", "text": "archive command failed"},
        ),
        (
            "Archiving is fine, which leaves the slots.",
            "query_metrics",
            "slot          active  lag_gb\nreplica_south yes     0\nsearch_feed   no      99",
            {"query": 'replication_slot_lag_gb{db="stock"}', "window": "5m"},
        ),
        (
            "search_feed is inactive and holds 99 GB. Was its consumer changed?",
            "list_deploys",
            "21:18 north config  Retire the old search indexer",
            {"service": "stock"},
        ),
        (
            "The consumer was retired and its slot left behind. Dropping a slot cannot be undone.",
            "read_runbook",
            "Dropping a replication slot\nGet the owning team's agreement. WAL is freed at the "
            "next checkpoint. A consumer that returns must resync in full.",
            {"title": "Dropping a replication slot"},
        ),
    ]
    for thought, name, result, arguments in steps:
        use(s, thought, name, result, **arguments)
        keep_last_three_rounds()
    reply(
        s,
        "I have the cause and the remedy. The growth figures are no longer in view.",
        "Impact: none yet. Cause: the slot `search_feed` outlived the indexer retired at 21:18 and "
        "holds 99 GB of WAL. Next step: ask the search team, then drop the slot.",
    )
    return s
