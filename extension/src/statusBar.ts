/** The status bar's item, and the menu that it opens. */

import * as vscode from "vscode";

import { messageOf } from "./messages";
import type { Status } from "./protocol";
import type { Server, ServerState } from "./server";
import { modelName, withoutIcons } from "./wording";

interface Entry extends vscode.QuickPickItem {
  command: string;
}

const LONGEST_MODEL_NAME = 24;

export function statusBarItem(server: Server): vscode.Disposable {
  const item = vscode.window.createStatusBarItem("warpwise", vscode.StatusBarAlignment.Right);
  item.name = "warpwise";
  item.command = "warpwise.showMenu";
  const update = (state: ServerState) => {
    [item.text, item.tooltip] = appearance(state);
    item.backgroundColor = state.kind === "failed" ? new vscode.ThemeColor("statusBarItem.errorBackground") : undefined;
    void vscode.commands.executeCommand("setContext", "warpwise.hasGpu", mayUseGpu(state));
  };
  update(server.state);
  item.show();
  const trusting = vscode.workspace.onDidGrantWorkspaceTrust(() => update(server.state));
  return vscode.Disposable.from(item, server.onDidChangeState(update), trusting);
}

function mayUseGpu(state: ServerState): boolean {
  return state.kind === "running" && state.status.device.isLocal && vscode.workspace.isTrusted;
}

function appearance(state: ServerState): [text: string, tooltip: string] {
  if (state.kind === "starting") return ["$(loading~spin) warpwise", "warpwise is starting"];
  if (state.kind === "failed") return ["$(error) warpwise", messageOf(state.error)];
  const { device, model, work } = state.status;
  const name = modelName(model);
  const shortName = name.length > LONGEST_MODEL_NAME ? `${name.slice(0, LONGEST_MODEL_NAME - 1)}…` : name;
  const text = withoutIcons([device.name, shortName, ...work.slice(-1)].join(" · "));
  const tooltip = ["warpwise", `Device: ${deviceUse(state.status)}`, `Model: ${name}`, ...work].join("\n");
  return [`${work.length ? "$(loading~spin)" : "$(dashboard)"} ${text}`, tooltip];
}

function deviceUse({ device }: Status): string {
  if (!vscode.workspace.isTrusted) return `${device.name}, forecasts only in Restricted Mode`;
  return `${device.name}, ${device.isLocal ? "in this machine" : "forecasts only"}`;
}

export async function showMenu({ state }: Server): Promise<void> {
  const entries: Entry[] = [
    ...(state.kind === "running" ? whileRunning(state.status) : []),
    { label: "$(output) Show Log", command: "warpwise.showLog" },
    { label: "$(debug-restart) Restart Server", command: "warpwise.restart" },
    ...(state.kind === "failed" ? [{ label: "$(tools) Reinstall Server", command: "warpwise.reinstall" }] : []),
  ];
  const placeHolder = state.kind === "failed" ? messageOf(state.error) : undefined;
  const choice = await vscode.window.showQuickPick(entries, { title: "warpwise", placeHolder });
  if (choice) await vscode.commands.executeCommand(choice.command);
}

function whileRunning(status: Status): Entry[] {
  return [
    { label: "$(chip) Choose the Target Device…", description: deviceUse(status), command: "warpwise.chooseDevice" },
    {
      label: "$(sparkle) Choose or Download a Model…",
      description: withoutIcons(modelName(status.model)),
      command: "warpwise.chooseModel",
    },
    {
      label: "$(dashboard) Calibrate to This GPU",
      description: status.device.isLocal ? "" : "needs a GPU",
      command: "warpwise.calibrate",
    },
    { label: "$(pulse) Run Doctor", command: "warpwise.doctor" },
  ];
}
