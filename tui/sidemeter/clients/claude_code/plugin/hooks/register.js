// sidemeter's hands inside Claude Code. It copies figures to a file and carries out stop requests;
// every decision is made in Python. It sends no model request and adds nothing to the context.
// No call may throw into Claude Code: a failure goes into the report, where sidemeter shows it.

const VERSION = 2
const POLL_MS = 250
const POLLS_A_REPORT = 4
const POLLS_A_BREAKDOWN = 240
const POLLS_A_LISTING = 120
const LONGEST_REQUEST_MS = 10_000
const SHORTEST_PAUSE_MS = 5000
const PAUSES_KEPT = 16
const ENDED = ['completed', 'failed', 'killed']

export function register(on) {
  const state = {
    run: Math.random().toString(36).slice(2),
    polls: 0,
    polledAt: Date.now(),
    busy: false,
    answers: {},
    faults: {},
    agents: [],
    fullIds: {},
    workflowOf: {},
    pauses: [],
    listingDue: true,
  }

  on('session.start', async ($, e, next) => {
    try {
      state.folder = `${$.plugin.root}/../../sidemeter`
      state.polledAt = Date.now()
      // Setup makes the folder, owner-only. Writing without it would make one that others can read.
      if (await $.fs.exists(`${state.folder}/stops`)) $.clock.every(POLL_MS, () => poll($, state))
    } catch {}
    return next(e)
  })

  // The next three only watch: each passes its event on, and the answer back, unchanged.
  on('tool.call', { tool: ['CronCreate', 'CronDelete', 'ScheduleWakeup'] }, async ($, e, next) => {
    const result = await next(e)
    state.listingDue = true
    return result
  })

  on('agent.spawn', async ($, e, next) => {
    const result = await next(e)
    if (e.workflow && result?.agentId) state.workflowOf[result.agentId] = e.workflow.runId
    return result
  })

  on('turn.complete', ($, e, next) => {
    if (e.agentId) delete state.workflowOf[e.agentId]
    else if (state.schedules?.jobs.length) state.listingDue = true
    return next(e)
  })
}

async function poll($, state) {
  notePause(state)
  if (state.busy) return
  state.busy = true
  // With nothing to stop, once a second is enough, and an idle session stays cheap.
  const due = state.polls % POLLS_A_REPORT === 0
  const stopped = (due || hasSomethingToStop(state)) && (await attempt(state, 'stopping', () => carryOutStops($, state)))
  if (stopped || due) await attempt(state, 'reporting', () => report($, state))
  state.polls += 1
  state.busy = false
}

// Time that this process spent asleep or frozen is not idleness.
function notePause(state) {
  const now = Date.now()
  if (now - state.polledAt > SHORTEST_PAUSE_MS) state.pauses = [...state.pauses, [state.polledAt, now]].slice(-PAUSES_KEPT)
  state.polledAt = now
}

function hasSomethingToStop({ agents, workflowOf, schedules }) {
  return agents.some(({ status }) => !ENDED.includes(status)) || Object.keys(workflowOf).length || schedules?.jobs.length
}

async function attempt(state, what, work) {
  try {
    const result = await work()
    delete state.faults[what]
    return result
  } catch (error) {
    state.faults[what] = String(error).slice(0, 200)
  }
}

async function carryOutStops($, state) {
  // A request is named for one load of the plugin, is answered once, and expires within seconds.
  const files = await $.fs.list(`${state.folder}/stops`)
  const names = files.map((file) => file.name).filter((name) => name.startsWith(`${state.run}-`))
  for (const name of names.filter((name) => !(name in state.answers))) {
    const answers = (state.answers[name] = {})
    const request = JSON.parse(await $.fs.read(`${state.folder}/stops/${name}`))
    const left = request.expires - Date.now()
    if (!(left > 0 && left <= LONGEST_REQUEST_MS)) continue
    for (const id of request.schedules ?? []) {
      answers[id] = await refusalOf(() => $.tool.call({ tool: 'CronDelete', id }))
      state.listingDue = true
    }
    for (const id of request.agents) {
      answers[id] = await refusalOf(() => $.tool.call({ tool: 'TaskStop', task_id: state.fullIds[id] ?? id }))
    }
  }
  for (const name in state.answers) if (!names.includes(name)) delete state.answers[name]
  return names.length > 0 // while one waits for its confirmation, each poll reports
}

async function refusalOf(call) {
  try {
    const result = await call()
    return String(result?.deny ?? (result?.isError ? result.text : '')).slice(0, 200)
  } catch (error) {
    return String(error).slice(0, 200)
  }
}

