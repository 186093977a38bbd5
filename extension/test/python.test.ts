import assert from "node:assert/strict";
import { tmpdir } from "node:os";
import { test } from "node:test";

import { checkPlatform } from "../src/setup/failures";
import { findTools, type Machine, type Preferences, thisMachine } from "../src/setup/python";
import { activityIn, creation, installation, pythonIn } from "../src/setup/venv";

/** What each program prints. One that prints nothing fails. */
type Programs = Record<string, string | undefined>;

function python(file: string, minor: number, { is64Bit = true, hasEnsurepip = true } = {}): Programs {
  return { [file]: JSON.stringify([file, [3, minor], is64Bit, hasEnsurepip]) };
}

function machine(platform: NodeJS.Platform, searchPath: string, ...all: Programs[]): Machine {
  const programs = Object.assign({}, ...all) as Programs;
  return {
    platform,
    searchPath,
    home: "/home/me",
    has: (file) => file in programs,
    ask([program = ""]) {
      const output = programs[program];
      return Promise.resolve({ ok: !!output, output: output ? [output] : [], remarks: output ? [] : ["not found"] });
    },
  };
}

function preferring(setting = "", choice?: string): Preferences {
  return { setting, pythonExtensionChoice: () => Promise.resolve(choice) };
}

test("the order is the setting, the Python extension, uv and PATH", async () => {
  const pythons = ["/home/me/python", "/chosen/python", "/managed/python", "/bin/python3"].map((at) => python(at, 12));
  const withUv = machine("linux", "/bin", ...pythons, { "/bin/uv": "/managed/python" });
  const found = async (on: Machine, preferences: Preferences) => (await findTools(on, preferences)).python;
  assert.equal(await found(withUv, preferring("~/python", "/chosen/python")), "/home/me/python");
  assert.equal(await found(withUv, preferring("python3", "/chosen/python")), "/bin/python3");
  assert.equal(await found(withUv, preferring("", "/chosen/python")), "/chosen/python");
  assert.equal(await found(withUv, preferring("", "/removed/python")), "/managed/python");
  assert.equal(await found(machine("linux", "/bin", ...pythons), preferring()), "/bin/python3");
});

test("a newer Python is found beside the system's old one", async () => {
  const ubuntu = machine("linux", "/bin", python("/bin/python3", 10), python("/bin/python3.12", 12));
  assert.equal((await findTools(ubuntu, preferring())).python, "/bin/python3.12");
});

test("relative folders of PATH are not searched", async () => {
  const here = machine("linux", ":.:bin", python("python3", 12), python("bin/python3", 12));
  await assert.rejects(findTools(here, preferring()), /None was found.*uv python install/);
});

test("on Windows the Store's stub and a 32-bit Python are passed over for the launcher", async () => {
  const stub = { "C:\\Users\\Zoë B\\WindowsApps\\python.exe": undefined };
  const narrow = python("C:\\Program Files (x86)\\Python\\python.exe", 12, { is64Bit: false });
  const searchPath = 'C:\\Users\\Zoë B\\WindowsApps\\;"C:\\Program Files (x86)\\Python";C:\\Windows';
  const launcher = { "C:\\Windows\\py.exe": JSON.stringify(["D:\\Py 313\\python.exe", [3, 13], true, true]) };
  const tools = await findTools(machine("win32", searchPath, stub, narrow, launcher), preferring());
  assert.deepEqual(creation(tools, "C:\\a b\\env"), ["D:\\Py 313\\python.exe", "-m", "venv", "C:\\a b\\env"]);
  assert.equal(pythonIn("C:\\a b\\env", "win32"), "C:\\a b\\env\\Scripts\\python.exe");
  await assert.rejects(findTools(machine("win32", searchPath, stub, narrow), preferring()), /is 32-bit.*winget/);
});

test("on Windows the setting may be a name or a path, quoted or without its .exe", async () => {
  const windows = machine("win32", "C:\\Py 312", python("C:\\Py 312\\python.exe", 12));
  for (const setting of ["python", "C:\\Py 312\\python", '"C:\\Py 312\\python.exe"']) {
    assert.equal((await findTools(windows, preferring(setting))).python, "C:\\Py 312\\python.exe");
  }
});

test("a Python without ensurepip needs uv, or the package that the message names", async () => {
  const debian = python("/bin/python3", 11, { hasEnsurepip: false });
  await assert.rejects(findTools(machine("linux", "/bin", debian), preferring()), /python3\.11-venv/);
  const { uv } = await findTools(machine("linux", "/bin", debian, { "/bin/uv": undefined }), preferring());
  assert.deepEqual(installation(uv, "/env/python"), ["/bin/uv", "pip", "install", "--python", "/env/python"]);
});

test("a wrong setting is told, and no other Python is taken in its place", async () => {
  const others = { "/bin/echo": "-I -c", "/bin/false": undefined };
  const linux = machine("linux", "/bin", python("/bin/python3", 12), python("/old", 9), others);
  const reasons = {
    "/old": /version 3\.9/,
    "/none": /is not a file/,
    "/bin/false": /does not run/,
    "/bin/echo": /is not Python/,
  };
  for (const [setting, message] of Object.entries(reasons)) {
    await assert.rejects(findTools(linux, preferring(setting)), { message, remedies: ["setPython", "retry"] });
  }
});

test("this machine's Python answers the question", async () => {
  assert.match((await findTools(thisMachine(tmpdir()), preferring())).python, /python/);
});

test("large downloads are shown, in pip's words or uv's", () => {
  const lines = {
    "Downloading nvidia_cuda_nvrtc-13.0.88-py3-none-win_amd64.whl (90.2 MB)": "Downloading nvidia-cuda-nvrtc (90 MB)",
    "  Downloading https://mirror/a/numpy-2.4.6-cp311-linux.whl (16.9 MB)": "Downloading numpy (17 MB)",
    "Downloading nvidia-cuda-nvrtc (86.0MiB)": "Downloading nvidia-cuda-nvrtc (86 MB)",
    "  Downloading numpy-2.4.6-cp311-linux.whl.metadata (6.6 kB)": undefined,
    "Installing collected packages: numpy": "Unpacking the packages",
  };
  assert.deepEqual(Object.keys(lines).map(activityIn), Object.values(lines));
});

test("macOS is pointed to Remote-SSH", () => {
  assert.throws(() => checkPlatform("darwin"), { message: /NVRTC.*macOS.*Remote-SSH/, remedies: ["remoteSsh"] });
  assert.doesNotThrow(() => checkPlatform("win32"));
});
