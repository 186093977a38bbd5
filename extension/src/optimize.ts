/** Runs a search or a port with its progress in a notification. The library's own progress has no Cancel button. */

import { randomUUID } from "node:crypto";

import {
  ExecuteCommandRequest,
  ErrorCodes,
  ResponseError,
  WorkDoneProgress,
  WorkDoneProgressCancelNotification,
} from "vscode-languageclient/node";

import type { Client } from "./client";
import { withProgress } from "./messages";
import type { Target } from "./protocol";
import type { Job } from "./setup/environment";

export const LONG_COMMANDS = new Map([
  ["warpwise.optimize", "Optimize"],
  ["warpwise.port", "Port"],
]);

export async function optimize(client: Client, command: string, target: Target): Promise<void> {
  const token = randomUUID();
  let shown: Job | undefined;
  let hide = (): void => undefined;
  const hidden = new Promise<void>((resolve) => (hide = resolve));

  const listener = client.onProgress(WorkDoneProgress.type, token, (progress) => {
    if (progress.kind === "end") hide();
    if (progress.kind === "report") shown?.report(progress.message ?? "", (progress.percentage ?? 0) / 100);
    if (progress.kind === "begin") {
      void withProgress(progress.title, (job) => {
        shown = job;
        job.signal.onabort = () => void client.sendNotification(WorkDoneProgressCancelNotification.type, { token });
        return hidden;
      });
    }
  });
  try {
    const params = { command, arguments: [target], workDoneToken: token };
    await client.sendRequest(ExecuteCommandRequest.type, params);
  } catch (error) {
    const isDropped = error instanceof ResponseError && error.code === ErrorCodes.PendingResponseRejected;
    const name = LONG_COMMANDS.get(command) ?? command;
    throw isDropped ? new Error(`The server stopped before ${name} had finished. Run ${name} again.`) : error;
  } finally {
    hide();
    listener.dispose();
  }
}
