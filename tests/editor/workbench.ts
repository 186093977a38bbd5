/** VS Code's window in Chromium, and what a user does in it. */

import { existsSync } from "node:fs";
import path from "node:path";
import { setTimeout } from "node:timers/promises";
import { pathToFileURL } from "node:url";

import { type Browser, chromium, type FrameLocator, type Locator, type Page } from "playwright-core";

/** Only a failure waits this long. The machine may be busy with the other tests. */
const PATIENCE_MS = 240_000;
const RETRY_MS = 10_000;
const HINT = /≈\??\s[\d.]+\s[µm]?s/;

export function launchBrowser(): Promise<Browser> {
  const places = (process.env.PATH ?? "").split(path.delimiter).map((folder) => path.join(folder, "chromium"));
  return chromium.launch({
    executablePath: places.find((each) => existsSync(each)),
    args: ["--disable-gpu", "--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"],
  });
}

/** Tries again until the check passes. At the end of its patience, it fails as the check did. */
export async function eventually<T>(check: () => T | Promise<T>): Promise<T> {
  const deadline = Date.now() + PATIENCE_MS;
  for (;;) {
    try {
      return await check();
    } catch (error) {
      if (Date.now() > deadline) throw error;
      await setTimeout(250);
    }
  }
}

export class Workbench {
  private constructor(readonly page: Page) {}

  static async in(browser: Browser): Promise<Workbench> {
    const page = await browser.newPage({ viewport: { width: 1400, height: 900 }, reducedMotion: "reduce" });
    page.setDefaultTimeout(PATIENCE_MS);
    return new Workbench(page);
  }

  async open(address: string, file: string): Promise<void> {
    const payload = JSON.stringify([["openFile", `vscode-remote://${address}${pathToFileURL(file).pathname}`]]);
    const query = new URLSearchParams({ folder: path.dirname(file), payload });
    await this.page.goto(`http://${address}/?${query.toString()}`);
  }

  /** The first editor that is not a diff. */
  get source(): Locator {
    return this.page.locator(".editor-instance > .monaco-editor").first();
  }

  get hint(): Locator {
    return this.line("__global__").filter({ hasText: HINT });
  }

  get status(): Locator {
    return this.page.locator('[id="warpwise.warpwise.warpwise"]');
  }

  get panel(): FrameLocator {
    return this.panelNumber(0);
  }

  /** Among our pages that are open, in the order that they were opened. */
  panelNumber(index: number): FrameLocator {
    return this.page.locator("iframe.webview.ready").nth(index).contentFrame().frameLocator("#active-frame");
  }

  line(text: string): Locator {
    return this.source.locator(".view-line", { hasText: text }).first();
  }

  lens(title: string | RegExp): Locator {
    return this.source.locator(".codelens-decoration a", { hasText: title }).first();
  }

  tab(title: string): Locator {
    return this.page.locator(".tab", { hasText: title });
  }

  notification(text: string | RegExp): Locator {
    return this.page.locator(".notification-toast", { hasText: text });
  }

  async width(): Promise<number> {
    return this.source.evaluate((editor) => editor.clientWidth);
  }

  /** The lines that an editor shows, without the hint. */
  async text(editor = this.source): Promise<string> {
    const lines = await editor
      .locator(".view-lines > .view-line")
      .evaluateAll((all) => all.map((line) => ({ top: (line as HTMLElement).offsetTop, text: line.textContent })));
    const sorted = lines.sort((one, other) => one.top - other.top);
    return sorted.map(({ text }) => text.replace(HINT, "").replace(/\s/g, " ").trimEnd()).join("\n");
  }

  async run(command: string): Promise<void> {
    await this.page.keyboard.press("F1");
    await this.page.locator(".quick-input-box input").fill(`>${command}`);
    await this.pick(command);
  }

  /** A hover closes if the editor is laid out anew under it. */
  async hover(word: Locator, text: RegExp): Promise<void> {
    await eventually(async () => {
      await this.page.mouse.move(0, 0);
      await word.hover();
      await this.page.locator(".monaco-hover", { hasText: text }).waitFor({ timeout: RETRY_MS });
    });
  }

  /** Presses the button in the frame that shows it, since the notification may be gone before a click arrives. */
  async cancelAt(progress: RegExp): Promise<void> {
    await this.page.waitForFunction((pattern) => {
      const toasts = [...document.querySelectorAll(".notification-toast")];
      const button = toasts
        .find((each) => pattern.test(each.textContent))
        ?.querySelector<HTMLElement>(".monaco-button");
      button?.click();
      return button?.textContent === "Cancel";
    }, progress);
  }

  /** VS Code drops a request for code actions if the diagnostics change meanwhile, and a user then asks again. */
  async quickFix(): Promise<void> {
    await eventually(async () => {
      const menu = this.page.locator(".action-widget .monaco-list-row", { hasText: "Quick Fix" });
      if (!(await menu.isVisible())) await this.page.keyboard.press("Control+.");
      await menu.waitFor({ timeout: RETRY_MS });
    });
    await this.page.keyboard.press("Enter");
  }

  async pick(label: string): Promise<void> {
    await this.page.locator(".quick-input-list .monaco-list-row", { hasText: label }).first().click();
  }
}
