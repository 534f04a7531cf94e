// A small ACP v2 client on the official TypeScript SDK. It sends one prompt and waits for `idle`.
import { spawn } from "node:child_process";
import { Readable, Writable } from "node:stream";
import * as acp from "@agentclientprotocol/sdk/experimental/v2";

const [program, ...args] = process.argv.slice(2);
const child = spawn(program, args, { stdio: ["pipe", "pipe", "inherit"] });
const stream = acp.ndJsonStream(Writable.toWeb(child.stdin), Readable.toWeb(child.stdout));
const idle = Promise.withResolvers();
const { agent: agentMethods, client: clientMethods } = acp.methods;

await acp
  .client({ name: "sdk-v2-client" })
  .onNotification(clientMethods.session.update, ({ params }) => {
    if (params.update.state === "idle") idle.resolve();
  })
  .onRequest(clientMethods.session.requestPermission, ({ params }) => ({
    outcome: { outcome: "selected", optionId: params.options[0].optionId },
  }))
  .connectWith(stream, async (agent) => {
    const info = { name: "sdk-v2-client", version: "1.0.0" };
    await agent.request(agentMethods.initialize, { protocolVersion: acp.PROTOCOL_VERSION, info });
    const { sessionId } = await agent.request(agentMethods.session.new, { cwd: process.cwd() });
    const prompt = [{ type: "text", text: "Say hello." }];
    await agent.request(agentMethods.session.prompt, { sessionId, prompt });
    await idle.promise;
  });
child.stdin.end();
