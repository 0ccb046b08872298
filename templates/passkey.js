// Completes each passkey form: fetches a challenge, has the browser answer it, and submits the answer.

/**
 * @param {HTMLFormElement} form
 * @returns {Promise<Credential | null>}
 */
async function answer(form) {
  const body = new URLSearchParams();
  new FormData(form).forEach((value, name) => body.append(name, String(value)));
  const response = await fetch(form.dataset.challenge ?? "", { method: "POST", body });
  if (response.headers.get("content-type") !== "application/json") {
    throw new Error("This page is out of date. Reload it.");
  }
  const { publicKey, error, error_description: reason } = await response.json();
  if (error) {
    throw new Error(error === "login_required" ? "Reload this page, and sign in again first." : reason);
  }
  return form.dataset.passkey === "create"
    ? navigator.credentials.create({ publicKey: PublicKeyCredential.parseCreationOptionsFromJSON(publicKey) })
    : navigator.credentials.get({ publicKey: PublicKeyCredential.parseRequestOptionsFromJSON(publicKey) });
}

/**
 * @param {unknown} error
 * @returns {string}
 */
function explain(error) {
  if (error instanceof DOMException) {
    return error.name === "InvalidStateError"
      ? "This device already has a passkey for your account."
      : "No passkey was used. You can try again.";
  }
  return error instanceof Error ? error.message : String(error);
}

/**
 * @param {HTMLFormElement} form
 * @returns {void}
 */
function enable(form) {
  const field = form.elements.namedItem("answer");
  const alert = form.querySelector("[role=alert]");
  if (!(field instanceof HTMLInputElement) || !alert) return;
  let isBusy = false;
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    // A second challenge would replace the one that is being answered.
    if (isBusy) return;
    isBusy = true;
    alert.textContent = field.value = "";
    try {
      field.value = JSON.stringify(await answer(form));
      form.submit();
    } catch (error) {
      alert.textContent = explain(error);
    } finally {
      isBusy = false;
    }
  });
  form.hidden = false;
  form.nextElementSibling?.remove();
}

if (typeof globalThis.PublicKeyCredential?.parseRequestOptionsFromJSON === "function") {
  for (const form of document.forms) {
    if (form.dataset.passkey) enable(form);
  }
}
