"""A client behind a `LiveFixer`, which talks to the synthetic API."""

from inspector.fixes.live import LiveFixer, live_fixes
from tests.findings.diagnosing import diagnosed
from tests.synthetic import Session, call, say, think


class Guarded(Session):
    """A client whose requests pass through a `LiveFixer`. `records` has what the API got."""

    def __init__(self, *fixes, limits=(), options=None, **settings):
        super().__init__(**{"behavior": "error", **settings})
        self.make_fixer = lambda: LiveFixer(live_fixes(fixes), options, *limits)
        self.live, self.outgoing, self.better = self.make_fixer(), None, None

    def fork(self, **changes):
        live, self.live, self.outgoing, self.better = self.live, None, None, None
        other = super().fork(**changes)
        self.live = other.live = live
        return other

    def send(self, *reply, **params):
        reply = reply or (think(f"Thought {len(self.records)}."), call("read_file"))
        reply = [say(block) if isinstance(block, str) else block for block in reply]
        record = {"request": self.body(**params), "headers": {"anthropic-beta": self.betas}}
        self.outgoing = self.live.prepare(exchange_of(record))
        self.better = self.live.better(self.outgoing)
        response = self._pass_on(reply)
        if response.status == 400 and (retry := self.live.rejected(self.outgoing, response)):
            self.outgoing = retry
            response = self._pass_on(reply)
        self.conversation = self.live.answered(self.outgoing, response)
        if response.reply:
            self.messages.append({"role": "assistant", "content": response.reply.blocks})
        return self.records[-1]

    def _pass_on(self, reply):
        exchange, recording = self.outgoing.exchange, self.recording
        body = exchange.request.body()
        answer = recording.api.answer(body, list(reply), betas=exchange.betas, now=recording.now)
        return exchange_of(
            self._record(body, answer, answer.status, answer.body, "messages")
        ).response

    @property
    def statuses(self):
        return [record["status"] for record in self.records]


def exchange_of(record):
    return diagnosed([record]).capture.exchanges[0]


def ticking(client, turns, prompt="Be careful.\n\nTime: 09:{:02}"):
    for _ in range(turns):
        client.system = prompt.format(len(client.records))
        client.turn()
    return client
