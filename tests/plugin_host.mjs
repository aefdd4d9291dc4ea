// Runs the real plugin against a stand-in for Claude Code: node plugin_host.mjs PLUGIN_FOLDER SESSION FLEET_JSON MODE
// It prints the id of each thing that it is asked to stop.
import fs from 'node:fs'
import path from 'node:path'

const [root, session, described, mode] = process.argv.slice(2)
const fleet = { agents: [], jobs: [], runs: {}, ...JSON.parse(described) }
let agents = fleet.agents.map((agent) => ({ status: 'running', ...agent }))
let { jobs } = fleet
const source = fs.readFileSync(`${root}/hooks/register.js`, 'utf8')
const { register } = await import(`data:text/javascript,${encodeURIComponent(source)}`)
const breakdown = { categories: [{ name: 'System prompt', tokens: 2400, kind: 'used' }], memoryFiles: [] }
const rateLimits = [{ kind: 'five_hour', percentUsed: 62, resetsAt: new Date(Date.now() + 3.6e6).toISOString() }]

function append(name, document) {
  const file = `${root}/../../projects/-home-dev-shop/${session}/${name}`
  fs.mkdirSync(path.dirname(file), { recursive: true })
  fs.appendFileSync(file, `${JSON.stringify(document)}\n`)
}

function stop(id) {
  const agent = agents.find((each) => each.id === id)
  const [runId, run] = Object.entries(fleet.runs).find(([, { task, agents }]) => [task, ...agents].includes(id)) ?? []
  if (run?.task === id) append(`workflows/${runId}.json`, { runId, taskId: id, status: 'killed' })
  else if (run) append(`subagents/workflows/${runId}/journal.jsonl`, { type: 'failed', agentId: id })
  else if (!agent) jobs = jobs.filter((job) => job.id !== id)
  else if (agent.teammateId) agents = agents.filter((each) => each !== agent)
  else agent.status = { renamed: 'in_progress', late: 'completed' }[mode] ?? 'killed'
}

const $ = {
  plugin: { root },
  clock: { every: (ms, work) => setInterval(work, ms / 5) },
  fs: {
    exists: async (path) => fs.existsSync(path),
    list: async (path) => fs.readdirSync(path).map((name) => ({ name })),
    read: async (path) => fs.readFileSync(path, 'utf8'),
    write: async (path, text) => fs.writeFileSync(path, text),
  },
  agent: { list: async () => agents },
  session: {
    id: async () => session,
    usage: async () => (mode === 'changed' ? {} : { cost: { usd: 5 }, startedAt: 1, rateLimits, context: { breakdown } }),
  },
  tool: {
    async call({ tool, task_id, id = task_id }) {
      if (tool === 'CronList') return { result: { jobs } }
      console.log(id)
      if (mode === 'refuses') throw new Error('TaskStop is not allowed')
      if (mode !== 'ignores') stop(id)
      return {}
    },
  },
}
register((event, handler) => event === 'session.start' && handler($, {}, () => {}))
