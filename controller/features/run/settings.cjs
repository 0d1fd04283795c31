// Runs in a workstation, and merges an assistant's "settings" into its files in the home folder.
const fs = require('node:fs');
const path = require('node:path');

const isObject = (value) => value?.constructor === Object;
const expand = (value) => (/^\$\w+$/.test(value) ? process.env[value.slice(1)] || undefined : value);

function merge(present, wanted) {
  if (Array.isArray(wanted)) {
    return [...new Set([present ?? [], wanted.map(expand)].flat())].filter((each) => each !== undefined);
  }
  if (!isObject(wanted)) return expand(wanted) ?? present;
  const merged = isObject(present) ? { ...present } : {};
  for (const [name, value] of Object.entries(wanted)) {
    const key = expand(name);
    if (key) merged[key] = merge(merged[key], value);
  }
  return merged;
}

for (const [name, wanted] of Object.entries(JSON.parse(process.argv[1]))) {
  const file = path.join(process.env.HOME, name);
  try {
    const present = fs.existsSync(file) ? JSON.parse(fs.readFileSync(file, 'utf8')) : {};
    const merged = merge(present, wanted);
    if (JSON.stringify(merged) === JSON.stringify(present)) continue;
    fs.mkdirSync(path.dirname(file), { recursive: true });
    fs.writeFileSync(`${file}.${process.pid}`, JSON.stringify(merged, null, 2), { mode: 0o600 });
    fs.renameSync(`${file}.${process.pid}`, file);
  } catch (error) {
    console.error(`berth run: ${file} is left as it is: ${error.message}`);
  }
}
