/** Runs `warpwise … --json` in the private environment. */

import { warpwiseCommand } from "./client";
import type { Environment, Job } from "./setup/environment";
import { Failure } from "./setup/failures";
import { lastWords, run } from "./setup/process";

interface Line {
  progress?: number;
  message?: string;
  error?: string;
}

/** The lines that are not progress. A failing exit status alone is no failure: doctor has one with its findings. */
export async function askCommandLine<Result>(
  environment: Environment,
  args: string[],
  job: Job,
): Promise<[Result, ...Result[]]> {
  const lines: Line[] = [];
  const onOutput = (text: string) => {
    const line = parse(text);
    if (!line) job.log(text);
    else if (line.progress === undefined) lines.push(line);
    else job.report(line.message ?? "", line.progress);
  };
  const options = { cwd: environment.storage, signal: job.signal, onOutput, onRemark: job.log };
  const finished = await run(warpwiseCommand(environment, ...args, "--json"), options);
  job.signal.throwIfAborted();
  const error = lines.length ? lines.find((line) => line.error)?.error : lastWords(finished);
  if (error) throw new Failure(`warpwise ${args[0] ?? ""} failed: ${error}`);
  return lines as [Result, ...Result[]];
}

function parse(text: string): Line | undefined {
  try {
    return JSON.parse(text) as Line;
  } catch {
    return undefined;
  }
}
