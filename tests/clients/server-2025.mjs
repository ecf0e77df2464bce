// Pods of a 2025 server of the official SDK, each with its own sessions. Each connection goes to the next pod.
// Usage: server-2025.mjs PORT.
import { createServer } from "node:http";
import { createRequire } from "node:module";

const require = createRequire(`${process.env.TOOLBERTH_TEST_TOOLS}/clients/`);
const { McpServer } = require("@modelcontextprotocol/sdk/server/mcp.js");
const { StreamableHTTPServerTransport } = require("@modelcontextprotocol/sdk/server/streamableHttp.js");
const pods = [new Map(), new Map(), new Map()];
const owners = new Map();
let connections = 0;

async function open(sessions) {
  const server = new McpServer({ name: "fixture", version: "1" });
  server.registerTool("whoami", { description: "Names the session's first caller." }, ({ sessionId, requestInfo }) => {
    const { sub } = JSON.parse(Buffer.from(requestInfo.headers.authorization.split(".")[1], "base64url"));
    if (!owners.has(sessionId)) owners.set(sessionId, sub);
    console.log("ran");
    return { content: [{ type: "text", text: owners.get(sessionId) }] };
  });
  const transport = new StreamableHTTPServerTransport({
    sessionIdGenerator: () => crypto.randomUUID(),
    onsessioninitialized: (id) => sessions.set(id, transport),
  });
  await server.connect(transport);
  return transport;
}

createServer(async (request, response) => {
  const [id, sessions] = [request.headers["mcp-session-id"], request.socket.pod];
  if (id && !sessions.has(id)) return response.writeHead(404).end();
  await (id ? sessions.get(id) : await open(sessions)).handleRequest(request, response);
})
  .on("connection", (socket) => (socket.pod = pods[connections++ % pods.length]))
  .listen(Number(process.argv[2]), "127.0.0.1", () => console.log("listening"));
