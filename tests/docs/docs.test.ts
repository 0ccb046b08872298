// The docs hold. In every Markdown file, relative links and their anchors resolve. In README.md,
// docs/ and the examples' READMEs, each fenced snippet names its language and is checked by it:
//
//   sh             It is valid shell. Its `mandated` commands are run in order, in a folder for that
//                  page which has what `mandated init` writes and the user alice, unless the page
//                  makes them. `serve` and `demo` are stopped once they are up. Other programs are
//                  not run, but `echo '…' |` gives its input, and `cargo test --test it NAME` must name
//                  tests. A command with a PLACEHOLDER, a $variable, an absolute path or --config is
//                  only checked against the command line's subcommands and flags.
//   sh no_run      The same, with every command only checked.
//   toml           With `actions` tables, it is a type for `mandated type check`. Otherwise it is laid
//                  over what `mandated init` writes, for `mandated config check`. A secret may be "…".
//                  Files that it names are supplied, and so are the types that the docs define.
//   json, http     The JSON, or the JSON body, parses.
//   rust           The page is a doctest: src/ includes it with `#[doc = include_str!(…)]`.
//   text, mermaid  Output and pictures, which are not checked.
//   any other      TypeScript, Python and the rest are excerpts of a file in examples/, indentation
//                  aside. A comment line that starts with … stands for lines left out.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { existsSync } from "node:fs";
import { dirname, join, normalize } from "node:path";
import { test } from "node:test";

import GithubSlugger from "github-slugger";
import { marked } from "marked";

import { ROOT } from "../support/server.ts";
import { read, tracked } from "./repository.ts";
import { checkShell, openFolder } from "./shell.ts";
import { checkToml } from "./toml.ts";

function tokens(page: string, ...types: string[]) {
  const found = [];
  marked.walkTokens(marked.lexer(read(page)), (token) => void (types.includes(token.type) && found.push(token)));
  return found;
}

function checkLink(page: string, href: string) {
  const [path, anchor] = href.split("#").map(decodeURIComponent);
  const target = path ? normalize(join(dirname(page), path)) : page;
  assert(existsSync(join(ROOT, target)), `${page} links to ${href}, which does not exist`);
  if (anchor && target.endsWith(".md")) {
    const slugger = new GithubSlugger();
    const anchors = tokens(target, "heading").map((heading) => slugger.slug(heading.text));
    assert(anchors.includes(anchor), `${page} links to ${href}, but the anchors are ${anchors.join(", ")}`);
  }
}

const unindented = (text: string) => text.replaceAll(/^\s+/gm, "").trim();
const examples = tracked("examples", ":!*.md").map((file) => unindented(read(file)));

function checkExcerpt(snippet: string) {
  const parts = snippet.split(/^\s*(?:\/\/|#) ….*$/m).map(unindented);
  const isFound = examples.some((source) => parts.every((part) => source.includes(part)));
  assert(isFound, "this is not an excerpt of any file in examples/");
}

function checkDoctest(page: string, language: string) {
  assert.doesNotMatch(language, /ignore/, "a doctest may be `no_run`, but not ignored");
  const pattern = String.raw`doc = include_str!\("[./]*${page}"\)`;
  assert.doesNotThrow(() => execFileSync("git", ["grep", "-qE", pattern, "src"], { cwd: ROOT }), `src/ must include ${page}`);
}

const pages = tracked("*.md");
const manual = pages.filter((page) => /^(README\.md|docs\/|examples\/)/.test(page));
const snippets = (page: string) => tokens(page, "code").filter((code) => code.codeBlockStyle !== "indented");
const tomls = manual.flatMap(snippets).filter((code) => code.lang === "toml").map((code) => code.text);

test("relative links resolve", async (t) => {
  assert(pages.length > 0);
  for (const page of pages) {
    const inHtml = tokens(page, "html").flatMap(({ raw }) => [...raw.matchAll(/(?:src|href)="([^"]+)"/g)]);
    const links = [...tokens(page, "link", "image").map((link) => link.href), ...inHtml.map((match) => match[1])];
    const relative = links.filter((href) => !URL.canParse(href));
    if (relative.length > 0) await t.test(page, () => relative.forEach((href) => checkLink(page, href)));
  }
});

for (const page of manual) {
  const code = snippets(page).filter(({ lang }) => lang !== "text" && lang !== "mermaid");
  if (code.length === 0) continue;

  test(`the snippets of ${page} hold`, async (t) => {
    const folder = await openFolder(t, code.filter(({ lang }) => lang === "sh").map(({ text }) => text).join("\n"));
    for (const { lang, text, raw } of code) {
      const line = read(page).split(raw)[0].split("\n").length;
      await t.test(`${page}:${line} (${lang})`, async () => {
        assert(lang, "name the snippet's language");
        if (lang === "sh" || lang === "sh no_run") await checkShell(text, folder, lang === "sh");
        else if (lang === "toml") await checkToml(text, tomls);
        else if (lang === "json") JSON.parse(text);
        else if (lang === "http") text.split(/\n\n/).filter((part) => /^[{[]/.test(part)).forEach((body) => JSON.parse(body));
        else if (lang.startsWith("rust")) checkDoctest(page, lang);
        else checkExcerpt(text);
      });
    }
  });
}
