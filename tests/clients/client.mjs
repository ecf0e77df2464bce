// Drives an official TypeScript MCP client: one JSON command on each line of stdin, one JSON answer on stdout.
// Usage: client.mjs URL modern|legacy|v1, with the token in TOKEN. In place of URL, a JSON array is a command for stdio.
import { createRequire } from "node:module";
import { createInterface } from "node:readline";

const require = createRequire(`${process.env.TOOLBERTH_TEST_TOOLS}/clients/`);
const [urls, era] = process.argv.slice(2);
// With a second URL, the client confirms whatever it is asked, and sends that answer there.
const [url, answerUrl] = urls.startsWith("[") ? [urls] : urls.split(" ");
const routed = (target, init) => fetch(init?.body?.includes("inputResponses") ? answerUrl : target, init);
const info = { name: "toolberth-tests", version: "1" };
const changed = Promise.withResolvers();
const requestInit = { headers: { Authorization: `Bearer ${process.env.TOKEN}` } };

async function connect() {
  if (era === "v1") {
    const { Client } = require("@modelcontextprotocol/sdk/client/index.js");
    const { StreamableHTTPClientTransport } = require("@modelcontextprotocol/sdk/client/streamableHttp.js");
    const { ToolListChangedNotificationSchema } = require("@modelcontextprotocol/sdk/types.js");
    const [client, transport] = [new Client(info), new StreamableHTTPClientTransport(new URL(url), { requestInit })];
    client.setNotificationHandler(ToolListChangedNotificationSchema, changed.resolve);
    await client.connect(transport);
    return [client, transport.protocolVersion];
  }
  const { Client, StreamableHTTPClientTransport } = require("@modelcontextprotocol/client");
  const capabilities = answerUrl ? { elicitation: { form: {} } } : {};
  const client = new Client(info, { capabilities, ...(era === "modern" && { versionNegotiation: { mode: "auto" } }) });
  if (answerUrl) client.setRequestHandler("elicitation/create", () => ({ action: "accept", content: { confirm: true } }));
  client.setNotificationHandler("notifications/tools/list_changed", changed.resolve);
  if (url.startsWith("[")) {
    const { StdioClientTransport } = require("@modelcontextprotocol/client/stdio");
    const [command, ...args] = JSON.parse(url);
    await client.connect(new StdioClientTransport({ command, args }));
  } else {
    await client.connect(new StreamableHTTPClientTransport(new URL(url), { requestInit, fetch: routed }));
  }
  if (era === "modern") await client.listen({ toolsListChanged: true });
  return [client, client.getNegotiatedProtocolVersion()];
}

const [client, version] = await connect();
console.log(JSON.stringify({ version }));
const commands = {
  list: () => client.listTools(),
  call: ({ name, arguments: values }) => client.callTool({ name, arguments: values }),
  changed: () => changed.promise.then(() => ({ changed: true })),
};
for await (const line of createInterface({ input: process.stdin })) {
  const command = JSON.parse(line);
  console.log(JSON.stringify(await commands[command.do](command).catch((error) => ({ failed: String(error) }))));
}
await client.close();
