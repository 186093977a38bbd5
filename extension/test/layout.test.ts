import assert from "node:assert/strict";
import { test } from "node:test";

import { widened } from "../src/layout";

test("the column that holds a group takes the others' spare width, and rows stay as they are", () => {
  const stacked = { size: 500, groups: [{ size: 400 }, { size: 300 }] };
  const columns = { orientation: 0, groups: [stacked, { size: 600 }, { size: 220 }] };
  assert.deepEqual(widened(columns, 2).groups, [{ ...stacked, size: 840 }, { size: 260 }, { size: 220 }]);
  assert.deepEqual(widened(columns, 3).groups, [{ ...stacked, size: 260 }, { size: 840 }, { size: 220 }]);
  const rows = { ...columns, orientation: 1 };
  assert.deepEqual(widened(rows, 1), rows);
});
