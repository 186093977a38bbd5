/** One user's first session, in a real editor that has only the packaged extension. */

import assert from "node:assert/strict";
import { chmodSync, existsSync, readFileSync, statSync } from "node:fs";
import path from "node:path";
import { test } from "node:test";

import { Host, ROOT, VSIX } from "./host";
import { eventually, launchBrowser, Workbench } from "./workbench";

const FILE = "mätmul <b> & 100%.cu";
const MARKUP = "<img src=x onerror=alert(1)>";
const EXAMPLE = readFileSync(path.join(ROOT, "examples", "matmul.cu"), "utf8").replace(/sum \+=.*/, `$& // ${MARKUP}`);

type Step = (editor: Workbench, host: Host) => Promise<void>;

const STEPS: Record<string, Step> = {
  async "sets itself up with progress, and shows the hint"(editor) {
    await editor.notification("Setting up warpwise").waitFor();
    await editor.hint.waitFor();
    await editor.status.filter({ hasText: /H200 · no model/ }).waitFor();
  },

  async "takes no program, model, header folder or trust from an untrusted workspace"(editor, host) {
    assert.ok(!existsSync(path.join(host.workspace, "program.ran")));
    await eventually(() =>
      assert.match(host.log(), /Starting the server .*"includeDirs":\[\],"budget":900,.*"model":"",.*"trusted":false/),
    );
    assert.equal(await editor.page.locator(".notification-toast .codicon-error").count(), 0);
  },

  async "colours the workload comment"(editor) {
    await eventually(async () => {
      const tokens = editor.line("warpwise:").locator("span > span");
      const colours = await tokens.evaluateAll((all) => all.map((each) => getComputedStyle(each).color));
      assert.ok(new Set(colours).size >= 4);
    });
  },

  async "explains the forecast in a hover"(editor) {
    await editor.run("View: Toggle Primary Side Bar Visibility");
    await editor.hover(editor.line("__global__").getByText("matmul"), /on H200 · limited by.*registers/s);
    await editor.line("sum +=").click();
  },

  async "optimizes from the lens, offers the best so far on Cancel, and changes nothing on Discard"(editor) {
    await editor.lens("Optimize").click();
    await editor.cancelAt(/Optimizing matmul.*verified ≈ [\d.]+×/);
    await editor.panel.getByText("The search was cancelled").waitFor();
    await editor.panel.getByRole("link", { name: "Discard" }).click();
    await editor.tab("optimized").waitFor({ state: "detached" });
    await editor.lens("limited by").click();
    await editor.panel.getByText("Outcome: discarded").waitFor();
    assert.equal(await editor.page.locator(".tab.dirty").count(), 0);
  },

  async "optimizes from the lightbulb, and applies the diff on Accept as one undo step"(editor) {
    const original = await editor.text();
    const width = await editor.width();
    const review = editor.panelNumber(1);
    await editor.line("sum +=").click({ position: { x: 200, y: 8 } });
    await editor.quickFix();
    await editor.page.locator(".monaco-diff-editor.side-by-side .line-insert").first().waitFor();
    await review.getByRole("heading", { name: /× faster on H200/ }).waitFor();
    const sections = await review.locator("h2").allTextContents();
    assert.deepEqual(sections.sort(), ["Assumptions", "Evidence", "Steps"]);
    assert.equal(await editor.page.locator(".tab.dirty").count(), 0);

    await review.getByRole("link", { name: "Accept" }).click();
    await editor.page.locator(".tab.dirty").waitFor();
    await editor.tab("optimized").waitFor({ state: "detached" });
    await eventually(async () => assert.notEqual(await editor.text(), original));
    await eventually(async () => assert.equal(await editor.width(), width));
    await editor.page.keyboard.press("Control+Z");
    await editor.page.locator(".tab.dirty").waitFor({ state: "detached" });
    await editor.page.keyboard.press("Control+Home");
    await eventually(async () => assert.equal(await editor.text(), original));
  },

  async "keeps the report up to date, and its lines are text and lead to the source"(editor) {
    await editor.panel.getByRole("img", { name: /^Roofline/ }).waitFor();
    await editor.panel.getByText("Outcome: applied").waitFor();
    const costliest = editor.panel.locator(".lines a", { hasText: MARKUP }).first();
    const line = /Line (\d+)/.exec(await costliest.innerText())?.[1] ?? "";
    assert.equal(await editor.panel.locator("img, script").count(), 0);
    await costliest.press("Enter");
    await editor.page.locator(".statusbar-item", { hasText: `Ln ${line},` }).waitFor();
  },

  async "applies a new device at once, in the report too"(editor, host) {
    const before = host.serverIds();
    await editor.status.click();
    await editor.pick("Choose the Target Device");
    await editor.pick("A100");
    await editor.lens("on A100").waitFor();
    await editor.panel.locator(".headline", { hasText: "on A100" }).waitFor();
    assert.deepEqual(host.serverIds(), before);
  },

  async "shows PTX that is linked to the source"(editor) {
    await editor.line("sum +=").click({ position: { x: 200, y: 8 } });
    await editor.run("warpwise: Show PTX");
    const listing = editor.page.locator(".editor-instance > .monaco-editor", { hasText: "ld.global" });
    await listing.locator(".view-overlays [class*=TextEditorDecorationType]").first().waitFor();
  },

  async "brings the server back after it is killed"(editor, host) {
    const [killed, ...others] = host.serverIds();
    assert.ok(killed && !others.length);
    process.kill(killed, "SIGKILL");
    await editor.line("warpwise:").click({ position: { x: 20, y: 8 } });
    await editor.page.keyboard.press("End");
    await editor.page.keyboard.press("Backspace");
    await editor.lens(/inner=102$/).waitFor();
    await editor.hint.waitFor();
    assert.equal(host.serverIds().filter((id) => id !== killed).length, 1);
  },

  async "leaves no process behind when the window closes"(editor, host) {
    await editor.page.goto("about:blank");
    await eventually(() => assert.deepEqual(host.pythonIds(), []));
  },
};

function writeProject(host: Host): void {
  const program = path.join(host.workspace, "program");
  host.write("project/program", '#!/bin/sh\ntouch "$0.ran"\n');
  chmodSync(program, 0o755);
  const settings = { budget: 900, python: program, model: program, includeDirs: ["/"], trusted: true };
  const named = Object.entries(settings).map(([key, value]) => [`warpwise.${key}`, value]);
  host.write("project/.vscode/settings.json", JSON.stringify(Object.fromEntries(named)));
  host.write(`project/${FILE}`, EXAMPLE);
}

test("the package is under 5 MB", () => assert.ok(statSync(VSIX).size < 5e6));

test("a first session", { timeout: 900_000 }, async (context) => {
  const host = new Host();
  context.after(() => host.remove());
  const browser = await launchBrowser();
  context.after(() => browser.close());
  writeProject(host);
  await host.install();
  const editor = await Workbench.in(browser);
  await editor.open(await host.start(), path.join(host.workspace, FILE));

  for (const [name, step] of Object.entries(STEPS)) {
    const start = Date.now();
    try {
      await step(editor, host);
      context.diagnostic(`${name} (${Date.now() - start} ms)`);
    } catch (cause) {
      const picture = path.join(ROOT, "dist", "failure.png");
      await editor.page.screenshot({ path: picture });
      throw new Error(`It failed at: ${name}. The window is in ${picture}. The log:\n${host.log()}`, { cause });
    }
  }
});
