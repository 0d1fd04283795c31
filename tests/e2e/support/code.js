// Shorthands for the code tools, which answer in text blocks.
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';

export const EXAMPLE_OUTPUT = 'to 4\n';

/** The request in examples/ for a language, as the line that it is. */
export function example(language) {
  return readFileSync(new URL(`../../../examples/${language}.json`, import.meta.url), 'utf8');
}

export const textsOf = (result) => result.content.flatMap((block) => block.text ?? []);

/** The job of a reply that says to wait, as a slow machine may cause at any time. */
export const jobOf = (result) =>
  /job_wait with job_id "(.+?)" for/.exec(textsOf(result).join())?.[1];

async function follow(session, result) {
  let output = textsOf(result)
    .filter((text) => !text.includes(jobOf(result)))
    .join('');
  let run;
  do {
    run = await session.call('job_wait', { job_id: jobOf(result) });
    output += run.stdout + run.stderr;
  } while (run.running);
  return { output, exitCode: run.exitCode, notes: run.stderr, images: [] };
}

/** Resolves to { output, exitCode, notes, images }; `output` is both streams. */
export async function execute(session, language, code, args = {}) {
  const result = await session.raw('execute_code', { language, code, ...args });
  const texts = textsOf(result);
  assert.ok(!result.isError, texts.join('\n'));
  if (jobOf(result)) return follow(session, result);

  const last = texts.findIndex((text) => text.startsWith('Exit code: '));
  const [, exitCode, notes] = /^Exit code: (\d+)\nExecution time: \d+\.\d\ds\n?(.*)$/s.exec(
    texts[last],
  );
  return {
    output: texts.slice(0, last).join(''),
    exitCode: Number(exitCode),
    notes: [notes, ...texts.slice(last + 1)].join('\n').trim(),
    images: result.content.filter((block) => block.type === 'image'),
  };
}

/** The output of code that must succeed. */
export async function outputOf(session, language, code, args) {
  const { output, exitCode, notes } = await execute(session, language, code, args);
  assert.equal(exitCode, 0, `${code}\n${output}\n${notes}`);
  return output;
}

/** Saves each of `files`, which maps a filename to its code, in order and without running it. */
export async function saveAll(session, language, files) {
  for (const [filename, code] of Object.entries(files)) {
    const { valid, text } = await validate(session, language, code, { filename, save: true });
    assert.ok(valid, text);
  }
}

/** Resolves to { valid, text }. */
export async function validate(session, language, code, args = {}) {
  const result = await session.raw('validate_code', { language, code, ...args });
  if (!jobOf(result)) return { valid: !result.isError, text: textsOf(result)[0] };
  const { exitCode, output } = await follow(session, result);
  return { valid: exitCode === 0, text: output.trim() };
}
