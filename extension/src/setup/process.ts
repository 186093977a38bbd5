/** Runs a program to its end. There is never a shell, so an argument is only ever an argument. */

import { type ChildProcess, execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import path from "node:path";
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

/** After a cancel it still waits for the end, so that the next run does not meet this one in the same folder. */
export async function run([program = "", ...args]: readonly string[], options: RunOptions): Promise<Finished> {
  const { cwd, signal, onOutput, onRemark } = options;
  const output: string[] = [];
  const remarks: string[] = [];
  let stop = (): void => undefined;
  try {
    signal?.throwIfAborted();
    const child = spawn(program, args, {
      cwd,
      env: childEnvironment(),
      stdio: ["ignore", "pipe", "pipe"],
      detached: process.platform !== "win32",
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
    stop = () => killTree(child);
    signal?.addEventListener("abort", stop);
    process.once("exit", stop);
    const [status] = (await once(child, "close")) as [number | null];
    return { ok: status === 0, output, remarks };
  } catch (error) {
    // Some failures to start are thrown, as for a damaged program on Windows, and others are emitted.
    return { ok: false, output, remarks: [error instanceof Error ? error.message : String(error)] };
  } finally {
    signal?.removeEventListener("abort", stop);
    process.off("exit", stop);
  }
}

/** pip's compilers would otherwise go on building llama.cpp for minutes. */
function killTree(child: ChildProcess): void {
  if (child.pid === undefined) return;
  try {
    if (process.platform === "win32") {
      const taskkill = path.join(process.env.SystemRoot ?? "C:\\Windows", "System32", "taskkill.exe");
      execFileSync(taskkill, ["/pid", String(child.pid), "/t", "/f"], { stdio: "ignore", windowsHide: true });
    } else {
      process.kill(-child.pid, "SIGKILL");
    }
  } catch {
    child.kill();
  }
  // A descendant that has left the tree may hold these open.
  child.stdout?.destroy();
  child.stderr?.destroy();
}

/** Tools end with their verdict. */
export function lastWords({ remarks, output }: Finished): string {
  const line = [...output, ...remarks].findLast((each) => each.trim()) ?? "it gave no reason";
  return line.trim().replace(/\.$/, "").slice(0, 300);
}
