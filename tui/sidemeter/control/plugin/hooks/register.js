// sidemeter's hands inside Claude Code. It copies figures to a file and carries out stop requests;
// every decision is made in Python. It sends no model request and adds nothing to the context.
// No call may throw into Claude Code: a failure goes into the report, where sidemeter shows it.

const POLL_MS = 250
const POLLS_A_REPORT = 4
const POLLS_A_BREAKDOWN = 240
const LONGEST_REQUEST_MS = 10_000
const ENDED = ['completed', 'failed', 'killed']

export function register(on) {
  on('session.start', async ($, e, next) => {
    try {
      const state = {
        folder: `${$.plugin.root}/../../sidemeter`,
        run: Math.random().toString(36).slice(2),
        polls: 0,
        busy: false,
        answers: {},
        faults: {},
        agents: [],
      }
      // Setup makes the folder, owner-only. Writing without it would make one that others can read.
      if (await $.fs.exists(`${state.folder}/stops`)) $.clock.every(POLL_MS, () => poll($, state))
    } catch {}
    return next(e)
  })
}

async function poll($, state) {
  if (state.busy) return
  state.busy = true
  // With nothing to stop, once a second is enough, and an idle session stays cheap.
  const due = state.polls % POLLS_A_REPORT === 0
  const anyAlive = state.agents.some(({ status }) => !ENDED.includes(status))
  const stopped = (due || anyAlive) && (await attempt(state, 'stopping', () => carryOutStops($, state)))
  if (stopped || due) await attempt(state, 'reporting', () => report($, state))
  state.polls += 1
  state.busy = false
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
  const names = files.map((file) => file.name).filter((name) => name.startsWith(`${state.run}-`) && !(name in state.answers))
  for (const name of names) {
    state.answers[name] = {}
    const request = JSON.parse(await $.fs.read(`${state.folder}/stops/${name}`))
    const left = request.expires - Date.now()
    for (const id of left > 0 && left <= LONGEST_REQUEST_MS ? request.agents : []) {
      state.answers[name][id] = await stop($, id)
    }
  }
  for (const name in state.answers) if (!files.some((file) => file.name === name)) delete state.answers[name]
  return names.length > 0
}

async function stop($, id) {
  try {
    const result = await $.tool.call({ tool: 'TaskStop', task_id: id })
    return String(result?.deny ?? (result?.isError ? result.text : '')).slice(0, 200)
  } catch (error) {
    return String(error).slice(0, 200)
  }
}

async function report($, state) {
  const session = await $.session.id()
  if (session !== state.session) Object.assign(state, { session, usage: undefined, context: undefined })
  await attempt(state, 'listing agents', () => readAgents($, state))
  await attempt(state, 'reading usage', () => readUsage($, state))
  if (!state.context || state.polls % POLLS_A_BREAKDOWN === 0) {
    await attempt(state, 'reading the context', () => readContext($, state))
  }
  if (session !== (await $.session.id())) return // /clear came between the reads
  const { run, agents, usage, context, answers, faults } = state
  const body = { session, run, agents, usage, context, answers, faults }
  const text = JSON.stringify(body)
  if (text === state.written || !(await $.fs.exists(`${state.folder}/stops`))) return
  await $.fs.write(`${state.folder}/reports/${session}.json`, JSON.stringify({ at: Date.now(), ...body }))
  state.written = text
}

async function readAgents($, state) {
  state.agents = (await $.agent.list()).map(({ id, status, description, label }) => {
    const known = state.agents.find((agent) => agent.id === id && agent.status === status)
    return { id, status, since: known?.since ?? Date.now(), description, label }
  })
}

async function readUsage($, state) {
  const { cost, startedAt, rateLimits } = await $.session.usage()
  const limits = rateLimits.map(({ kind, percentUsed, resetsAt }) => ({ kind, percentUsed, resetsAt }))
  const figures = { cost: cost.usd, startedAt, limits }
  const at = state.usage?.at
  if (JSON.stringify({ ...figures, at }) !== JSON.stringify(state.usage)) state.usage = { ...figures, at: Date.now() }
}

async function readContext($, state) {
  // 'summary' is worked out locally. 'full' would send requests.
  const { categories, memoryFiles } = (await $.session.usage({ breakdown: 'summary' })).context.breakdown
  state.context = {
    categories: categories.filter(({ kind }) => kind === 'used').map(({ name, tokens }) => ({ name, tokens })),
    files: memoryFiles.map(({ path, tokens }) => ({ name: path, tokens })),
  }
}
