// Takes the official client from a bare 401 through discovery and authorization code with PKCE, playing the browser
// at Keycloak's form. Usage: sign-in.mjs URL USER PASSWORD. Each line of stdin is a call, made after a token refresh.
import { createRequire } from "node:module";
import { createInterface } from "node:readline";

const require = createRequire(`${process.env.TOOLBERTH_TEST_TOOLS}/clients/`);
const { Client, StreamableHTTPClientTransport, UnauthorizedError, auth } = require("@modelcontextprotocol/client");
const [serverUrl, username, password] = process.argv.slice(2);
const saved = {};
const redirectUrl = "http://127.0.0.1/callback";
const authProvider = {
  redirectUrl,
  clientMetadata: { redirect_uris: [redirectUrl] },
  clientInformation: () => ({ client_id: "agent" }),
  tokens: () => saved.tokens,
  saveTokens: (tokens) => (saved.tokens = tokens),
  codeVerifier: () => saved.verifier,
  saveCodeVerifier: (verifier) => (saved.verifier = verifier),
  discoveryState: () => saved.discovery,
  saveDiscoveryState: (discovery) => (saved.discovery = discovery),
  redirectToAuthorization: (url) => (saved.authorization = url),
};

async function signIn(url) {
  const page = await fetch(url, { redirect: "manual" });
  const form = (await page.text()).match(/action="([^"]+)"/)[1].replaceAll("&amp;", "&");
  const cookie = page.headers.getSetCookie().map((line) => line.split(";")[0]);
  const body = new URLSearchParams({ username, password });
  const done = await fetch(form, { method: "POST", body, headers: { cookie: cookie.join("; ") }, redirect: "manual" });
  return new URL(done.headers.get("location")).searchParams;
}

const newClient = () => new Client({ name: "toolberth-tests", version: "1" }, { versionNegotiation: { mode: "auto" } });
const newTransport = () => new StreamableHTTPClientTransport(new URL(serverUrl), { authProvider });

const first = newTransport();
const refusal = await newClient().connect(first).catch((error) => error);
if (!(refusal instanceof UnauthorizedError)) throw refusal;
await first.finishAuth(await signIn(saved.authorization));
const client = newClient();
await client.connect(newTransport());
console.log(JSON.stringify(Object.fromEntries(saved.authorization.searchParams)));

for await (const line of createInterface({ input: process.stdin })) {
  await auth(authProvider, { serverUrl });
  const header = JSON.parse(Buffer.from(saved.tokens.access_token.split(".")[0], "base64url"));
  console.log(JSON.stringify({ key: header.kid, result: await client.callTool(JSON.parse(line)) }));
}
await client.close();
