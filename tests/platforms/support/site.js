// A guest has no network card. This gives it a public address, and a neighbour in a network
// namespace of the same guest that plays the internet, the local network and a name server.

import assert from 'node:assert/strict';

const HOST = '203.0.113.1';
const PUBLIC = '203.0.113.9';
const LOCAL = '192.168.9.9';
const NAME = 'api.example.test';

export function startSite(guest) {
  return guest.sh(`
    mkdir /site; cd /site
    echo served >index.html
    echo 'nameserver ${PUBLIC}' >/etc/resolv.conf
    ip netns add far
    ip link add near type veth peer name far netns far
    printf '%s\\n' 'address add ${HOST}/24 dev near' 'link set near up' 'route add default via ${PUBLIC}' | ip -batch -
    printf '%s\\n' 'address add ${PUBLIC}/24 dev far' 'address add ${LOCAL} dev far' 'link set far up' | ip -n far -batch -
    openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key -out certificate \\
      -subj /CN=${NAME} -addext subjectAltName=DNS:${NAME}
    install -D -m 644 certificate /etc/ssl/certs/ca-certificates.crt
    printf 'HTTP/1.1 204 No Content\\r\\nConnection: close\\r\\n\\r\\n' >reply
    busybox httpd
    ip netns exec far sh -ec '
      busybox httpd
      dnsmasq --no-resolv --user=root --group=root --local=/test/ --address=/${NAME}/${PUBLIC}
      socat OPENSSL-LISTEN:443,fork,verify=0,cert=certificate,key=key SYSTEM:"sed -u /^.$/q >request; cat reply" &'`);
}

export async function checkFence(workspace) {
  const fetch = (...hosts) =>
    workspace.exec(`for host in ${hosts.join(' ')}; do busybox wget -qO- -T 60 http://$host/ || echo refused; done`);

  const closed = await fetch(PUBLIC, LOCAL, HOST);
  assert.equal(closed.stdout, 'served\nrefused\nrefused\n', JSON.stringify(closed));
  assert.ok(closed.refused.includes(`${LOCAL}:80`), closed.refused);

  await workspace.owner.sh(`berth network allow ${workspace.name} ${LOCAL}:80 host:80`);
  const open = await fetch(LOCAL, HOST);
  assert.equal(open.stdout, 'served\nserved\n', JSON.stringify(open));
}

// The name filter and the injector, of which the second runs under a list of system calls.
export async function checkSecret(workspace) {
  await workspace.owner.sh(`printf the-real-key | berth secret set KEY --host ${NAME} --workspace ${workspace.name}`);
  const said = await workspace.sh(`echo $KEY; curl -sSk -w '%{http_code}' -H "X-Key: $KEY" https://${NAME}/`);
  assert.match(said, /^berth-placeholder-\S+\n204$/);
  assert.match(await workspace.owner.sh('cat /site/request'), /^X-Key: the-real-key\r$/im);
}
