// Drives Chromium: one JSON command on each line of stdin, and the text of the page that it leads to on stdout.
// On the gateway's own pages it uses only the keyboard.
import { X509Certificate, hash } from "node:crypto";
import { existsSync, readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { delimiter, join } from "node:path";
import { createInterface } from "node:readline";

const require = createRequire(`${process.env.TOOLBERTH_TEST_TOOLS}/clients/`);
const [{ chromium }, axe] = [require("playwright-core"), require("axe-core")];
const names = ["chromium", "chromium-browser", "google-chrome"];
const candidates = process.env.PATH.split(delimiter).flatMap((folder) => names.map((name) => join(folder, name)));
const args = ["--no-proxy-server"];
// Chromium takes no file of certificates, but it can be told to trust the key of the one that Node.js trusts.
if (process.env.NODE_EXTRA_CA_CERTS) {
  const key = new X509Certificate(readFileSync(process.env.NODE_EXTRA_CA_CERTS)).publicKey.export({ type: "spki", format: "der" });
  args.push(`--ignore-certificate-errors-spki-list=${hash("sha256", key, "base64")}`);
}
const browser = await chromium.launch({ executablePath: candidates.find(existsSync), args });
const screens = [
  { name: "phone", colorScheme: "dark", viewport: { width: 360, height: 740 } },
  { name: "desktop", colorScheme: "light", viewport: { width: 1180, height: 760 } },
];
const violations = [];
const pages = new Map();
let page;

const isOurs = () => new URL(page.url()).pathname.startsWith("/t/");

// Each person has cookies of their own.
async function become(person) {
  if (!pages.has(person)) {
    const own = await browser.newPage();
    own.setDefaultTimeout(120_000);
    own.on("dialog", (dialog) => violations.push(`a script ran: ${dialog.message()}`) && dialog.dismiss());
    own.on("console", (message) => {
      if (message.text().includes("Content Security Policy") && isOurs()) violations.push(message.text());
    });
    pages.set(person, own);
  }
  page = pages.get(person);
}

// A form's button comes after any link in a page's menu that has the same words.
function control(words) {
  const named = (role) => page.getByRole(role, { name: words, exact: true });
  return named("button").or(named("link")).or(page.locator("summary").filter({ hasText: words })).last();
}

async function tabTo(target) {
  const element = await target.elementHandle();
  for (let presses = 0; presses < 300; presses++) {
    if (await element.evaluate((own) => own === document.activeElement)) return;
    await page.keyboard.press("Tab");
  }
  throw new Error(`no key leads to ${target}`);
}

async function activate(target) {
  if (!isOurs()) return target.click();
  await tabTo(target);
  return page.keyboard.press("Enter");
}

// A field is known by the start of its label on our pages, and by its name on others.
async function enter(field, text) {
  if (!isOurs()) return page.fill(`[name="${field}"]`, text);
  await tabTo(page.getByLabel(new RegExp(`^${field}`)).first());
  await page.keyboard.press("ControlOrMeta+A");
  return page.keyboard.type(text);
}

// On each screen: what axe-core rates as serious, a page that scrolls sideways, and values that have no room.
async function inspect(name) {
  await page.evaluate(axe.source);
  for (const screen of screens) {
    await page.setViewportSize(screen.viewport);
    await page.emulateMedia({ colorScheme: screen.colorScheme });
    const found = await page.evaluate(() => window.axe.run({ resultTypes: ["violations"], preload: false }));
    for (const { id, nodes } of found.violations.filter(({ impact }) => ["serious", "critical"].includes(impact))) {
      violations.push(`${name} on a ${screen.name}: ${id}: ${nodes[0].html} ${nodes[0].failureSummary}`);
    }
    if (await page.evaluate(() => document.documentElement.scrollWidth > innerWidth)) {
      violations.push(`${name} is wider than a ${screen.name}`);
    }
    const isSqueezed = (own) => own.clientWidth < 100 || own.scrollWidth > own.clientWidth;
    for (const value of await page.locator("dd:visible").all()) {
      if (await value.evaluate(isSqueezed)) violations.push(`${name} cuts off a value on a ${screen.name}`);
    }
    const folder = process.env.TOOLBERTH_TEST_SCREENSHOTS;
    if (folder) await page.screenshot({ path: join(folder, `${name}-${screen.name}.png`), fullPage: true });
  }
}

async function run({ person, phone, forget, open, back, reload, unfold, tick, fill, choose, press, look }) {
  if (person) await become(person);
  if (phone) await page.setViewportSize(screens.find(({ name }) => name === "phone").viewport);
  if (forget) await page.context().clearCookies();
  if (open) await page.goto(open);
  // Going back to a form's answer fails, and loads Chromium's own page, until it is told to reload.
  if (back) await Promise.all([page.waitForEvent("load"), page.goBack().catch(() => null)]);
  if (reload) await page.reload();
  if (unfold) await activate(control(unfold));
  for (const box of tick ? await page.getByRole("checkbox").all() : []) {
    await tabTo(box);
    await page.keyboard.press("Space");
  }
  for (const [field, text] of Object.entries(fill ?? {})) await enter(field, text);
  for (const [field, file] of Object.entries(choose ?? {})) await page.getByLabel(new RegExp(`^${field}`)).setInputFiles(file);
  if (press) await Promise.all([page.waitForEvent("load"), activate(control(press))]);
  if (look) await inspect(look);
  const texts = await Promise.all(page.frames().map((frame) => frame.evaluate(() => document.body?.innerText ?? "")));
  const values = await page.locator("textarea, input:visible").evaluateAll((fields) => fields.map(({ value }) => value));
  return { text: texts.join("\n"), url: page.url(), values, violations };
}

await become("");
for await (const line of createInterface({ input: process.stdin })) {
  console.log(JSON.stringify(await run(JSON.parse(line)).catch((error) => ({ failed: `${page.url()}: ${error}` }))));
}
await browser.close();
