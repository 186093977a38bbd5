/** Notifications, progress and the log. */

import * as vscode from "vscode";

import type { Job } from "./setup/environment";
import { Failure, type Remedy } from "./setup/failures";
import { withoutLinks } from "./wording";

export const log = vscode.window.createOutputChannel("warpwise", { log: true });

/** In a remote window, the user's own settings leave out those of the machine. */
const OPEN_SETTINGS = vscode.env.remoteName ? "workbench.action.openRemoteSettings" : "workbench.action.openSettings";

const REMEDIES: Record<Remedy, { title: string; command: [string, ...unknown[]] }> = {
  retry: { title: "Try Again", command: ["warpwise.restart"] },
  reinstall: { title: "Reinstall", command: ["warpwise.reinstall"] },
  setPython: { title: "Set Python", command: [OPEN_SETTINGS, { query: "warpwise.python" }] },
  showLog: { title: "Show Log", command: ["warpwise.showLog"] },
  remoteSsh: { title: "Get Remote-SSH", command: ["extension.open", "ms-vscode-remote.remote-ssh"] },
};

/** A notification without a button is cut after one line. */
const DISMISS = "OK";

export function tell(message: string, kind: "Information" | "Warning" | "Error" = "Information"): void {
  log.info(message);
  void vscode.window[`show${kind}Message`](withoutLinks(message), DISMISS);
}

export async function agrees(question: string, detail: string, answer: string): Promise<boolean> {
  return (await vscode.window.showInformationMessage(question, { modal: true, detail }, answer)) === answer;
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

export function showError(error: unknown): void {
  if (error instanceof vscode.CancellationError) return;
  if (!(error instanceof Failure)) {
    tell(messageOf(error), "Error");
    return;
  }
  log.error(error.message);
  const choices = error.remedies.map((remedy) => REMEDIES[remedy]);
  void vscode.window
    .showErrorMessage(withoutLinks(error.message), ...choices)
    .then((choice) => choice && vscode.commands.executeCommand(...choice.command));
}

/** Shows the work in a notification with Cancel. If the work then fails, that is a `CancellationError`. */
export async function withProgress<T>(title: string, work: (job: Job) => Promise<T>): Promise<T> {
  const options = { title: withoutLinks(title), location: vscode.ProgressLocation.Notification, cancellable: true };
  return vscode.window.withProgress(options, async (progress, token) => {
    const controller = new AbortController();
    token.onCancellationRequested(() => controller.abort());
    let done = 0;
    const report = (message: string, fraction = done) => {
      const increment = 100 * Math.max(fraction - done, 0);
      done = Math.max(done, fraction);
      progress.report({ message: withoutLinks(message), increment: increment || undefined });
    };
    try {
      return await work({ signal: controller.signal, report, log: (line) => log.info(line) });
    } catch (error) {
      throw token.isCancellationRequested ? new vscode.CancellationError() : error;
    }
  });
}

/** Shows a wait in the status bar. */
export async function whileWaiting<T>(title: string, work: Promise<T>): Promise<T> {
  return vscode.window.withProgress({ title, location: vscode.ProgressLocation.Window }, () => work);
}
