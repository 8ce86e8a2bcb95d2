// Reads {folders, texts} as JSON, and writes the ids of each text, and their decoding, for each folder's tokenizer.
import { readFileSync } from "node:fs";
import { Tokenizer } from "@huggingface/tokenizers";

const read = (file) => JSON.parse(readFileSync(file, "utf8"));
const { folders, texts } = read(0);
const answers = folders.map((folder) => {
  const tokenizer = new Tokenizer(read(`${folder}/tokenizer.json`), read(`${folder}/tokenizer_config.json`));
  const ids = texts.map((text) => tokenizer.encode(text).ids);
  return { ids, texts: ids.map((some) => (some.length ? tokenizer.decode(some) : "")) }; // it refuses an empty list
});
console.log(JSON.stringify(answers));
