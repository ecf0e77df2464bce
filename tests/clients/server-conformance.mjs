// The tools that the conformance suite calls, on the official server package. Usage: server-conformance.mjs PORT FILE.
// A tool change is made by applying an AgentTool to FILE, which the gateway reads.
import { appendFileSync } from "node:fs";
import { createServer } from "node:http";
import { createRequire } from "node:module";
import { Readable } from "node:stream";

const require = createRequire(`${process.env.TOOLBERTH_TEST_TOOLS}/clients/`);
const { MissingRequiredClientCapabilityError, Server, createMcpHandler } = require("@modelcontextprotocol/server");
const [port, manifests] = process.argv.slice(2);

const text = (words) => ({ type: "text", text: words });
const says = (...content) => ({ content });
const image = { type: "image", mimeType: "image/png", data: "iVBORw0KGgo=" };
const resource = { type: "resource", resource: { uri: "test://note", mimeType: "text/plain", text: "A note." } };
const form = (field) => {
  const requestedSchema = { type: "object", properties: { [field]: { type: "string" } }, required: [field] };
  return { method: "elicitation/create", params: { message: `Your ${field}?`, requestedSchema } };
};
const sampling = { method: "sampling/createMessage", params: { messages: [{ role: "user", content: text("Hi") }], maxTokens: 9 } };
const roots = { method: "roots/list", params: {} };
const needs = (inputRequests, requestState) => ({ resultType: "input_required", inputRequests, requestState });
const asks = (requests, state) => (call) =>
  Object.keys(requests).every((key) => call.inputResponses?.[key]) && (!state || call.requestState() === state)
    ? says(text(`state-ok ${JSON.stringify(call.inputResponses)}`))
    : needs(requests, state);
const capabilities = (call) => call.envelope?.["io.modelcontextprotocol/clientCapabilities"] ?? {};

const tools = {
  test_simple_text: () => says(text("Plain.")),
  test_image_content: () => says(image),
  test_audio_content: () => says({ type: "audio", mimeType: "audio/wav", data: "UklGRg==" }),
  test_embedded_resource: () => says(resource),
  test_multiple_content_types: () => says(text("Three kinds."), image, resource),
  test_error_handling: () => ({ ...says(text("It failed.")), isError: true }),
  test_logging_tool: () => says(text("Logged nothing.")),
  test_streaming_elicitation: () => says(text("Asked nothing.")),
  test_header: () => says(text("Routed.")),
  json_schema_2020_12_tool: () => says(text("Valid.")),
  async test_tool_with_progress(call) {
    for (const progress of [0, 50, 100]) {
      const params = { progressToken: call._meta?.progressToken, progress, total: 100 };
      if (params.progressToken !== undefined) await call.notify({ method: "notifications/progress", params });
      await new Promise((resume) => setTimeout(resume, 50));
    }
    return says(text("Done."));
  },
  test_missing_capability() {
    throw new MissingRequiredClientCapabilityError({ requiredCapabilities: { sampling: {} } });
  },
  test_trigger_tool_change() {
    const backend = { service: { name: "server", port: 80 }, mcp: { tool: "test_simple_text" } };
    const spec = { tenants: ["acme"], description: "Added.", backend };
    const metadata = { name: `z${Date.now()}`, namespace: "support" };
    appendFileSync(manifests, `\n---\n${JSON.stringify({ apiVersion: "toolberth.dev/v1alpha1", kind: "AgentTool", metadata, spec })}`);
    return says(text("Changed."));
  },
  test_input_required_result_elicitation: asks({ user_name: form("name") }),
  test_input_required_result_sampling: asks({ capital_question: sampling }),
  test_input_required_result_list_roots: asks({ client_roots: roots }),
  test_input_required_result_request_state: asks({ confirm: form("ok") }, "kept"),
  test_input_required_result_tampered_state: asks({ confirm: form("ok") }, "kept"),
  test_input_required_result_multiple_inputs: asks({ user_name: form("name"), greeting: sampling, client_roots: roots }, "kept"),
  test_input_required_result_multi_round: (call) =>
    call.requestState() ? asks({ step2: form("color") }, "second")(call) : needs({ step1: form("name") }, "first"),
  test_input_required_result_capabilities: (call) => needs(capabilities(call).elicitation ? { name: form("name") } : { greeting: sampling }),
};

const strings = (...names) => Object.fromEntries(names.map((name) => [name, { type: "string" }]));
const schemas = {
  test_header: { type: "object", properties: { region: { type: "string", "x-mcp-header": "Region" } } },
  json_schema_2020_12_tool: JSON.parse(`{
    "$schema": "https://json-schema.org/draft/2020-12/schema", "type": "object", "additionalProperties": false,
    "$defs": {"address": {"$anchor": "addressDef", "type": "object"}},
    "properties": ${JSON.stringify({ ...strings("name", "contactMethod", "phone", "email"), address: { $ref: "#/$defs/address" } })},
    "allOf": [{"anyOf": [{"required": ["phone"]}, {"required": ["email"]}]}],
    "if": {"required": ["contactMethod"]}, "then": {"required": ["phone"]}, "else": {"required": ["email"]}
  }`),
};

const handler = createMcpHandler(() => {
  const server = new Server({ name: "fixture", version: "1" }, { capabilities: { tools: {} } });
  const listed = Object.keys(tools).map((name) => ({ name, description: name, inputSchema: schemas[name] ?? { type: "object" } }));
  server.setRequestHandler("tools/list", () => ({ tools: listed }));
  server.setRequestHandler("tools/call", (request, context) => tools[request.params.name](context.mcpReq));
  return server;
});

createServer(async (incoming, outgoing) => {
  const { method, headers } = incoming;
  const body = method === "POST" ? Buffer.concat(await incoming.toArray()) : undefined;
  const response = await handler.fetch(new Request(`http://127.0.0.1:${port}${incoming.url}`, { method, headers, body }));
  outgoing.writeHead(response.status, Object.fromEntries(response.headers));
  Readable.from(response.body ?? []).pipe(outgoing);
}).listen(Number(port), "127.0.0.1");
