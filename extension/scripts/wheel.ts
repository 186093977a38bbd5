/** Builds the server's wheel into dist/wheel, for `npm run package`. */

import { execFileSync } from "node:child_process";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import path from "node:path";

import { findTools, thisMachine } from "../src/setup/python";
import { creation, pythonIn } from "../src/setup/venv";

const OUTPUT = path.join("dist", "wheel");

function execute([program = "", ...args]: string[]): void {
  execFileSync(program, args, { stdio: "inherit" });
}

async function build(scratch: string): Promise<void> {
  const preferences = { setting: "", pythonExtensionChoice: () => Promise.resolve(undefined) };
  const tools = await findTools(thisMachine(scratch), preferences);
  rmSync(OUTPUT, { recursive: true, force: true });
  if (tools.uv) {
    execute([tools.uv, "build", "--quiet", "--wheel", "--python", tools.python, "--out-dir", OUTPUT]);
  } else {
    // A system's Python may have no pip.
    execute(creation(tools, scratch));
    execute([pythonIn(scratch, process.platform), "-m", "pip", "wheel", "--quiet", "--no-deps", "-w", OUTPUT, "."]);
  }
}

const scratch = mkdtempSync(path.join(tmpdir(), "warpwise-wheel-"));
void build(scratch).finally(() => rmSync(scratch, { recursive: true }));
