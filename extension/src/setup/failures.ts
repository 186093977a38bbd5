/** What can go wrong before the server runs, each with what to do about it. */

export type Remedy = "retry" | "reinstall" | "setPython" | "showLog" | "remoteSsh";

export class Failure extends Error {
  constructor(
    message: string,
    readonly remedies: readonly Remedy[] = ["showLog"],
  ) {
    super(message);
  }
}

export function checkPlatform(platform: NodeJS.Platform): void {
  if (platform === "darwin") {
    throw new Failure(
      "warpwise needs NVIDIA's compiler, NVRTC, which does not exist for macOS. " +
        "Open your folder on a Linux or Windows machine with Remote-SSH, and install warpwise there.",
      ["remoteSsh"],
    );
  }
}

export function noPython(platform: NodeJS.Platform, rejections: readonly string[]): Failure {
  const install =
    platform === "win32"
      ? "Install one from python.org, or with `winget install Python.Python.3.13`"
      : "Install one with your package manager, or with `uv python install`";
  const found = rejections.length ? `${rejections.slice(0, 2).join(". ")}.` : "None was found.";
  const message = `warpwise needs Python 3.11 or later. ${found} ${install}, or name one in the setting warpwise.python.`;
  return new Failure(message, ["retry", "setPython"]);
}

export function wrongPythonSetting(rejection: string): Failure {
  return new Failure(
    `The setting warpwise.python must name Python 3.11 or later, but ${rejection}. Correct it, or clear it.`,
    ["setPython", "retry"],
  );
}

export function environmentNotMade(folder: string, cause: string): Failure {
  return new Failure(
    `warpwise could not make its Python environment: ${cause}. Check that ${folder} can be written and that no ` +
      "other window is using it, or name another Python in the setting warpwise.python.",
    ["retry", "setPython", "showLog"],
  );
}

export function packagesNotInstalled(usesUv: boolean, cause: string): Failure {
  return new Failure(
    `warpwise could not install its Python packages: ${cause}. Check the network and the free disk space. ` +
      `Behind a proxy or a mirror, set HTTPS_PROXY or ${usesUv ? "UV_DEFAULT_INDEX" : "PIP_INDEX_URL"} for VS Code.`,
    ["retry", "showLog"],
  );
}

export function runtimeNotInstalled(platform: NodeJS.Platform): Failure {
  const compiler = platform === "win32" ? "Visual Studio's C++ Build Tools" : "gcc and g++";
  return new Failure(
    `llama.cpp, which runs the model, could not be built. It needs the network and ${compiler}. The log has the details.`,
  );
}

export function setupCancelled(): Failure {
  return new Failure("warpwise's set-up was cancelled, so there are no forecasts.", ["retry"]);
}

export function serverFailed(what: string): Failure {
  return new Failure(`warpwise's server ${what}. The log says why; Reinstall mends a damaged environment.`, [
    "retry",
    "reinstall",
    "showLog",
  ]);
}
