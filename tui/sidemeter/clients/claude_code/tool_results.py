"""What a tool's result says of the work that it started or ended: agents, teammates, workflows and schedules."""

from msgspec.structs import replace

from sidemeter.clients.claude_code.schedules import WAKE_UP, schedule_events, schedule_key
from sidemeter.clients.claude_code.transcript_lines import ToolResult
from sidemeter.events import Activity, Call, Event, Label, Offered
from sidemeter.ingest.values import clean
from sidemeter.ledger.names import unlabelled


def result_events(result: ToolResult, call: Call | None, launcher: Label, at: int) -> list[Event]:
    """`launcher` is what the calling thread passes on to whatever it starts."""
    tool, session = call.tool if call else "", launcher.session
    if result.status == "teammate_spawned" and result.teammate_id:
        teammate, _, team = _text(result.teammate_id).partition("@")
        key = _text(result.agent_id) or _text(result.teammate_id)
        return [replace(launcher, thread=key, at=at, role="teammate", team=team, teammate=teammate)]
    if result.status == "async_launched" and result.run_id:
        run, name = _text(result.run_id), _text(result.workflow_name)
        label = replace(launcher, thread=run, name=name, at=at, role="workflow", task=_text(result.task_id))
        return [label, Activity(run, at, "working")]
    if result.status in ("async_launched", "completed") and (agent := unlabelled(_text(result.agent_id))):
        label = replace(launcher, thread=agent)
        if call:
            label = replace(label, default_name=call.description, reported_type=call.agent_type)
        return [label, Activity(agent, at, "finished", verdict=True)] if result.status == "completed" else [label]
    if call and tool == "CronCreate" and result.id:
        job = _text(result.id)
        return schedule_events(
            session,
            at,
            key=schedule_key(session, job),
            job=job,
            cron=call.cron,
            words=_text(result.human_schedule),
            recurring=result.recurring is True,
            next_run=result.next_fire_at,
        )
    if tool == "Skill" and (skill := _text(result.command_name)):
        return [Offered(launcher.parent or session, at, skill_used=skill)]
    if tool == "CronDelete" and result.id:
        return [Activity(schedule_key(session, _text(result.id)), at, "stopped")]
    if tool == "ScheduleWakeup":
        key = schedule_key(session, WAKE_UP)
        if result.stopped:
            return [Activity(key, at, "finished")]
        return schedule_events(
            session, at, key=key, job="", cron="", words="", recurring=False, next_run=result.scheduled_for
        )
    return []


def _text(value: object) -> str:
    """Any tool can return a field of the same name, of any type."""
    return clean(value) if isinstance(value, str) else ""
