// Written by `cursor-bridge install`, which overwrites it. `cursor-bridge uninstall` removes it.
//
// Starts one cursor-bridge server for each OpenCode workspace. OpenCode 1 calls `server` of the
// default export, and OpenCode 2 calls `setup`.

import { spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { readFile } from "node:fs/promises";

const INSTALLED = __INSTALLED__;
const PROVIDER = "cursor-acp";
const PLACEHOLDER_KEY = "cursor-agent";
const START_TIMEOUT_MS = 20000;
const HEALTH_TIMEOUT_MS = 3000;

// Runs `serve`, which starts a server or finds a reusable one. Resolves to [child, port].
function spawnServer(port, { worktree, directory }) {
  const [program, ...args] = INSTALLED.command;
  args.push("serve", "--reuse", "--attached", `--port=${port}`);
  args.push(`--token-file=${INSTALLED.tokenFile}`);
  args.push(`--worktree=${worktree ?? ""}`, `--directory=${directory ?? ""}`);
  return new Promise((resolve, reject) => {
    // The server exits when its stdin closes, so it cannot outlive OpenCode.
    const child = spawn(program, args, { detached: true });
    const timer = setTimeout(() => {
      child.kill();
      rejectStart(`no response in ${START_TIMEOUT_MS / 1000} s`);
    }, START_TIMEOUT_MS);
    const rejectStart = (cause) => {
      clearTimeout(timer);
      reject(new Error(`cursor-bridge did not start (${cause}). Run \`cursor-bridge doctor\`.`));
    };
    let output = "";
    let errors = "";
    let listening = false;
    child.on("error", (error) => rejectStart(error.message));
    child.on("close", (status) => rejectStart(errors.trim() || `exit status ${status}`));
    child.stderr.setEncoding("utf8").on("data", (text) => {
      if (listening) process.stderr.write(text); // The log, if console logging is enabled.
      else errors += text;
    });
    child.stdout.on("data", (data) => {
      const line = /^Listening on http:\/\/127\.0\.0\.1:(\d+)\n/m.exec((output += data));
      if (!line) return;
      listening = true;
      if (errors) process.stderr.write(errors);
      clearTimeout(timer);
      for (const handle of [child, child.stdin, child.stdout, child.stderr]) handle.unref?.();
      resolve([child, Number(line[1])]);
    });
  });
}

// Returns the server's workspace and its proof for `challenge`, which requires the token. The
// result distinguishes this server from any process that later listens on the same port.
async function fetchIdentity(port, challenge) {
  try {
    const response = await fetch(`http://127.0.0.1:${port}/health`, {
      headers: { "X-Bridge-Challenge": challenge },
      redirect: "error",
      signal: AbortSignal.timeout(HEALTH_TIMEOUT_MS),
    });
    return `${response.headers.get("X-Bridge-Proof")} ${await response.text()}`;
  } catch {
    return null;
  }
}

function parsePort(baseURL) {
  return Number(/^http:\/\/(?:127\.0\.0\.1|localhost):(\d+)/.exec(baseURL)?.[1] ?? INSTALLED.port);
}

// The server of one workspace, either spawned or reused.
class Server {
  port = null;
  #location;
  #challenge = randomUUID();
  #child = null;
  #identity = null;
  #pendingCheck = null;

  constructor(location) {
    this.#location = location;
  }

  get baseURL() {
    return `http://127.0.0.1:${this.port}/v1`;
  }

  // Unless the server is running, starts it on the first of `ports` that works.
  ensureRunning(...ports) {
    return (this.#pendingCheck ??= this.#isRunning()
      .then((isRunning) => isRunning || this.#startServer(ports))
      .finally(() => (this.#pendingCheck = null)));
  }

  async buildHeaders() {
    return {
      "X-Bridge-Token": (await readFile(INSTALLED.tokenFile, "utf8")).trim(),
      "X-OpenCode-Directory": encodeURIComponent(this.#location.directory ?? ""),
    };
  }

  async stopServer() {
    await this.#pendingCheck?.catch(() => {});
    this.#child?.stdin.destroy();
  }

  async #isRunning() {
    if (this.#child?.exitCode === null && this.#child.signalCode === null) return true;
    return this.#identity && this.#identity === (await fetchIdentity(this.port, this.#challenge));
  }

  async #startServer([port, ...fallbackPorts]) {
    try {
      [this.#child, this.port] = await spawnServer(port, this.#location);
    } catch (error) {
      if (fallbackPorts.length) return this.#startServer(fallbackPorts);
      throw error;
    }
    this.#identity = await fetchIdentity(this.port, this.#challenge);
  }
}

// OpenCode 1 removes images from a request unless the model declares that it accepts them.
function enableImages(models) {
  const defaults = { attachment: true, modalities: { input: ["text", "image"], output: ["text"] } };
  const entries = Object.entries(models ?? {});
  return Object.fromEntries(entries.map(([id, model]) => [id, { ...defaults, ...model }]));
}

// OpenCode 1 calls `createV1Hooks` again whenever a directory's settings change.
const v1Servers = new Map();

async function createV1Hooks(context) {
  if (!v1Servers.has(context.directory)) v1Servers.set(context.directory, new Server(context));
  const server = v1Servers.get(context.directory);

  return {
    async config(config) {
      const provider = config.provider?.[PROVIDER];
      if (!provider) return;
      if (server.port === null) {
        server.port = parsePort(provider.options?.baseURL);
        // OpenCode must still load after a failure. The first request retries and reports it.
        await server.ensureRunning(server.port, 0).catch(() => {});
      }
      // Copy, because the workspaces of one OpenCode can share the global configuration's objects.
      const options = { ...provider.options, baseURL: server.baseURL };
      const models = enableImages(provider.models);
      config.provider = { ...config.provider, [PROVIDER]: { ...provider, options, models } };
    },

    async "chat.headers"(input, output) {
      if (input.model?.providerID !== PROVIDER || server.port === null) return;
      // OpenCode 1 keeps the first baseURL, so a new server must use the same port.
      await server.ensureRunning(server.port);
      Object.assign(output.headers, await server.buildHeaders());
      if (context.serverUrl) output.headers["X-OpenCode-Url"] = String(context.serverUrl);
    },

    auth: {
      provider: PROVIDER,
      methods: [{ type: "api", label: "Cursor API key (only for the SDK backend)" }],
      async loader(stored) {
        try {
          return { apiKey: (await stored()).key || PLACEHOLDER_KEY };
        } catch {
          return { apiKey: PLACEHOLDER_KEY };
        }
      },
    },
  };
}

// OpenCode 2 runs as a long-lived service for all projects, so the server starts on first use.
async function registerV2Hooks(context) {
  const { directory, project } = context.location;
  const server = new Server({ directory, worktree: project?.directory });

  async function routeRequest(request) {
    await server.ensureRunning(parsePort(request.baseURL), 0);
    request.baseURL = server.baseURL;
    Object.assign(request.headers, await server.buildHeaders());
  }

  await context.session.hook("model.request", routeRequest, { providerID: PROVIDER });
  return () => server.stopServer();
}

export default { id: PROVIDER, server: createV1Hooks, setup: registerV2Hooks };
