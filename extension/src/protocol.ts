/** The messages of docs/protocol.md, as far as this client reads them. Lines count from 1. */

export type Evidence = "forecast" | "measured";

export interface Target {
  uri: string;
  kernel?: string;
  line: number;
}

export interface Step {
  description: string;
  why: string;
  gainText: string;
}

export interface Rewrite {
  kind?: "port";
  kernelsText?: string[];
  target: Required<Target>;
  headlineText: string;
  evidence: Evidence;
  unsure: boolean;
  files: { uri: string; before: string; after: string }[];
  steps: Step[];
  verificationText: string;
  numericsText: string;
  conditions: string[];
  notes: string[];
}

export type Decision = "accept" | "discard";

export interface Roofline {
  unit: string;
  peakGflops: number;
  peakGbPerS: number;
  intensity: number | null;
  gflops: number;
  evidence: Evidence;
}

export interface SweepPoint {
  x: number;
  sizeText: string;
  us: number;
  lowUs: number;
  highUs: number;
  unsure: boolean;
  measuredUs: number | null;
  isCurrent: boolean;
}

export interface Sweep {
  name: string;
  points: SweepPoint[];
}

export interface Report {
  target: Required<Target>;
  instance: string;
  device: string;
  headlineText: string;
  sizeText: string;
  facts: { label: string; text: string }[];
  roofline: Roofline;
  resources: { name: string; us: number; text: string; isLimit: boolean }[];
  lines: { uri: string; line: number; share: number; source: string }[];
  sweep: Sweep | null;
  history: { at: number; us: number; text: string; isCurrent: boolean }[];
  lastSearch: { headlineText: string; outcome: string; candidates: number; notes: string[]; steps: Step[] } | null;
}

export interface ListingLine {
  text: string;
  uri: string | null;
  line: number | null;
}

export interface Listings {
  target: Required<Target>;
  instance: string;
  architecture: string;
  ptx: ListingLine[];
  sass: ListingLine[] | null;
  sassProblem: string | null;
}

export interface Status {
  device: { key: string; name: string; isLocal: boolean };
  devices: { key: string; name: string; architecture: string }[];
  model: { state: "ready" | "off" | "missing" | "noRuntime"; path: string | null };
  work: string[];
}

export interface Checkup {
  part: string;
  ok: boolean;
  found: string;
  remedy: string | null;
}

export interface ModelStatus {
  installed: boolean;
  file: string;
  repository: string;
  size_gb: number;
  licence: string;
  has_runtime: boolean;
}

export interface Calibration {
  launches: number;
  error_before: number;
  error_after: number;
}
