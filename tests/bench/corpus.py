"""Deterministic synthetic Claude Code transcript corpus; prints the true totals as JSON.

    python -m tests.bench.corpus OUT_CONFIG_DIR [--requests 150000] [--seed 1] [--days 30] [--end ISO]

Same arguments give the same bytes. Traps that a reader has to get right:
  * one response is split over 1-3 lines that share message.id + requestId
  * in subagent files only the LAST of those lines has the final output_tokens
  * about 5% of sessions start with a copy of an earlier session's first requests (resume)
  * main threads write the 1-hour cache (2x input price), subagents the 5-minute one (1.25x)
  * planted cache misses: after a gap longer than the TTL, or with no gap (prefix changed)
The shape is modelled, not captured from a real client.
"""

import argparse
import json
import os
import random
import re
import uuid
from collections import Counter
from datetime import UTC, datetime

PRICES = {"claude-opus-4-6": (5, 25), "claude-sonnet-4-6": (3, 15), "claude-haiku-4-5-20251001": (1, 5)}
B62 = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
WORDS = re.split(
    " ",
    'def return self import class if else for in None True value result config path "name" '
    "request error test assert data index items = == ( ) { } : , -> # é → \\n usage",
)
dump = json.JSONEncoder(separators=(",", ":"), ensure_ascii=False).encode


