// Turns on the buttons that copy and print the secrets on a page. Without it they stay hidden.

/**
 * @param {string} id
 * @param {(button: HTMLElement) => unknown} action
 * @returns {void}
 */
function enable(id, action) {
  const button = document.getElementById(id);
  if (!button) return;
  button.addEventListener("click", () => action(button));
  button.hidden = false;
}

enable("print", () => print());
enable("copy", async (button) => {
  const secrets = Array.from(document.querySelectorAll(".secrets li"), (item) => item.textContent);
  try {
    await navigator.clipboard.writeText(secrets.join("\n"));
    button.textContent = "Copied";
  } catch {
    button.textContent = "Not copied: select the text instead";
  }
});
