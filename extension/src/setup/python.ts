/** Finds a Python to make the private environment from. */

import { lstatSync } from "node:fs";
import { homedir } from "node:os";
import path from "node:path";

import { noPython, wrongPythonSetting } from "./failures";
import { type Finished, lastWords, run } from "./process";

export interface Machine {
  platform: NodeJS.Platform;
  home: string;
  searchPath: string;
  has(file: string): boolean;
  ask(command: readonly string[]): Promise<Finished>;
}

export interface Preferences {
  setting: string;
  pythonExtensionChoice(): Promise<string | undefined>;
}

export interface Tools {
  python: string;
  /** Installs several times faster than pip, so it is used where it is found. */
  uv: string | undefined;
  /** How the Python was found, for the log. */
  origin: string;
}

const ANSWER_MS = 30_000;
const POSIX_NAMES = ["python3", "python", "python3.14", "python3.13", "python3.12", "python3.11"];
const WINDOWS_NAMES = ["python", "py", "python3"];
const DESCRIBE = `import importlib.util, json, sys
print(json.dumps([sys.executable, sys.version_info[:2], sys.maxsize > 2**32, bool(importlib.util.find_spec("ensurepip"))]))`;
type Description = [executable: string, version: [number, number], is64Bit: boolean, hasEnsurepip: boolean];

export function thisMachine(cwd: string): Machine {
  return {
    platform: process.platform,
    home: homedir(),
    searchPath: process.env.PATH ?? "",
    has(file) {
      try {
        // The Microsoft Store's Python is a link that cannot be followed.
        return !lstatSync(file).isDirectory();
      } catch {
        return false;
      }
    },
    ask: (command) => run(command, { cwd, signal: AbortSignal.timeout(ANSWER_MS) }),
  };
}

export function findUv(machine: Machine): string | undefined {
  return onPath(machine, "uv")[0];
}

export async function findTools(machine: Machine, preferences: Preferences): Promise<Tools> {
  const uv = findUv(machine);
  const rejections = new Set<string>();
  for await (const [origin, candidate] of candidates(machine, preferences, uv)) {
    const verdict = await examine(machine, candidate, uv !== undefined);
    if ("python" in verdict) return { python: verdict.python, uv, origin };
    if (preferences.setting) throw wrongPythonSetting(verdict.rejection);
    rejections.add(verdict.rejection);
  }
  throw noPython(machine.platform, [...rejections]);
}

async function* candidates(
  machine: Machine,
  preferences: Preferences,
  uv: string | undefined,
): AsyncGenerator<[origin: string, python: string]> {
  const { setting } = preferences;
  if (setting) yield ["the setting", programNamed(machine, setting)];
  const choice = await preferences.pythonExtensionChoice();
  if (choice) yield ["the Python extension", choice];
  if (uv) {
    const { ok, output } = await machine.ask([uv, "python", "find", "--system", "--no-project", ">=3.11"]);
    if (ok && output[0]) yield ["uv", output[0]];
  }
  for (const name of machine.platform === "win32" ? WINDOWS_NAMES : POSIX_NAMES) {
    for (const python of onPath(machine, name)) yield ["PATH", python];
  }
}

/** Windows puts quotes around a path that it copies. */
function programNamed(machine: Machine, setting: string): string {
  const name = unquoted(setting).replace(/^~(?=[\\/])/, () => machine.home);
  return onPath(machine, name)[0] ?? programFile(machine, name);
}

function programFile(machine: Machine, name: string): string {
  return machine.platform === "win32" ? name.replace(/(\.exe)?$/i, ".exe") : name;
}

function unquoted(text: string): string {
  return text.replace(/^"(.*)"$/, "$1");
}

function onPath(machine: Machine, name: string): string[] {
  const paths = machine.platform === "win32" ? path.win32 : path.posix;
  if (paths.basename(name) !== name) return [];
  return machine.searchPath
    .split(paths.delimiter)
    .map((folder) => paths.join(unquoted(folder), programFile(machine, name)))
    .filter((each) => paths.isAbsolute(each) && machine.has(each));
}

async function examine(
  machine: Machine,
  candidate: string,
  hasUv: boolean,
): Promise<{ python: string } | { rejection: string }> {
  if (!machine.has(candidate)) return { rejection: `${candidate} is not a file` };
  const answer = await machine.ask([candidate, "-I", "-c", DESCRIBE]);
  if (!answer.ok) return { rejection: `${candidate} does not run as Python (${lastWords(answer)})` };
  try {
    const [python, [major, minor], is64Bit, hasEnsurepip] = JSON.parse(answer.output.at(-1) ?? "") as Description;
    if (major === 3 && minor < 11) return { rejection: `${python} is version ${major}.${minor}` };
    if (!is64Bit) return { rejection: `${python} is 32-bit, and NVIDIA's compiler is not` };
    if (hasEnsurepip || hasUv) return { python };
    return { rejection: `${python} cannot make environments without the package python${major}.${minor}-venv` };
  } catch {
    return { rejection: `${candidate} is not Python` };
  }
}
