// Makes one call through the official TypeScript client and its tasks extension. It prints the task's first message, and
// then the result with the number of `tools/call` requests that it took.
// Usage: tasks.mjs URL TOOL ARGUMENTS, with the token in TOKEN.
import { createRequire } from "node:module";
import { pathToFileURL } from "node:url";

const folder = `${process.env.TOOLBERTH_TEST_TOOLS}/clients/`;
const { Client, StreamableHTTPClientTransport } = createRequire(folder)("@modelcontextprotocol/client");
const tasks = await import(pathToFileURL(`${folder}node_modules/@modelcontextprotocol/ext-tasks/dist/client/index.js`));
const [url, tool, values] = process.argv.slice(2);
const clientInfo = { name: "toolberth-tests", version: "1" };
const clientCapabilities = { extensions: { "io.modelcontextprotocol/tasks": {} } };
const protocolVersion = "2026-07-28";
const authorization = `Bearer ${process.env.TOKEN}`;
let calls = 0;

// The extension leaves it to its host to send a request. This one repeats a poll that meets a gateway which has died.
async function rawDispatch(request, options) {
  calls += Number(request.method === "tools/call");
  const headers = new Headers({
    authorization,
    "content-type": "application/json",
    "mcp-protocol-version": protocolVersion,
    "mcp-method": request.method,
  });
  if (request.params.name) headers.set("mcp-name", request.params.name);
  for (const [name, value] of Object.entries(options?.context?.headers ?? {})) headers.set(name, value);
  const body = JSON.stringify({ jsonrpc: "2.0", id: 1, ...request });
  const answer = await fetch(url, { method: "POST", headers, body }).catch((error) => {
    if (request.method !== "tasks/get") throw error;
  });
  if (!answer) return rawDispatch(request, options);
  const { result, error } = await answer.json();
  if (result?.resultType === "task") console.log(result.statusMessage);
  return error ? { kind: "error", error } : { kind: "result", result };
}

const client = new Client(clientInfo, { capabilities: clientCapabilities, versionNegotiation: { mode: "auto" } });
await client.connect(new StreamableHTTPClientTransport(new URL(url), { requestInit: { headers: { authorization } } }));
const v2RequestFraming = { protocolVersion, clientInfo, clientCapabilities };
const session = tasks.createTaskSessionFromClient(client, { endpointId: url, rawDispatch, v2RequestFraming });
const execution = await session.callTool(tool, JSON.parse(values));
const { outcome } = await execution.settle();
console.log(JSON.stringify({ result: tasks.resultFromTaskOutcome(outcome), calls }));
await session.close();
await client.close();
