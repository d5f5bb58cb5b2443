/** @import {Host} from "./api.js" */
/** @import {State} from "./parts.js" */
import { byId, h, input } from "./dom.js";
import { badge, card } from "./parts.js";

/** The hosts that were there when the view was first opened. @type {Set<string> | undefined} */
let veterans;

/** @param {string} listen */
function controllerAddress(listen) {
  const colon = listen.lastIndexOf(":");
  if (!["", "0.0.0.0", "[::]"].includes(listen.slice(0, colon))) return listen;
  return (["localhost", "127.0.0.1", "[::1]"].includes(location.hostname) ? "THIS_CONTROLLER" : location.hostname) + listen.slice(colon);
}

/**
 * @param {boolean} done
 * @param {string} text
 */
const step = (done, text) => h("li", {}, badge(done ? "good" : "busy", done ? "done" : "waiting"), ` ${text}`);

/**
 * @param {State} state
 * @param {Host} host
 */
function arrival({ fabric }, host) {
  const trials = fabric.cabling.some((cable) => cable.source !== "written");
  const ports = host.ports.map((port) => {
    const cable = fabric.cabling.find(({ end }) => end === `${host.name}/${port}`);
    if (cable) return step(true, `${port} is on port ${cable.label} of ${cable.switch} (${cable.source}).`);
    return step(
      false,
      trials
        ? `The controller is searching for ${port}. It needs an idle port on another host.`
        : `Add ${host.name}/${port} to the switch's ports in the controller's config.`,
    );
  });
  return [step(true, `${host.name} has connected from ${host.address}.`), ...ports];
}

/** @param {State} state */
export function setUpView(state) {
  const connected = state.fabric.hosts.filter((host) => host.connected);
  const known = veterans ?? new Set(connected.map((host) => host.name));
  veterans = known;
  const name = input("new-name").value;
  const command = `sudo lightpath agent --key-file fabric.key --port ${input("new-port").value} --controller ${controllerAddress(state.fabric.listen)}${name && ` --name ${name}`}`;
  const steps = connected.filter((host) => (name ? host.name === name : !known.has(host.name))).flatMap((host) => arrival(state, host));
  return [
    card(
      "Copy the controller's key file to it as fabric.key, and run",
      byId("new-host", HTMLFormElement).checkValidity()
        ? h(
            "div",
            { class: "command" },
            h("code", { id: "command" }, command),
            h("button", { type: "button", "data-action": "copy" }, "Copy"),
          )
        : h("p", { class: "error" }, "Name an interface, and use only letters, digits, dots, dashes and underscores."),
    ),
    card(
      "Its arrival",
      h(
        "ol",
        { class: "steps", "aria-live": "polite" },
        steps.length ? steps : step(false, `${name || "A new agent"} has not connected yet.`),
      ),
    ),
  ];
}
