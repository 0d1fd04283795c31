// Pictures reach the model whole, and within what every client and model takes. Pillow makes them,
// and says what the reply shows.
import assert from 'node:assert/strict';
import { createHash } from 'node:crypto';
import { test } from 'node:test';
import { newWorkstation } from './support/berth.js';
import { execute, outputOf, textsOf } from './support/code.js';
import { UPSTREAM } from './support/upstream.js';

const REPLY_BYTES_MAX = 1_000_000;
const SIDE_MAX = 8000;
const [RED, BLUE] = [[255, 0, 0], [0, 0, 255]];

const { berth, session: any, status } = await newWorkstation(
  { memory: '500m' },
  { BERTH_IMAGE: process.env.BERTH_TEST_FULL_IMAGE, EXECUTION_TIMEOUT: '280', BERTH_SECRET_STORE: 'file' },
);
const session = any.in(status.workspace.id);
const python = (code) => outputOf(session, 'python', code);

await python(`
import base64, io, json, os, struct, zlib
from PIL import Image, ImageOps

def marked(size, noise=False):
    "Red in the top left quarter, and blue or noise elsewhere."
    image = Image.frombytes("RGB", size, os.urandom(size[0] * size[1] * 3)) if noise else Image.new("RGB", size, "blue")
    image.paste("red", (0, 0, size[0] // 2, size[1] // 2))
    return image

def save_black(path, width, height):
    "A PNG of one bit for each pixel, which Pillow would take a byte for."
    chunk = lambda data: struct.pack(">I", len(data) - 4) + data + struct.pack(">I", zlib.crc32(data))
    header = chunk(b"IHDR" + struct.pack(">IIBBBBB", width, height, 1, 0, 0, 0, 0))
    pixels = chunk(b"IDAT" + zlib.compress(bytes((1 + width // 8) * height), 1))
    with open(path, "wb") as file:
        file.write(b"\\x89PNG\\r\\n\\x1a\\n" + header + pixels + chunk(b"IEND"))

def look(image):
    image = image.convert("RGB")
    w, h = image.size
    quarters = [image.getpixel((w * x // 4, h * y // 4)) for y in (1, 3) for x in (1, 3)]
    red = [index for index, (r, g, b) in enumerate(quarters) if r > 240 and g < 15 and b < 15]
    print(json.dumps({"size": image.size, "red": red, "last": [255 * round(c / 255) for c in quarters[3]]}))
`);

const look = async ({ data }) =>
  JSON.parse(await python(`look(Image.open(io.BytesIO(base64.b64decode("${data}"))))`));

/** Resolves to what the reply says of the file, its picture, and what that shows. */
async function read(path) {
  const result = await session.raw('file_read', { path });
  assert.ok(!result.isError, result.content[0].text);
  assert.ok(JSON.stringify(result).length < REPLY_BYTES_MAX);
  const image = result.content.find(({ type }) => type === 'image');
  return { facts: JSON.parse(result.content[0].text), image, shown: await look(image) };
}

for (const format of ['png', 'jpeg', 'gif', 'webp']) {
  test(`a ${format} that fits is sent as it is, and one cut short is an error`, async () => {
    const path = `/workspace/small.${format}`;
    await python(`marked((300, 200), noise=True).save("${path}")`);
    const { facts, image } = await read(path);
    assert.deepEqual([facts.width, facts.height, facts.shownWidth], [300, 200, undefined]);
    assert.equal(image.mimeType, `image/${format}`);
    assert.equal(createHash('sha256').update(image.data, 'base64').digest('hex'), await session.sh(`sha256sum ${path} | cut -c-64`));

    for (const keep of ['-1', '5000', '20']) {
      await session.sh(`head -c ${keep} ${path} >cut`);
      assert.match(await session.refusal('file_read', { path: 'cut' }), /cut short or damaged.*base64/, keep);
    }
  });

  test(`a ${format} of 9,000 pixels is scaled to fit, and the reply has its true size`, async () => {
    await python(`marked((90, 9000)).save("/workspace/tall.${format}")`);
    const { facts, shown } = await read(`tall.${format}`);
    assert.deepEqual([facts.width, facts.height, facts.shownWidth, facts.shownHeight], [90, 9000, 80, SIDE_MAX]);
    assert.deepEqual(shown, { size: [80, SIDE_MAX], red: [0], last: BLUE });
  });
}

test('a picture of 3 MB is made to fit in a reply of 1 MB', async () => {
  await python('marked((1400, 1000), noise=True).save("/workspace/heavy.png", compress_level=1)');
  const { facts, image, shown } = await read('heavy.png');
  assert.ok(facts.bytes > 3_000_000);
  assert.deepEqual([facts.width, facts.height, facts.mimeType], [1400, 1000, 'image/png']);
  assert.equal(image.mimeType, 'image/jpeg');
  assert.deepEqual([shown.size, shown.red], [[facts.shownWidth, facts.shownHeight], [0]]);
  assert.ok(facts.shownWidth > 900, 'no smaller than it must be');
  assert.ok(Math.abs(facts.shownWidth / facts.shownHeight - 1.4) < 0.01);
});

