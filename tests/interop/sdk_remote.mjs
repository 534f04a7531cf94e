// On the TypeScript SDK: `serve PORT` serves a small agent over both profiles on loopback, and
// `prompt URL TEXT` sends one prompt and prints the reply.
import { createServer } from "node:http";
import * as acp from "@agentclientprotocol/sdk";
import { createHttpStream } from "@agentclientprotocol/sdk/experimental/http-client";
import * as node from "@agentclientprotocol/sdk/experimental/node";
import { AcpServer } from "@agentclientprotocol/sdk/experimental/server";
import { createWebSocketStream } from "@agentclientprotocol/sdk/experimental/ws-client";
import { WebSocket, WebSocketServer } from "ws";

const sessions = new Map();

function getSession(sessionId) {
  if (!sessions.has(sessionId)) throw new acp.RequestError(-32002, "Not found", { sessionId });
  return sessions.get(sessionId);
}

async function runTurn({ params: { sessionId, prompt }, client }) {
  const session = getSession(sessionId);
  const cancellation = new Promise((resolve) => (session.cancel = () => resolve("cancelled")));
  const text = prompt.map((block) => block.text ?? "").join("");
  const buildChunk = (sessionUpdate, text) => ({ sessionUpdate, content: { type: "text", text } });
  session.history.push(buildChunk("user_message_chunk", text));
  for (const part of ["Hello. ", "You said: ", text]) {
    const update = buildChunk("agent_message_chunk", part);
    session.history.push(update);
    await client.notify("session/update", { sessionId, update });
  }
  if (text.includes("permission")) {
    const options = [{ optionId: "yes", name: "Allow", kind: "allow_once" }];
    const toolCall = { toolCallId: crypto.randomUUID(), status: "completed" };
    await client.request("session/request_permission", { sessionId, toolCall, options });
  }
  return { stopReason: text.includes("stall") ? await cancellation : "end_turn" };
}

function serveAgent(port) {
  const agent = acp
    .agent({ name: "sdk-agent" })
    .onRequest("initialize", () => ({
      protocolVersion: 1,
      agentCapabilities: { loadSession: true },
    }))
    .onRequest("session/new", () => {
      const sessionId = crypto.randomUUID();
      sessions.set(sessionId, { history: [] });
      return { sessionId };
    })
    .onRequest("session/load", async ({ params: { sessionId }, client }) => {
      for (const update of getSession(sessionId).history) {
        await client.notify("session/update", { sessionId, update });
      }
      return {};
    })
    .onRequest("session/prompt", runTurn)
    .onNotification("session/cancel", ({ params }) => sessions.get(params.sessionId)?.cancel?.());
  const server = new AcpServer({ agent });
  const sockets = new WebSocketServer({ noServer: true });
  createServer(node.createNodeHttpHandler(server))
    .on("upgrade", node.createNodeWebSocketUpgradeHandler(server, sockets))
    .listen(Number(port), "127.0.0.1");
}

async function sendPrompt(url, text) {
  const stream = url[0] === "w" ? createWebSocketStream(url, { WebSocket }) : createHttpStream(url);
  await acp
    .client({ name: "sdk-client" })
    .onNotification("session/update", ({ params: { update } }) => {
      if (update.sessionUpdate === "agent_message_chunk") process.stdout.write(update.content.text);
    })
    .onRequest("session/request_permission", ({ params }) => ({
      outcome: { outcome: "selected", optionId: params.options[0].optionId },
    }))
    .connectWith(stream, async (agent) => {
      await agent.request("initialize", { protocolVersion: 1 });
      const { sessionId } = await agent.request("session/new", { cwd: process.cwd(), mcpServers: [] });
      const result = await agent.request("session/prompt", { sessionId, prompt: [{ type: "text", text }] });
      console.log(` [${result.stopReason}]`);
    });
}

const [mode, ...args] = process.argv.slice(2);
await { serve: serveAgent, prompt: sendPrompt }[mode](...args);
