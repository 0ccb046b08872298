// `npm run lint` starts in the repository's root, so the paths here do too.
import js from "@eslint/js";
import { defineConfig, globalIgnores } from "eslint/config";
import globals from "globals";
import typescript from "typescript-eslint";

export default defineConfig(
  globalIgnores(["target", "**/.venv"]),
  js.configs.recommended,
  { files: ["**/*.ts"], extends: [typescript.configs.recommended] },
  { files: ["src/**/*.js", "templates/**/*.js"], languageOptions: { globals: globals.browser } },
  { files: ["{.ci,benches,examples,tests}/**/*.js"], languageOptions: { globals: globals.node } },
);
