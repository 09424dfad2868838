// Preloaded into each Node process of a check. In Jest or Vitest, it asks for a JSON report as well.
const path = require("path");

const runner = path.basename(process.argv[1] || "").replace(/\.[cm]?js$/, "");
const report = path.join(__dirname, "reports", `${process.pid}.json`);
const options = new Map([
  ["jest", ["--json", `--outputFile=${report}`]],
  ["vitest", ["--reporter=default", "--reporter=json", `--outputFile.json=${report}`]],
]).get(runner);
const nested = process.env.JEST_WORKER_ID || process.env.VITEST;
const hasOwnReport = process.argv.some((word) => /^--(json|outputFile)/.test(word));

if (options && !nested && !hasOwnReport) {
  const end = process.argv.indexOf("--");
  process.argv.splice(end < 0 ? process.argv.length : end, 0, ...options);
}
