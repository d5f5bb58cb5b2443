/**
 * Views describe their elements as data, and render changes the document to match. Strings only ever become
 * text nodes or attribute values, and an element that stays keeps its focus.
 * @typedef {Record<string, string | number | boolean | undefined>} Attributes
 * @typedef {{tag: string, attributes: Attributes, children: Part[]}} Described
 * @typedef {Described | string} Part
 * @typedef {Part | Part[] | false | undefined} Child
 */

/**
 * @param {string} tag
 * @param {Attributes} attributes
 * @param {...Child} children
 * @returns {Described}
 */
export function h(tag, attributes, ...children) {
  return { tag, attributes, children: children.flat().filter((child) => child !== false && child !== undefined) };
}

/**
 * Elements with a data-key are matched by it, and others by their place.
 * @param {Element} parent
 * @param {Part[]} parts
 */
export function render(parent, parts) {
  const keys = new Set(parts.map((part) => typeof part !== "string" && part.attributes["data-key"]));
  /** @type {Map<unknown, ChildNode>} */
  const keyed = new Map();
  for (const child of [...parent.children]) {
    const key = child.getAttribute("data-key");
    if (key !== null && keys.has(key)) keyed.set(key, child);
    else if (key !== null) child.remove();
  }
  let next = parent.firstChild;
  for (const part of parts) {
    const key = typeof part === "string" ? undefined : part.attributes["data-key"];
    const unkeyed = next instanceof Element && next.hasAttribute("data-key") ? null : next;
    const node = update(parent, key === undefined ? unkeyed : (keyed.get(key) ?? null), part);
    keyed.delete(key);
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
  }
  while (next) {
    const surplus = next;
    next = next.nextSibling;
    surplus.remove();
  }
}

/**
 * @param {Element} parent
 * @param {ChildNode | null} node
 * @param {Part} part
 * @returns {ChildNode}
 */
function update(parent, node, part) {
  if (typeof part === "string") {
    if (!(node instanceof Text)) return document.createTextNode(part);
    if (node.data !== part) node.data = part;
    return node;
  }
  const namespace = part.tag === "svg" ? "http://www.w3.org/2000/svg" : parent.namespaceURI;
  const element = node instanceof Element && node.localName === part.tag ? node : document.createElementNS(namespace, part.tag);
  for (const name of new Set([...element.getAttributeNames(), ...Object.keys(part.attributes)])) {
    const value = part.attributes[name];
    if (value === undefined || value === false) element.removeAttribute(name);
    else if (element.getAttribute(name) !== String(value)) element.setAttribute(name, String(value));
  }
  render(element, part.children);
  return element;
}

/**
 * @template {Element} T
 * @param {string} id
 * @param {new () => T} type
 * @returns {T}
 */
export function byId(id, type) {
  const element = document.getElementById(id);
  if (!(element instanceof type)) throw new Error(`the page lacks #${id}`);
  return element;
}

/** @param {string} id */
export const element = (id) => byId(id, HTMLElement);

/** @param {string} id */
export const input = (id) => byId(id, HTMLInputElement);
