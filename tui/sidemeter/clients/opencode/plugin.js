// sidemeter's hands inside OpenCode. It notes which sessions are busy and carries out stop requests;
// every decision is made in Python. It touches no model request, and nothing in it may throw into OpenCode.

import { existsSync, readdirSync, readFileSync, renameSync, rmSync, writeFileSync } from 'node:fs'
import { homedir } from 'node:os'
import { join } from 'node:path'

const POLL_MS = 100
const LONGEST_REQUEST_MS = 10_000

export const Sidemeter = async ({ client }) => {
  const folder = join(process.env.XDG_DATA_HOME || join(homedir(), '.local', 'share'), 'opencode', 'sidemeter')
  // Setup makes the folder, owner-only. Writing without it would make one that others can read.
  if (!existsSync(join(folder, 'stops'))) return {}
  const run = Math.random().toString(36).slice(2)
  const state = { client, folder, run, sessions: {}, asking: new Map(), answers: {}, timer: null }
  report(state)
  return { event: async ({ event }) => note(state, event) }
}

function note(state, { type, properties }) {
  try {
    if (type === 'session.status') {
      if (state.sessions[properties.sessionID] === properties.status.type) return
      state.sessions[properties.sessionID] = properties.status.type
      for (const [id, session] of state.asking) if (state.sessions[session] === 'idle') state.asking.delete(id)
      pollWhileBusy(state)
    } else if (type === 'permission.asked') state.asking.set(properties.id, properties.sessionID)
    else if (type === 'permission.replied') state.asking.delete(properties.requestID)
    else return
    report(state)
  } catch {}
}

// With nothing to stop, an idle OpenCode stays idle.
function pollWhileBusy(state) {
  const isBusy = Object.values(state.sessions).some((status) => status !== 'idle')
  if (isBusy && !state.timer) state.timer = setInterval(() => carryOutStops(state).catch(() => {}), POLL_MS).unref()
  if (!isBusy && state.timer) {
    clearInterval(state.timer)
    state.timer = null
    carryOutStops(state).catch(() => {})
  }
}

async function carryOutStops(state) {
  const stops = join(state.folder, 'stops')
  for (const name of readdirSync(stops).filter((name) => name.startsWith(`${state.run}-`))) {
    const { sessions, expires } = JSON.parse(readFileSync(join(stops, name), 'utf8'))
    rmSync(join(stops, name))
    const left = expires - Date.now()
    if (!(left > 0 && left <= LONGEST_REQUEST_MS)) continue
    // All are judged before any is aborted, since aborting a parent ends its agents too.
    const answers = await Promise.all(sessions.map(async (id) => [id, await abort(state, id)]))
    state.answers[name] = Object.fromEntries(answers)
    setTimeout(() => delete state.answers[name], LONGEST_REQUEST_MS).unref()
    report(state)
  }
}

async function abort(state, id) {
  if ((state.sessions[id] ?? 'idle') === 'idle') return 'idle'
  try {
    const { error } = await state.client.session.abort({ path: { id } })
    return error ? String(error.name ?? 'an error') : ''
  } catch (error) {
    return String(error?.name ?? 'an error')
  }
}

function report({ folder, run, sessions, asking, answers }) {
  try {
    const path = join(folder, 'reports', `${process.pid}-${run}.json`)
    const body = { pid: process.pid, run, at: Date.now(), sessions, asking: [...asking.values()], answers }
    writeFileSync(`${path}.draft`, JSON.stringify(body))
    renameSync(`${path}.draft`, path)
  } catch {}
}
