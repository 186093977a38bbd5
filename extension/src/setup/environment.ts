/** The private Python environment that holds the server. All the windows on a machine share it. */

import { createHash } from "node:crypto";
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { mkdir, rm, writeFile } from "node:fs/promises";
import path from "node:path";
import { setTimeout } from "node:timers/promises";
import { pathToFileURL } from "node:url";

import { lock } from "proper-lockfile";

import { environmentNotMade, type Failure, packagesNotInstalled, runtimeNotInstalled } from "./failures";
import { lastWords, run } from "./process";
import { findTools, findUv, type Preferences, thisMachine } from "./python";
import { activityIn, creation, installation, pythonIn } from "./venv";

export interface Job {
  signal: AbortSignal;
  report: (message: string, fraction?: number) => void;
  log: (line: string) => void;
}

const LOCK_POLL_MS = 500;

export class Environment {
  readonly python: string;
  private readonly folder: string;
  private readonly wheel: string;
  /** Each of these files is written when its step has succeeded, and holds what the step was done from. */
  private readonly madeFrom: string;
  private readonly filledFrom: string;

  constructor(
    readonly storage: string,
    wheelFolder: string,
  ) {
    this.folder = path.join(storage, "env");
    this.python = pythonIn(this.folder, process.platform);
    this.wheel = path.join(wheelFolder, ...readdirSync(wheelFolder).filter((name) => name.endsWith(".whl")));
    this.madeFrom = path.join(this.folder, "python-setting");
    this.filledFrom = path.join(this.folder, "wheel-sha256");
  }

  isReady(pythonSetting: string): boolean {
    return this.isMade(pythonSetting) && holds(this.filledFrom, this.wheelHash());
  }

  /** A new wheel goes into the old environment, which keeps a llama.cpp that took minutes to build. */
  async prepare(preferences: Preferences, job: Job): Promise<void> {
    await this.alone(job, async () => {
      if (!this.isMade(preferences.setting)) await this.make(preferences, job);
      if (!this.isReady(preferences.setting)) await this.fill(job);
    });
  }

  /** Makes the next `prepare` start from nothing. */
  async condemn(): Promise<void> {
    await rm(this.madeFrom, { force: true });
  }

  async addModelRuntime(job: Job): Promise<void> {
    job.report("Building llama.cpp, which takes some minutes");
    const command = [...installation(this.uv(), this.python), this.requirement("warpwise[model]")];
    await this.alone(job, () => this.step(command, job, () => runtimeNotInstalled(process.platform)));
  }

  async addDisassembler(job: Job): Promise<void> {
    const uv = this.uv();
    const command = [...installation(uv, this.python), "nvidia-cuda-nvdisasm>=13,<14"];
    await this.alone(job, () => this.step(command, job, (cause) => packagesNotInstalled(uv !== undefined, cause)));
  }

  private isMade(pythonSetting: string): boolean {
    return existsSync(this.python) && holds(this.madeFrom, pythonSetting);
  }

  private async make(preferences: Preferences, job: Job): Promise<void> {
    job.report("Looking for Python");
    const tools = await findTools(thisMachine(this.storage), preferences);
    job.log(`Found ${tools.python} through ${tools.origin}.`);
    job.report("Making a private Python environment");
    const failure = (cause: string) => environmentNotMade(this.storage, cause);
    await rm(this.folder, { recursive: true, force: true }).catch((error: unknown) => {
      throw failure(String(error));
    });
    await this.step(creation(tools, this.folder), job, failure);
    await writeFile(this.madeFrom, preferences.setting);
  }

  private async fill(job: Job): Promise<void> {
    const uv = this.uv();
    const install = [...installation(uv, this.python), this.requirement("warpwise")];
    const failure = (cause: string) => packagesNotInstalled(uv !== undefined, cause);
    const isUpgrade = existsSync(this.filledFrom);
    job.report("Downloading NVIDIA's compiler and other packages, once");
    await this.step(install, job, failure);
    // Two builds can have one version number.
    if (isUpgrade) await this.step([...install, "--force-reinstall", "--no-deps"], job, failure);
    await writeFile(this.filledFrom, this.wheelHash());
  }

  private async step(command: string[], job: Job, failure: (cause: string) => Failure): Promise<void> {
    job.log(`Running ${command.join(" ")}`);
    const onLine = (line: string) => {
      job.log(line);
      const activity = activityIn(line);
      if (activity) job.report(activity);
    };
    const finished = await run(command, { cwd: this.storage, signal: job.signal, onOutput: onLine, onRemark: onLine });
    job.signal.throwIfAborted();
    if (!finished.ok) throw failure(lastWords(finished));
  }

  private async alone(job: Job, work: () => Promise<void>): Promise<void> {
    const release = await this.takeLock(job);
    try {
      await work();
    } finally {
      await release().catch((error: unknown) => job.log(String(error)));
    }
  }

  private async takeLock(job: Job): Promise<() => Promise<void>> {
    for (;;) {
      try {
        await mkdir(this.storage, { recursive: true });
        return await lock(this.folder, { realpath: false, onCompromised: (error) => job.log(error.message) });
      } catch (error) {
        if ((error as NodeJS.ErrnoException).code !== "ELOCKED") throw environmentNotMade(this.storage, String(error));
        job.report("Waiting for another window to finish");
        await setTimeout(LOCK_POLL_MS, undefined, { signal: job.signal });
      }
    }
  }

  private uv(): string | undefined {
    return findUv(thisMachine(this.storage));
  }

  private requirement(name: string): string {
    return `${name} @ ${pathToFileURL(this.wheel).href}`;
  }

  private wheelHash(): string {
    return createHash("sha256").update(readFileSync(this.wheel)).digest("hex");
  }
}

function holds(file: string, text: string): boolean {
  return existsSync(file) && readFileSync(file, "utf8") === text;
}