test('a photograph is scaled the way up that its camera says', async () => {
  for (let orientation = 1; orientation <= 8; orientation++) {
    const upright = JSON.parse(
      await python(`
exif = Image.Exif(); exif[0x112] = ${orientation}
marked((9000, 90)).save("/workspace/photo.jpg", exif=exif)
look(ImageOps.exif_transpose(Image.open("/workspace/photo.jpg")))`),
    );
    const { facts, shown } = await read('photo.jpg');
    assert.deepEqual([[facts.width, facts.height], shown.red], [upright.size, upright.red], `${orientation}`);
  }
});

test('colours survive in inks, palettes, greys of 16 bits, animations and behind glass', async () => {
  const cases = {
    'ink.jpg': ['marked((90, 9000)).convert("CMYK").save(path)', BLUE],
    'palette.png': ['marked((90, 9000)).convert("P").save(path)', BLUE],
    'deep.png': ['Image.new("I;16", (90, 9000), 65535).save(path)', [255, 255, 255]],
    'moving.gif': ['Image.new("RGB", (90, 9000), "red").save(path, save_all=True, append_images=[marked((90, 9000))])', RED],
    'moving.webp': ['Image.new("RGB", (90, 9000), "red").save(path, save_all=True, append_images=[marked((90, 9000))])', RED],
    'glass.png': [
      'i = marked((900, 900), noise=True).convert("RGBA"); i.paste((0, 0, 0, 0), (450, 450, 900, 900)); i.save(path, compress_level=0)',
      [255, 255, 255],
    ],
  };
  for (const [name, [code, last]] of Object.entries(cases)) {
    await python(`path = "/workspace/${name}"\n${code}`);
    const { facts, shown } = await read(name);
    assert.ok(facts.shownWidth, name);
    assert.deepEqual(shown.last, last, name);
  }
});

test('a picture with too many pixels is refused by its header', async () => {
  await python('save_black("/workspace/vast.png", 20000, 20000)');
  assert.match(await session.refusal('file_read', { path: 'vast.png' }), /20000 by 20000 pixels, and at most 128000000/);
});

test('a picture that fills the memory fails alone', async () => {
  await python('save_black("/workspace/large.png", 9000, 14000)');
  assert.match(await session.refusal('file_read', { path: 'large.png' }), /do not fit in the workstation's memory/);
  assert.equal(await python('print(marked((2, 2)).size)'), '(2, 2)\n');
});

test('a figure of 4 by 120 inches is scaled, and the reply has its true size', async () => {
  const code = 'import matplotlib.pyplot as plt\nplt.figure(figsize=(4, 120)); plt.plot([1, 2]); plt.show()';
  const { images, notes } = await execute(session, 'python', code);
  const [, height, shownWidth] = /^Figure 1 has \d+x(\d+) pixels, and is shown at (\d+)x8000\.$/.exec(notes);
  assert.ok(height > SIDE_MAX);
  assert.deepEqual((await look(images[0])).size, [Number(shownWidth), SIDE_MAX]);
});

test('figures share the room in one reply', async () => {
  const code = `import matplotlib.pyplot as plt
for _ in range(3):
    plt.figure(figsize=(5, 5)); plt.imshow(marked((600, 600), noise=True), interpolation="nearest")
plt.show()`;
  const result = await session.raw('execute_code', { language: 'python', code });
  assert.equal(result.content.filter(({ type }) => type === 'image').length, 3, textsOf(result).join());
  assert.ok(JSON.stringify(result).length < REPLY_BYTES_MAX);
});

test("so do another MCP server's pictures, each in its place among the text", async () => {
  await berth.output('mcp', 'add', 'camera', '--yes', '--command', process.execPath, '--', UPSTREAM, 'legacy');
  await berth.output('mcp', 'load', 'camera', '--sandbox', status.workspace.id);
  await python('marked((90, 9000)).save("/workspace/page.png"); marked((8, 8)).save("/workspace/icon.png")');
  const picture = async (command) => ({ type: 'image', mimeType: 'image/png', data: await session.sh(`${command} | base64 -w0`) });
  const [before, icon] = [{ type: 'text', text: 'the page' }, await picture('cat icon.png')];
  const content = [before, await picture('cat page.png'), await picture('head -c 60 icon.png'), icon];

  const result = await session.raw('mcp-exec', { name: 'camera__repeat', arguments: { result: { content, structuredContent: { n: 1 } } } });
  const [first, page, third, notes, ...more] = result.content;
  assert.deepEqual([first, third, more, result.structuredContent], [before, icon, [], { n: 1 }]);
  assert.deepEqual((await look(page)).size, [80, SIDE_MAX]);
  assert.match(notes.text, /^Figure 1 has 90x9000 pixels, and is shown at 80x8000\.\nFigure 2 cannot be shown: it is cut short/);
});
