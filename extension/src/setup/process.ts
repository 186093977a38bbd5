/** Runs a program to its end. There is never a shell, so an argument is only ever an argument. */

import { spawn } from "node:child_process";
import { createInterface } from "node:readline";

export interface RunOptions {
  /** Never the workspace, whose files could then stand in for a program, a module or its settings. */
  cwd: string;
  signal?: AbortSignal;
  onOutput?: (line: string) => void;
  onRemark?: (line: string) => void;
}

export interface Finished {
  ok: boolean;
  output: string[];
  /** Standard error, or why the program did not start. */
  remarks: string[];
}

// The first two would let other packages shadow ours. Without bytecode, each worker takes a second longer to start.
const UNWANTED_VARIABLES = ["PYTHONPATH", "PYTHONHOME", "PYTHONDONTWRITEBYTECODE"];

export function childEnvironment(): NodeJS.ProcessEnv {
  const kept = Object.entries(process.env).filter(([name]) => !UNWANTED_VARIABLES.includes(name.toUpperCase()));
  return { ...Object.fromEntries(kept), PYTHONUTF8: "1", NO_COLOR: "1" };
}

export function run([program = "", ...args]: readonly string[], options: RunOptions): Promise<Finished> {
  const { cwd, signal, onOutput, onRemark } = options;
  const output: string[] = [];
  const remarks: string[] = [];
  return new Promise((resolve) => {
    const child = spawn(program, args, {
      cwd,
      signal,
      env: childEnvironment(),
      stdio: ["ignore", "pipe", "pipe"],
      windowsHide: true,
    });
    createInterface(child.stdout).on("line", (line) => {
      output.push(line);
      onOutput?.(line);
    });
    createInterface(child.stderr).on("line", (line) => {
      remarks.push(line);
      onRemark?.(line);
    });
    child.on("error", (error) => resolve({ ok: false, output, remarks: [error.message] }));
    child.on("close", (status) => resolve({ ok: status === 0, output, remarks }));
  });
}

/** Tools end with their verdict. */
export function lastWords({ remarks, output }: Finished): string {
  const line = [...output, ...remarks].findLast((each) => each.trim()) ?? "it gave no reason";
  return line.trim().replace(/\.$/, "").slice(0, 300);
}
