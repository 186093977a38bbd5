/** Reads a list of tables as JSON, and prints whether the schema of warpwise.toml takes each. */

import { readFileSync } from "node:fs";

import Ajv from "ajv";

import schema from "../../extension/schemas/warpwise.schema.json";

const isValid = new Ajv({ strictTypes: false }).compile(schema);
const tables = JSON.parse(readFileSync(0, "utf8")) as unknown[];
console.log(JSON.stringify(tables.map((table) => isValid(table))));
