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
 * @param {ArrayBuffer | null | undefined} bytes
 * @returns {string | undefined}
 */
function base64url(bytes) {
  if (!bytes) return undefined;
  const base64 = btoa(String.fromCharCode(...new Uint8Array(bytes)));
  return base64.replaceAll("+", "-").replaceAll("/", "_").replaceAll("=", "");
}

/**
 * The credential as WebAuthn's JSON. Password managers answer with objects of their own, whose
 * `toJSON` may be missing or may throw, so this reads the members one by one.
 *
 * @param {PublicKeyCredential} credential
 * @returns {string}
 */
function serialized({ id, rawId, type, response }) {
  const said = /** @type {Partial<AuthenticatorAttestationResponse & AuthenticatorAssertionResponse>} */ (response);
  return JSON.stringify({
    id,
    rawId: base64url(rawId),
    type,
    clientExtensionResults: {},
    response: {
      clientDataJSON: base64url(said.clientDataJSON),
      attestationObject: base64url(said.attestationObject),
      authenticatorData: base64url(said.authenticatorData),
      signature: base64url(said.signature),
      userHandle: base64url(said.userHandle),
    },
  });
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
    // A second challenge would replace the one that is being answered, or cut off its result.
    if (isBusy) return;
    isBusy = true;
    alert.textContent = field.value = "";
    try {
      field.value = serialized(/** @type {PublicKeyCredential} */ (await answer(form)));
      form.submit();
    } catch (error) {
      alert.textContent = explain(error);
      isBusy = false;
    }
  });
  // Back can bring the page back as it was left.
  addEventListener("pageshow", () => (isBusy = false));
  form.hidden = false;
  form.nextElementSibling?.remove();
}

if (typeof globalThis.PublicKeyCredential?.parseRequestOptionsFromJSON === "function") {
  for (const form of document.forms) {
    if (form.dataset.passkey) enable(form);
  }
}
