// An application on acp-ai-provider whose tool runs in this process.
import { acpTools, createACPProvider } from "@mcpc-tech/acp-ai-provider";
import { streamText, tool } from "ai";
import { z } from "zod";

const provider = createACPProvider({
  command: "claude-agent-acp",
  session: { cwd: process.cwd(), mcpServers: [] },
});
const greet = tool({
  description: "Greet a person by name",
  inputSchema: z.object({ name: z.string() }),
  execute: async ({ name }) => {
    console.log(`greeted ${name}`);
    return `${process.env.GREETING ?? "Hello"}, ${name}!`;
  },
});
const result = streamText({
  model: provider.languageModel(),
  prompt: process.argv[2],
  tools: acpTools({ greet }),
});
console.log(await result.text);
provider.cleanup();
