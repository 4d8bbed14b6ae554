"""Stories about `system`, `tools` and the model, and one in which nothing goes wrong."""

from datetime import UTC, datetime

from tests.synthetic.api import FABLE_5_1, FABLE_5_2, OPUS_5_5
from tests.synthetic.blocks import tool
from tests.synthetic.stories.cast import ON_CALL_PROMPT, coding_agent, on_call_agent, reply, use


def healthy_loop():
    s = coding_agent("billing-service", OPUS_5_5, "2026-12-01T09:14:03Z", behavior="error")
    s.user("An invoice with three lines of 0.35 at 10% tax comes out a cent too high. Fix it.")
    use(
        s,
        "One cent on small lines points to rounding per line. First find where tax is rounded.",
        "search",
        "billing/tax.py:14:    return (amount * rate).quantize(CENT, ROUND_HALF_UP)\n"
        "billing/refunds.py:52:    share = (paid * days / period).quantize(CENT)",
        pattern=r"quantize\(",
    )
    use(
        s,
        "tax_on rounds whatever it is given. What matters is whether it gets a line or a total.",
        "read_file",
        "from billing.tax import tax_on\n\n\ndef total(lines, rate):\n"
        "    net = sum(line.amount for line in lines)\n"
        "    tax = sum(tax_on(line.amount, rate) for line in lines)\n    return net + tax\n",
        path="billing/invoice.py",
    )
    use(
        s,
        "Each 0.035 rounds up to 0.04, so the tax is 0.12. On the net 1.05 it is 0.105, which "
        "rounds to 0.11. That is the cent. Pin it with a test before changing anything.",
        "edit_file",
        "Appended 3 lines to tests/test_invoice.py",
        path="tests/test_invoice.py",
        old="",
        new='\ndef test_tax_is_rounded_once():\n    assert total([line("0.35")] * 3, '
        'Decimal("0.10")) == Decimal("1.16")\n',
    )
    use(
        s,
        "The test should fail with 1.17.",
        "run",
        "FAILED tests/test_invoice.py::test_tax_is_rounded_once\n"
        "  assert Decimal('1.17') == Decimal('1.16')\n1 failed, 23 passed in 0.41s",
        command="pytest -q tests/test_invoice.py",
    )
    use(
        s,
        "Reproduced. All lines share one rate, so the tax can be taken on the net sum.",
        "edit_file",
        "Edited billing/invoice.py",
        path="billing/invoice.py",
        old="sum(tax_on(line.amount, rate) for line in lines)",
        new="tax_on(net, rate)",
    )
    use(
        s,
        "Refunds call total() too, so run everything.",
        "run",
        "212 passed in 3.87s",
        command="pytest -q",
    )
    reply(
        s,
        "All green. Worth saying that stored invoices are untouched.",
        "Fixed: tax was rounded on each line and is now rounded once, on the net total. I added a "
        "regression test, and all 212 tests pass. Invoices already issued keep their old totals.",
    )
    return s


def clock_in_system():
    s = on_call_agent(FABLE_5_1, "2026-12-02T18:41:07Z")

    def render_prompt():
        now = datetime.fromtimestamp(s.recording.now, UTC)
        s.system = f"{ON_CALL_PROMPT}\n\nCurrent time: {now:%Y-%m-%d %H:%M} UTC"

    render_prompt()
    s.user("Checkout latency alert just fired. What is going on?")
    use(
        s,
        "Start with when it began and whether both regions are hit.",
        "query_metrics",
        "region  18:15  18:20  18:25  18:30  18:35  18:40\n"
        "north   0.31   0.33   2.90   4.12   4.40   4.38\n"
        "south   0.29   0.30   0.31   0.30   3.05   4.21",
        query='latency_p95_seconds{service="checkout"}',
        window="30m",
    )
    render_prompt()
    use(
        s,
        "South follows north by ten minutes, which is the gap between regional deploys.",
        "list_deploys",
        "18:33 south v412  Check loyalty balance before payment\n"
        "18:23 north v412  Check loyalty balance before payment\n"
        "11:02 south v411  Update receipt wording",
        service="checkout",
    )
    render_prompt()
    use(
        s,
        "v412 fits both onsets. The logs should show what it is waiting for.",
        "search_logs",
        "1,904x slow query 3.7s: SELECT sum(points) FROM loyalty_events WHERE account_ref = $1\n"
        "  311x slow acquire: pool exhausted, waited 1.2s",
        service="checkout",
        text="slow",
    )
    s.wait(25)
    render_prompt()
    use(
        s,
        "A sum over loyalty_events taking seconds looks like a missing index, and it is "
        "draining the pool. Are orders failing, or only slow?",
        "query_metrics",
        "region  18:20  18:25  18:30  18:35  18:40\n"
        "north   0.001  0.012  0.048  0.061  0.064\n"
        "south   0.001  0.001  0.001  0.019  0.055",
        query='error_ratio{service="checkout"}',
        window="30m",
    )
    render_prompt()
    reply(
        s,
        "About 6% of checkouts fail. A rollback is quicker to undo than building an index live.",
        "Impact: checkout p95 is over 4 s and about 6% of orders fail, since 18:25. Cause: v412 "
        "added a slow loyalty query, probably unindexed. Next step: roll back to v411.",
    )
    s.user("Is the rollback safe? I think v412 had a migration.")
    render_prompt()
    use(
        s,
        "The deploy list did not mention one. Check before answering.",
        "search_logs",
        "1x 18:23:10 migration 0187_add_loyalty_hold applied (adds nullable column orders.hold_id)",
        service="checkout",
        text="migration",
    )
    s.wait(30)
    render_prompt()
    reply(
        s,
        "A nullable column does not affect the older code.",
        "Yes. Its one migration adds a nullable column, which v411 ignores. Leave it in place.",
    )
    return s


