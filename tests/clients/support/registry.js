// The assistants' own packages, as `install` has packed them, for npm in a workstation.
import * as fs from 'node:fs';
import { join } from 'node:path';
import { pipeline } from 'node:stream/promises';

const MODULES = join(process.env.BERTH_TEST_ASSISTANTS, '..');
const PACKED = join(MODULES, '..', 'packed');

function describePackages(url) {
  const packages = {};
  for (const folder of fs.readFileSync(join(PACKED, 'folders'), 'utf8').trim().split('\n')) {
    const manifest = JSON.parse(fs.readFileSync(join(MODULES, folder, 'package.json'), 'utf8'));
    const { name, version } = manifest;
    const entry = (packages[name] ??= { name, versions: {} });
    entry.versions[version] = { ...manifest, dist: { tarball: `${url}/${name.slice(1).replace('/', '-')}-${version}.tgz` } };
    if (folder === name) entry['dist-tags'] = { latest: version };
  }
  return packages;
}

/** A route of an Api, at `url`. */
export function registryRoute(url) {
  const packages = describePackages(url);
  return async (request, response) => {
    const name = decodeURIComponent(request.url.split('/').slice(2).join('/'));
    if (packages[name]) response.setHeader('Content-Type', 'application/json').end(JSON.stringify(packages[name]));
    else if (fs.readdirSync(PACKED).includes(name)) await pipeline(fs.createReadStream(join(PACKED, name)), response);
    else response.writeHead(404).end();
  };
}
