// Prints a pprof file's sample types, and each sample's stack and values, as JSON.

const { readFileSync } = require("node:fs");
const { gunzipSync } = require("node:zlib");
const { Profile } = require("pprof-format");

const profile = Profile.decode(gunzipSync(readFileSync(process.argv[2])));
/** @type {(index: number) => string} */
const name = (index) => profile.stringTable.strings[index];
/** @type {<Item extends {id: number}>(items: Item[], id: number) => Item} */
const find = (items, id) => items.find((item) => item.id === id);
/** @type {(id: number) => string} */
const functionAt = (id) => name(find(profile.function, find(profile.location, id).line[0].functionId).name);

const types = profile.sampleType.map(({ type, unit }) => `${name(type)}/${name(unit)}`);
const samples = profile.sample.map(({ locationId, value }) => [locationId.map(functionAt), value.map(Number)]);
console.log(JSON.stringify({ types, samples }));
