// Emulates both OpenCode versions: loads the plugin, and runs one hook for each line of JSON.
import { readFileSync } from "node:fs";
import { createInterface } from "node:readline";

const [path, directory] = process.argv.slice(2);
const plugin = await import(`data:text/javascript;base64,${readFileSync(path).toString("base64")}`);
const serverUrl = new URL("http://localhost:4096");
const hooks = await plugin.default.server({ directory, worktree: "/", serverUrl });
const v2Hooks = {};
const cleanUp = await plugin.default.setup({
  location: { directory, project: { directory } },
  session: { hook: async (name, callback, filter) => (v2Hooks[name] = { callback, filter }) },
});

// OpenCode 1 shares these objects between its workspaces.
const deepFreeze = (value) => JSON.parse(JSON.stringify(value), (_, item) => Object.freeze(item));

const actions = {
  shape: () => [Object.keys(plugin), Object.keys(plugin.default), Object.keys(hooks), hooks.auth],
  async config(config) {
    config.provider &&= deepFreeze(config.provider);
    await hooks.config(config);
    return config;
  },
  async headers(providerID) {
    const output = { headers: {} };
    await hooks["chat.headers"]({ model: { providerID } }, output);
    return output.headers;
  },
  async v2Request([providerID, baseURL]) {
    const { callback, filter } = v2Hooks["model.request"];
    const request = { baseURL, headers: {} };
    if ((filter?.providerID ?? providerID) === providerID) await callback(request);
    return request;
  },
  v2Unload: async () => (await cleanUp()) ?? null,
  key: (stored) => hooks.auth.loader(async () => stored),
};

for await (const line of createInterface({ input: process.stdin })) {
  const [action, argument] = JSON.parse(line);
  const result = Promise.resolve(actions[action](argument));
  console.log(JSON.stringify(await result.catch((error) => error.message)));
}
