import assert from "node:assert/strict";
import { existsSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import path from "node:path";
import { test, type TestContext } from "node:test";
import { setTimeout } from "node:timers/promises";

import { Environment, type Job } from "../src/setup/environment";
import { lastWords, run } from "../src/setup/process";

/** Stands in for Python: it notes each command, and fails at pip while the file `offline` is there. */
const PYTHON = `#!/bin/sh
case "$1 $2" in
  "-I -c") echo "[\\"$0\\", [3, 12], true, true]" ;;
  "-m venv") echo venv >> ../commands; /bin/mkdir -p "$3/bin"; /bin/cp "$0" "$3/bin/python" ;;
  "-m pip") echo "$*" >> ../commands; if [ -e ../offline ]; then echo "ERROR: no route." >&2; exit 1; fi ;;
esac
`;

function setUp(context: TestContext) {
  const folder = mkdtempSync(path.join(tmpdir(), "warpwise $(a) "));
  const searchPath = process.env.PATH;
  process.env.PATH = "";
  context.after(() => {
    process.env.PATH = searchPath;
    rmSync(folder, { recursive: true });
  });
  const write = (name: string, text: string) => writeFileSync(path.join(folder, name), text, { mode: 0o755 });
  write("python", PYTHON);
  write("warpwise.whl", "one build");
  const setting = path.join(folder, "python");
  const environment = new Environment(path.join(folder, "storage"), folder);
  const prepare = (signal = new AbortController().signal) => {
    const job: Job = { signal, report: () => undefined, log: () => undefined };
    return environment.prepare({ setting, pythonExtensionChoice: () => Promise.resolve(undefined) }, job);
  };
  const commands = () => readFileSync(path.join(folder, "commands"), "utf8").match(/venv|pip install|force-reinstall/g);
  return { folder, write, setting, environment, prepare, commands };
}

test("two windows make the environment once", async (context) => {
  const { environment, setting, prepare, commands } = setUp(context);
  assert.ok(!environment.isReady(setting));
  await Promise.all([prepare(), prepare()]);
  assert.deepEqual(commands(), ["venv", "pip install"]);
  assert.ok(environment.isReady(setting));
  assert.ok(!environment.isReady("/another/python"));
});

test("a new wheel goes into the old environment, and Reinstall starts afresh", async (context) => {
  const { environment, write, prepare, commands } = setUp(context);
  await prepare();
  write("warpwise.whl", "another build");
  await prepare();
  assert.deepEqual(commands()?.slice(2), ["pip install", "pip install", "force-reinstall"]);
  await environment.condemn();
  await prepare();
  assert.deepEqual(commands()?.slice(5), ["venv", "pip install"]);
});

test("a failed download says why and what to do, and the next try goes on from there", async (context) => {
  const { folder, environment, setting, write, prepare, commands } = setUp(context);
  write("offline", "");
  await assert.rejects(prepare(), /ERROR: no route\. Check the network.*PIP_INDEX_URL/);
  assert.ok(!environment.isReady(setting));
  rmSync(path.join(folder, "offline"));
  await prepare();
  assert.deepEqual(commands(), ["venv", "pip install", "pip install"]);
});

test("a cancelled set-up is not taken for a finished one", async (context) => {
  const { environment, setting, prepare } = setUp(context);
  await assert.rejects(prepare(AbortSignal.abort()), { name: "AbortError" });
  assert.ok(!environment.isReady(setting));
});

test("a folder that cannot be made is named", async (context) => {
  const { write, prepare } = setUp(context);
  write("storage", "a file in the way");
  await assert.rejects(prepare(), /Check that .*storage can be written/);
});

test("arguments reach a program as they are, and a missing program is a result", async () => {
  const argument = "a b; $(c) `d` %e%";
  const { output } = await run([process.execPath, "-p", "process.argv[1]", argument], { cwd: tmpdir() });
  assert.deepEqual(output, [argument]);
  assert.match(lastWords(await run(["/no/such/program"], { cwd: tmpdir() })), /ENOENT/);
  assert.match(lastWords(await run([path.join(process.execPath, "a")], { cwd: tmpdir() })), /ENOTDIR/);
});

test("Cancel ends a program's children too", async (context) => {
  const { folder } = setUp(context);
  const cancel = new AbortController();
  const build = "(echo started; /bin/sleep 0.3; echo > built) & wait";
  const { ok } = await run(["/bin/sh", "-c", build], {
    cwd: folder,
    signal: cancel.signal,
    onOutput: () => cancel.abort(),
  });
  await setTimeout(600);
  assert.ok(!ok && !existsSync(path.join(folder, "built")));
});
