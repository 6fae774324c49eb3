// V8's two Wasm compilers, behind the `run` and `compile` commands of Davit's xtask.
//
//     node v8.mjs run|compile --engine=turbofan|liftoff FILE [--threads N] [--stats] [-- ARGS...]

import { readFileSync } from 'node:fs';
import { parseArgs } from 'node:util';
import { setFlagsFromString } from 'node:v8';
import { WASI } from 'node:wasi';

const TIERS = { turbofan: '--no-liftoff', liftoff: '--liftoff' };
// Every function is compiled at once, and never again by the other tier.
const EAGER = '--no-wasm-lazy-compilation --no-wasm-dynamic-tiering --no-wasm-tier-up';

const { values, positionals: [command, file, ...args] } = parseArgs({
  allowPositionals: true,
  options: { engine: { type: 'string' }, threads: { type: 'string', default: '1' }, stats: { type: 'boolean' } },
});
if (!['run', 'compile'].includes(command) || !file || !(values.engine in TIERS)) {
  console.error('usage: node v8.mjs run|compile --engine=turbofan|liftoff FILE');
  process.exit(1);
}
// The calling thread compiles too.
setFlagsFromString(`${TIERS[values.engine]} ${EAGER} --wasm-num-compilation-tasks=${values.threads - 1}`);

const bytes = readFileSync(file);
let start = performance.now();
const module = new WebAssembly.Module(bytes);
// V8 does not tell the size of its code, and Node's memory is mostly not the compiler's.
const stats = { compile_ms: performance.now() - start, code_bytes: 0, peak_rss_bytes: 0 };

if (command === 'run') {
  const wasi = new WASI({ version: 'preview1', args: [file, ...args], returnOnExit: true });
  start = performance.now();
  process.exitCode = wasi.start(new WebAssembly.Instance(module, wasi.getImportObject()));
  stats.run_ms = performance.now() - start;
}
if (values.stats) console.error(JSON.stringify(stats));
