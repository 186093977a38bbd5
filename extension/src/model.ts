/** Choosing or downloading the local model. Nothing is fetched before the user has agreed to it. */

import * as vscode from "vscode";

import { askCommandLine } from "./commandLine";
import { agrees, tell, withProgress } from "./messages";
import type { ModelStatus } from "./protocol";
import type { Server } from "./server";
import { changeSetting } from "./settings";

const RUNTIME_NOTICE =
  "First llama.cpp, which runs it, is fetched and built. That needs a C++ compiler and some minutes.";

export async function chooseModel(server: Server): Promise<void> {
  await server.connected();
  const [model] = await withProgress("Looking for a model", (job) =>
    askCommandLine<ModelStatus>(server.environment, ["model", "status"], job),
  );
  const items = [
    {
      label: model.installed ? "$(check) Use the Default Model" : "$(cloud-download) Download the Default Model…",
      detail: `${model.file}, ${model.size_gb} GB`,
      run: () => useDefault(server, model),
    },
    {
      label: "$(folder-opened) Use a GGUF File…",
      detail: "A chat model that is already on this machine",
      run: () => useFile(server, model),
    },
    {
      label: "$(circle-slash) Use No Model",
      detail: "Optimize tries only the mechanical rewrites",
      run: () => changeSetting("useModel", false),
    },
  ];
  const choice = await vscode.window.showQuickPick(items, { title: "The local model, which widens Optimize's search" });
  await choice?.run();
}

async function useDefault(server: Server, model: ModelStatus): Promise<void> {
  if (!model.installed) {
    const origin = `It comes from ${model.repository} on Hugging Face, under the ${model.licence} licence.`;
    const detail = `${origin} Your code stays on this machine. ${model.has_runtime ? "" : RUNTIME_NOTICE}`;
    if (!(await agrees(`Download ${model.file} (${model.size_gb} GB)?`, detail, "Download"))) return;
    if (!model.has_runtime) await addRuntime(server);
    await withProgress(`Downloading the model (${model.size_gb} GB)`, (job) =>
      askCommandLine(server.environment, ["model", "download", "--progress"], job),
    );
  } else if (!(await hasRuntime(server, model))) {
    return;
  }
  // An earlier choice on the command line may be an endpoint, or no model.
  await withProgress("Choosing the model", (job) => askCommandLine(server.environment, ["model", "use", "auto"], job));
  await use(server, undefined);
}

async function useFile(server: Server, model: ModelStatus): Promise<void> {
  const files = await vscode.window.showOpenDialog({ title: "Choose a model", filters: { "GGUF models": ["gguf"] } });
  if (files?.[0] && (await hasRuntime(server, model))) await use(server, files[0].fsPath);
}

async function hasRuntime(server: Server, model: ModelStatus): Promise<boolean> {
  if (model.has_runtime) return true;
  if (!(await agrees("Set up this model?", RUNTIME_NOTICE, "Build llama.cpp"))) return false;
  await addRuntime(server);
  return true;
}

function addRuntime(server: Server): Promise<void> {
  return withProgress("Setting up the model", (job) => server.environment.addModelRuntime(job));
}

async function use(server: Server, file: string | undefined): Promise<void> {
  await changeSetting("model", file);
  await changeSetting("useModel", true);
  await server.refresh();
  tell("Optimize now asks the model too.");
}