def tool_added():
    s = coding_agent("parcel-tracker", FABLE_5_2, "2026-12-03T13:02:11Z", behavior=None)
    s.user("The tracking page takes seconds to load for big senders. Find out why.")
    use(
        s,
        "Find the handler behind that page.",
        "search",
        'web/routes.ts:41:router.get("/senders/:id/parcels", listParcels);\n'
        "web/parcels.ts:18:export async function listParcels(req, res) {",
        pattern="listParcels",
    )
    use(
        s,
        "Slow only for big senders suggests work that grows with the number of parcels.",
        "read_file",
        "export async function listParcels(req, res) {\n  const rows = await db.query(\n"
        '    "SELECT * FROM parcels WHERE sender_id = $1 ORDER BY updated_at DESC LIMIT 50",\n'
        "    [req.params.id],\n  );\n  res.json(rows.map(toView));\n}\n",
        path="web/parcels.ts",
    )
    reply(
        s,
        "One query with a limit, so no N+1. The sort is the suspect, but I cannot see the plan.",
        "The page runs one query, which sorts a sender's parcels by `updated_at`. I suspect that "
        "no index covers the sort, but I need the query plan to be sure.",
    )
    s.user("I have connected the staging database. Have a look.")
    s.tools.append(
        tool("explain_query", "Run EXPLAIN ANALYZE on the staging database, read-only.", ["sql"])
    )
    s.send()
    s.behavior = "drop_block"
    use(
        s,
        "There is a database tool now. Get the plan for the handler's query, with a big sender.",
        "explain_query",
        "Limit (actual time=2841.2..2841.3 rows=50)\n  -> Sort (key: updated_at DESC, top-N)\n"
        "     -> Index Scan using parcels_sender_id_idx (rows=1204377)\nExecution Time: 2841.9 ms",
        sql="SELECT * FROM parcels WHERE sender_id = 17 ORDER BY updated_at DESC LIMIT 50",
    )
    use(
        s,
        "It reads 1.2 million rows to return 50. An index on both columns removes the sort. "
        "Build it concurrently, as the table is busy.",
        "edit_file",
        "Created migrations/0093_parcels_by_sender_and_time.sql",
        path="migrations/0093_parcels_by_sender_and_time.sql",
        old="",
        new="CREATE INDEX CONCURRENTLY parcels_sender_updated_idx\n"
        "  ON parcels (sender_id, updated_at DESC);\n",
    )
    reply(
        s,
        "Staging is read-only for me, so the gain is expected and not measured.",
        "The query reads 1.2 million rows to return 50. Migration 0093 adds an index on "
        "`(sender_id, updated_at DESC)`. I could not apply it, so check the plan once it has run.",
    )
    return s


def model_fallback():
    s = on_call_agent(FABLE_5_1, "2026-12-09T06:12:40Z")
    s.user("Customers say tomorrow's delivery slots are all shown as full. Are they?")
    use(
        s,
        "Compare real bookings with capacity before trusting what the page shows.",
        "query_metrics",
        "day       booked  held   capacity\ntoday     3,910   12     4,200\n"
        "tomorrow  1,480   2,720  4,200",
        query="sum by (day, state) (delivery_slots)",
        window="5m",
    )
    use(
        s,
        "Only a third is booked. The rest is held, and holds should lapse within minutes.",
        "search_logs",
        "71x job release_holds skipped: lock held by worker-3 since 00:14:52",
        service="delivery-slots",
        text="release_holds",
    )
    s.overloaded()
    s.overloaded()
    s.model = OPUS_5_5
    use(
        s,
        "The log says that the release job waits on a lock of worker-3. Is that worker alive?",
        "list_deploys",
        "00:15 north config  Scale workers from 4 to 2 for the night",
        service="delivery-slots",
    )
    use(
        s,
        "worker-3 was scaled away eight seconds after taking the lock. Look for a procedure.",
        "read_runbook",
        "Stale job locks\n1. Confirm that the holder is gone.\n"
        "2. Run `slotctl unlock JOB`. The job starts within five minutes.",
        title="Stale job locks",
    )
    s.model = FABLE_5_1
    reply(
        s,
        "That completes it: holds pile up because the lock outlived its worker.",
        "Impact: 2,720 free slots for tomorrow show as full. Cause: a worker was scaled down at "
        "00:15 while it held the lock of `release_holds`. Next step: "
        "`slotctl unlock release_holds`.",
    )
    s.user("Done. How do we stop it from happening tonight?")
    reply(
        s,
        "The lock has no expiry, and the scale-down is nightly, so it can recur.",
        "Give the lock a ten-minute expiry. Until that ships, pause the nightly scale-down.",
    )
    return s
