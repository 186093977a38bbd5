/** A code-server on loopback with a profile of its own, and the packaged extension in it. */

import { type ChildProcess, execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { homedir, tmpdir } from "node:os";
import path from "node:path";
import { createInterface } from "node:readline";
import { promisify } from "node:util";

export const ROOT = path.resolve(__dirname, "../..");
export const VSIX = path.join(ROOT, "warpwise.vsix");
const CACHE = process.env.XDG_CACHE_HOME ?? path.join(homedir(), ".cache");
const CODE_SERVER = path.join(CACHE, "warpwise-tests", "code-server");

const QUIET_EDITOR = {
  "chat.disableAIFeatures": true,
  "editor.minimap.enabled": false,
  "extensions.autoCheckUpdates": false,
  "extensions.ignoreRecommendations": true,
  "files.autoSave": "off",
  "git.enabled": false,
  "security.workspace.trust.banner": "never",
  "security.workspace.trust.startupPrompt": "never",
  "workbench.secondarySideBar.defaultVisibility": "hidden",
  "workbench.startupEditor": "none",
  "workbench.welcomePage.walkthroughs.openOnInstall": false,
};

export class Host {
  readonly folder = mkdtempSync(path.join(tmpdir(), "warpwise-editor-"));
  readonly workspace = path.join(this.folder, "project");
  readonly environment = path.join(this.folder, "data/User/globalStorage/warpwise.warpwise/env");
  private server: ChildProcess | undefined;

  constructor(private readonly variables: NodeJS.ProcessEnv = {}) {
    mkdirSync(this.workspace);
    this.write("data/User/settings.json", JSON.stringify(QUIET_EDITOR));
  }

  write(file: string, text: string): void {
    mkdirSync(path.dirname(path.join(this.folder, file)), { recursive: true });
    writeFileSync(path.join(this.folder, file), text);
  }

  async install(): Promise<void> {
    await promisify(execFile)(...this.command("--install-extension", VSIX));
  }

  /** Gives the address that it listens on. */
  async start(): Promise<string> {
    const flags = ["--auth=none", "--disable-telemetry", "--disable-update-check", "--disable-proxy"];
    // A window that closes without a word would keep its extensions running for hours.
    const patience = "--reconnection-grace-time=60";
    const [program, args, options] = this.command("--bind-addr=127.0.0.1:0", patience, ...flags);
    // In a process group of its own, since it leaves its children running.
    const server = spawn(program, args, { ...options, detached: true, stdio: ["ignore", "pipe", "ignore"] });
    this.server = server;
    process.once("exit", this.kill);
    for await (const line of createInterface(server.stdout)) {
      const address = /listening on http:\/\/([\d.:]+)/.exec(line)?.[1];
      if (!address) continue;
      server.stdout.resume();
      return address;
    }
    throw new Error("code-server did not start");
  }

  /** The processes of warpwise's server that this editor has started. */
  serverIds(): number[] {
    return processIds((command) => command.startsWith(this.environment) && command.endsWith("\0serve\0"));
  }

  /** Those of its workers too. */
  pythonIds(): number[] {
    return processIds((command) => command.startsWith(this.environment));
  }

  /** What the extension wrote to its log, or VS Code to one of its own. */
  log(name = "warpwise.log"): string {
    const logs = path.join(this.folder, "data", "logs");
    const files = existsSync(logs) ? readdirSync(logs, { recursive: true, encoding: "utf8" }) : [];
    return files
      .filter((file) => file.endsWith(name))
      .map((file) => readFileSync(path.join(logs, file), "utf8"))
      .join("");
  }

  async stop(): Promise<void> {
    process.off("exit", this.kill);
    if (this.server?.exitCode === null) {
      this.kill();
      await once(this.server, "exit");
    }
    this.server = undefined;
  }

  async remove(): Promise<void> {
    await this.stop();
    rmSync(this.folder, { recursive: true, force: true, maxRetries: 5 });
  }

  private readonly kill = (): void => {
    if (this.server?.pid) process.kill(-this.server.pid, "SIGKILL");
  };

  private command(...args: string[]): [string, string[], { env: NodeJS.ProcessEnv }] {
    const places = { "user-data-dir": "data", "extensions-dir": "extensions", config: "config.yaml" };
    const own = Object.entries(places).map(([flag, name]) => `--${flag}=${path.join(this.folder, name)}`);
    const env = {
      ...process.env,
      WARPWISE_HOME: path.join(this.folder, "home"),
      XDG_DATA_HOME: path.join(this.folder, "share"),
      // Keeps these variables, where VS Code would take a login shell's.
      VSCODE_CLI: "1",
      // No marketplace, and so no requests to one.
      EXTENSIONS_GALLERY: "{}",
      ...this.variables,
    };
    const entry = path.join(CODE_SERVER, "share/code-server/out/node/entry.js");
    return [path.join(CODE_SERVER, "bin/node"), [entry, ...own, ...args], { env }];
  }
}

function processIds(isWanted: (commandLine: string) => boolean): number[] {
  return readdirSync("/proc").flatMap((id) => {
    try {
      return isWanted(readFileSync(`/proc/${id}/cmdline`, "utf8")) ? [Number(id)] : [];
    } catch {
      return [];
    }
  });
}
