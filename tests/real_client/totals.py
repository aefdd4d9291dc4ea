"""Holding sidemeter's report against what a scripted model billed."""

import pytest
from genai_prices import Usage, calc_price

TOKENS = ("input", "output", "cache_read", "cache_write")


def list_price(request):
    usage = Usage(
        input_tokens=request["input"] + request["cache_read"] + request["cache_write"],
        cache_read_tokens=request["cache_read"],
        cache_write_tokens=request["cache_write"],
        output_tokens=request["output"],
    )
    return float(calc_price(usage, request["model"]).total_price)


def sums_of(requests):
    return {
        "requests": len(requests),
        "cost_usd": pytest.approx(sum(map(list_price, requests)), abs=1e-5),
        "cache_misses": sum(request["miss"] for request in requests),
        "pending_requests": 0,
        "lost_requests": 0,
    } | {f"{kind}_tokens": sum(request[kind] for request in requests) for kind in TOKENS}


def assert_totals_equal(run, billed, names):
    """In all, and for each agent. `names` gives the scenario's name for each of sidemeter's."""
    wanted = {"total": sums_of(billed)}
    wanted |= {shown: sums_of([each for each in billed if each["agent"] == name]) for shown, name in names.items()}

    def reported():
        report = run.report("agent")
        rows = {"total": report["total"]} | {row["name"]: row for row in report["rows"]}
        return {name: {field: rows.get(name, {}).get(field) for field in sums} for name, sums in wanted.items()}

    run.settles(reported, wanted)
