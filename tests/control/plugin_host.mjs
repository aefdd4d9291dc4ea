// Runs the real plugin against a stand-in for Claude Code: node plugin_host.mjs PLUGIN_FOLDER SESSION AGENTS_JSON MODE
import fs from 'node:fs'

const [root, session, listed, mode] = process.argv.slice(2)
const agents = JSON.parse(listed).map((id) => ({ id, status: 'running' }))
const source = fs.readFileSync(`${root}/hooks/register.js`, 'utf8')
const { register } = await import(`data:text/javascript,${encodeURIComponent(source)}`)
const breakdown = { categories: [{ name: 'System prompt', tokens: 2400, kind: 'used' }], memoryFiles: [] }
const rateLimits = [{ kind: 'five_hour', percentUsed: 62, resetsAt: new Date(Date.now() + 3.6e6).toISOString() }]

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
    async call({ task_id }) {
      console.log(task_id)
      if (mode === 'refuses') throw new Error('TaskStop is not allowed')
      const after = { ignores: 'running', renamed: 'in_progress', late: 'completed' }[mode] ?? 'killed'
      agents.find(({ id }) => id === task_id).status = after
      return {}
    },
  },
}
register((_, handler) => handler($, {}, () => {}))