async function report($, state) {
  const session = await $.session.id()
  if (session !== state.session) Object.assign(state, { session, usage: undefined, context: undefined, listingDue: true })
  await attempt(state, 'listing agents', () => readAgents($, state))
  await attempt(state, 'reading usage', () => readUsage($, state))
  await readSchedules($, state)
  if (!state.context || state.polls % POLLS_A_BREAKDOWN === 0) {
    await attempt(state, 'reading the context', () => readContext($, state))
  }
  if (session !== (await $.session.id())) return // /clear came between the reads
  const workflows = {}
  for (const [agent, run] of Object.entries(state.workflowOf)) workflows[run] = [...(workflows[run] ?? []), agent]
  const { run, agents, schedules, pauses, usage, context, answers, faults } = state
  const body = { version: VERSION, session, run, agents, workflows, schedules, pauses, usage, context, answers, faults }
  const text = JSON.stringify(body)
  if (text === state.written || !(await $.fs.exists(`${state.folder}/stops`))) return
  await $.fs.write(`${state.folder}/reports/${session}.json`, JSON.stringify({ at: Date.now(), ...body }))
  state.written = text
}

async function readAgents($, state) {
  const listed = await $.agent.list()
  state.fullIds = {}
  state.agents = listed.map((agent) => {
    // /subtask and forked skills make a description of what was typed, and older clients an id too.
    const isTyped = agent.type === 'fork' || agent.description?.startsWith('/')
    const id = agent.teammateId ? agent.id : agent.id.replace(/^a.+-([0-9a-f]{16})$/, 'a$1')
    const status = isTyped && agent.status === 'idle' ? 'completed' : agent.status // nothing will wake it by itself
    const known = state.agents.find((each) => each.id === id && each.status === status)
    state.fullIds[id] = agent.id
    return {
      id,
      status,
      since: known?.since ?? Date.now(),
      description: isTyped ? undefined : agent.description,
      label: agent.label === agent.description ? undefined : agent.label,
      teammate: Boolean(agent.teammateId),
      cost: agent.cost?.usd,
    }
  })
}

// Listing is a tool call, which the user's hooks and telemetry see, so it is made only when the list may have changed.
async function readSchedules($, state) {
  const escMayCancel = state.schedules?.jobs.some(({ recurring }) => !recurring)
  if (!(state.listingDue || (escMayCancel && state.polls % POLLS_A_LISTING === 0))) return
  state.listingDue = false
  try {
    const at = Date.now()
    const { jobs } = (await $.tool.call({ tool: 'CronList' })).result
    const withoutPrompt = ({ id, cron, humanSchedule, recurring, nextFireAt }) => ({ id, cron, humanSchedule, recurring, nextFireAt })
    state.schedules = { at, jobs: jobs.map(withoutPrompt) }
  } catch {
    state.schedules = undefined // scheduling can be switched off, which is no fault
  }
}

async function readUsage($, state) {
  const { cost, startedAt, rateLimits } = await $.session.usage()
  const limits = rateLimits.map(({ kind, percentUsed, resetsAt }) => ({ kind, percentUsed, resetsAt }))
  // A resumed session's count does not start from nothing, and two processes can take up the same one.
  const first = state.usage?.first ?? [Date.now(), cost.usd]
  // Limits come with a reply. Without one they are old news, even in the new session that /clear starts.
  const isFresh = JSON.stringify(limits) !== state.limits || cost.usd > (state.usage?.cost ?? cost.usd)
  if (isFresh) Object.assign(state, { limits: JSON.stringify(limits), limitsAt: Date.now() })
  const figures = { cost: cost.usd, startedAt, limits, limitsAt: state.limitsAt, first }
  const at = state.usage?.at
  if (JSON.stringify({ ...figures, at }) !== JSON.stringify(state.usage)) state.usage = { ...figures, at: Date.now() }
}

async function readContext($, state) {
  // 'summary' is worked out locally. 'full' would send requests.
  const { breakdown } = (await $.session.usage({ breakdown: 'summary' })).context
  const { categories, memoryFiles, isAutoCompactEnabled, autoCompactThreshold } = breakdown
  state.context = {
    compactsAt: isAutoCompactEnabled ? autoCompactThreshold : undefined,
    categories: categories.filter(({ kind }) => kind === 'used').map(({ name, tokens }) => ({ name, tokens })),
    files: memoryFiles.map(({ path, tokens }) => ({ name: path, tokens })),
  }
}