def iso(t):
    return datetime.fromtimestamp(t, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


class Corpus:
    def __init__(self, seed, end):
        self.r, self.end = random.Random(seed), end
        self.pool = "\n".join(
            "    " * self.r.randrange(3) + " ".join(self.r.choices(WORDS, k=self.r.randint(4, 16)))
            for _ in range(40000)
        )
        self.total, self.by_kind = Counter(), {"main": Counter(), "subagent": Counter()}

    def text(self, n):
        i = self.r.randrange(len(self.pool) - n)
        return self.pool[i : i + n]

    def uid(self):
        return str(uuid.UUID(int=self.r.getrandbits(128), version=4))

    def tok(self, prefix):
        return prefix + "".join(self.r.choices(B62, k=22))

    def chain(self, cwd, sid, agent, model, t, n):
        """One conversation; returns (one list of records per request, end time)."""
        r, parent, out = self.r, None, []
        ttl, kind = (300, "subagent") if agent else (3600, "main")

        def rec(typ, message, **extra):
            nonlocal parent
            d = {
                "parentUuid": parent,
                "isSidechain": bool(agent),
                "userType": "external",
                "cwd": cwd,
                "sessionId": sid,
                "version": "2.1.200",
                "gitBranch": "main",
                **({"agentId": agent} if agent else {}),
                "type": typ,
                "message": message,
                **extra,
                "uuid": self.uid(),
                "timestamp": iso(t),
            }
            parent = d["uuid"]
            return d

        cached, grow, prompt = 0, r.randint(12000, 30000), True
        for i in range(n):
            miss = None
            if cached + grow > 180000:  # context reset; stays under 200k so no long-context price applies
                cached, grow = 0, r.randint(20000, 35000)
                self.total["context_resets"] += 1
            elif i and r.random() < 0.01:
                miss = r.choice(("ttl", "prefix"))
            t += ttl + r.uniform(60, 600) if miss == "ttl" else r.uniform(2, 25)
            if t > self.end - 10:
                break
            recs = [rec("user", {"role": "user", "content": self.text(r.randint(40, 400))})] if prompt else []
            read, write = (0, cached + grow) if miss else (cached, grow)
            cached += grow
            inp, outp = r.randint(1, 12), 20 + min(int(r.lognormvariate(5.5, 1)), 8000)
            mid, rid, tid = self.tok("msg_01"), self.tok("req_01"), self.tok("toolu_01")
            prompt = not agent and r.random() < 0.08
            path = f"{cwd}/src/m{r.randrange(200)}.py"
            blocks = []
            if r.random() < 0.3:
                blocks.append(
                    {"type": "thinking", "thinking": self.text(r.randint(40, 300)), "signature": self.tok("Eu")}
                )
            if prompt or r.random() < 0.4:
                blocks.append({"type": "text", "text": self.text(r.randint(30, 200))})
            if not prompt:
                blocks.append({"type": "tool_use", "id": tid, "name": "Read", "input": {"file_path": path}})
            first_out = outp
            for j, block in enumerate(blocks):
                last = j == len(blocks) - 1
                shown = outp if last or not agent else r.randint(1, 8)
                first_out = shown if j == 0 else first_out
                t += r.uniform(0.1, 1.5)
                usage = {
                    "input_tokens": inp,
                    "cache_creation_input_tokens": write,
                    "cache_read_input_tokens": read,
                    "cache_creation": {
                        "ephemeral_5m_input_tokens": write if agent else 0,
                        "ephemeral_1h_input_tokens": 0 if agent else write,
                    },
                    "output_tokens": shown,
                    "service_tier": "standard",
                }
                recs.append(
                    rec(
                        "assistant",
                        {
                            "model": model,
                            "id": mid,
                            "type": "message",
                            "role": "assistant",
                            "content": [block],
                            "stop_reason": ("end_turn" if prompt else "tool_use") if last else None,
                            "stop_sequence": None,
                            "usage": usage,
                        },
                        requestId=rid,
                    )
                )
            body = "" if prompt else self.text(min(int(r.lognormvariate(6.85, 1.2)) + 20, 200000))
            if not prompt:
                t += r.uniform(0.05, 2)
                recs.append(
                    rec(
                        "user",
                        {"role": "user", "content": [{"tool_use_id": tid, "type": "tool_result", "content": body}]},
                        toolUseResult={"type": "text", "file": {"filePath": path, "content": body}},
                    )
                )
            grow = min(outp + len(body) // 4 + 50, 60000)
            pi, po = PRICES[model]
            base = pi * (inp * 100 + read * 10) + po * outp * 100  # hundredths of a micro-dollar
            row = Counter(
                requests=1,
                input=inp,
                output=outp,
                cache_write=write,
                cache_read=read,
                cost=base + pi * write * (125 if agent else 200),
            )
            self.by_kind[kind].update(row)
            self.total.update(row)
            self.total.update(
                wrong_output_if_first_line_wins=first_out, wrong_cost_if_1h_priced_as_5m=base + pi * write * 125
            )
            if miss:
                self.total["planted_miss_" + miss] += 1
            out.append(recs)
        return out, t

    def write(self, path, groups, mtime):
        os.makedirs(os.path.dirname(path), exist_ok=True)
        with open(path, "wb") as f:
            for recs in groups:
                for d in recs:
                    line = (dump(d) + "\n").encode()
                    f.write(line)
                    self.total.update(
                        lines=1, bytes=len(line), bytes_tool_result=len(line) if "toolUseResult" in d else 0
                    )
        self.total["files"] += 1
        os.utime(path, (min(mtime, self.end),) * 2)


def main():
    ap = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    ap.add_argument("out")
    ap.add_argument("--requests", type=int, default=150000)
    ap.add_argument("--seed", type=int, default=1)
    ap.add_argument("--days", type=float, default=30)
    ap.add_argument("--end", default="2027-01-02T06:50:00+00:00")
    a = ap.parse_args()
    end = datetime.fromisoformat(a.end).timestamp()
    g = Corpus(a.seed, end)
    r, previous = g.r, {}

    def left():
        return a.requests - g.total["requests"]

    while left():
        cwd = f"/home/dev/proj{r.randrange(12)}"
        folder, sid = os.path.join(a.out, "projects", cwd.replace("/", "-")), g.uid()
        start = end - 600 - (a.days * 86400 - 600) * left() / a.requests
        groups, t = g.chain(cwd, sid, None, r.choice(list(PRICES)[:2]), start, min(left(), r.randint(20, 280)))
        copied = []
        if cwd in previous and r.random() < 0.05:
            copied = [[{**d, "sessionId": sid} for d in recs] for recs in previous[cwd]]
            g.total["requests_copied_by_resume"] += len(copied)
        previous[cwd] = groups[:20]
        g.write(f"{folder}/{sid}.jsonl", copied + groups, t)
        g.total["sessions"] += 1
        for _ in range(r.randint(0, 6)):
            agent = f"a{r.getrandbits(64):016x}"
            sub, t2 = g.chain(
                cwd,
                sid,
                agent,
                r.choice(list(PRICES)),
                r.uniform(start, min(t, end - 60)),
                min(left(), r.randint(5, 60)),
            )
            if sub:
                g.write(f"{folder}/{sid}/subagents/agent-{agent}.jsonl", sub, t2)
                with open(f"{folder}/{sid}/subagents/agent-{agent}.meta.json", "w") as f:
                    f.write(
                        dump(
                            {
                                "agentType": r.choice(("Explore", "general-purpose", "Plan")),
                                "description": "task " + agent[:5],
                            }
                        )
                    )
                g.total["subagents"] += 1

    def usd(c):
        return {k: round(v / 1e8, 4) if "cost" in k else v for k, v in sorted(c.items())}

    print(json.dumps({"args": vars(a), "total": usd(g.total), **{k: usd(v) for k, v in g.by_kind.items()}}, indent=1))


if __name__ == "__main__":
    main()
