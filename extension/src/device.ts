/** Choosing the device, calibrating to it, and doctor. */

import * as vscode from "vscode";

import { askCommandLine } from "./commandLine";
import { tell, withProgress } from "./messages";
import { doctorPage } from "./pages/doctor";
import { Panel } from "./panel";
import type { Calibration, Checkup } from "./protocol";
import type { Server } from "./server";
import { changeSetting, settings } from "./settings";
import { percent } from "./wording";

export async function chooseDevice(server: Server): Promise<void> {
  const { device, devices } = await server.status();
  if (device.isLocal) {
    tell(`Forecasts are for this machine's ${device.name}. The setting warpwise.gpu chooses among its GPUs.`);
    return;
  }
  const items = devices.map(({ key, name, architecture }) => ({
    key,
    label: name,
    description: key === device.key ? `${architecture} · current` : architecture,
  }));
  const choice = await vscode.window.showQuickPick(items, { title: "The GPU to forecast for" });
  if (choice) await changeSetting("device", choice.key);
}

export async function calibrate(server: Server): Promise<void> {
  if (!vscode.workspace.isTrusted) throw new Error("Nothing runs on the GPU until you trust this workspace.");
  const { device } = await server.status();
  if (!device.isLocal)
    throw new Error("Calibrating needs an NVIDIA GPU in this machine. Run Doctor says what was found.");
  const [result] = await withProgress(`Calibrating to ${device.name}`, (job) =>
    askCommandLine<Calibration>(server.environment, ["calibrate", "--progress", ...gpuOptions()], job),
  );
  await server.refresh();
  const change = `${percent(result.error_before)} to ${percent(result.error_after)}`;
  tell(`Calibrated on ${result.launches} launches. The forecasts' error on them went from ${change}.`);
}

export async function doctor(root: vscode.Uri, server: Server): Promise<void> {
  const { model } = await server.status();
  const checkups = await withProgress("Checking this machine", (job) =>
    askCommandLine<Checkup>(server.environment, ["doctor", ...gpuOptions()], job),
  );
  const panel = new Panel(root, "warpwise doctor", vscode.ViewColumn.Active, ["warpwise.chooseModel"]);
  panel.show(doctorPage(checkups, model, server.environment.python));
}

function gpuOptions(): string[] {
  return [`--gpu=${settings().get("gpu", 0)}`, `--driver=${settings().get("driver", "")}`];
}
