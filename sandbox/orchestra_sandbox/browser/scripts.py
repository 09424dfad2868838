"""The JavaScript that runs in pages. A function with `this` is called on an element."""

ONE_TAB = """
window.open = (url) => { if (url) location.assign(url); return null; };
for (const kind of ["click", "submit"]) addEventListener(kind, (event) => {
    const opener = event.composedPath().find((node) => node.matches?.("a[target=_blank], form[target=_blank]"));
    if (opener) opener.target = "_self";
}, true);
"""

# `Date.now` goes on counting, since debouncing and scripted animations would otherwise never end.
REPEATABLE = """(moment) => {
    let seed = 1;
    Math.random = () => (seed = seed * 48271 % 2147483647) / 2147483647;
    const RealDate = Date;
    RealDate.now = () => moment + Math.floor(performance.now());
    Date = new Proxy(RealDate, {
        construct: (target, given, made) => Reflect.construct(target, given.length ? given : [moment], made),
        apply: () => new RealDate(moment).toString(),
    });
}"""

HOLD_STILL = """async () => {
    const sheet = new CSSStyleSheet();
    sheet.replaceSync("* { caret-color: transparent !important; scroll-behavior: auto !important }");
    document.adoptedStyleSheets = [...document.adoptedStyleSheets, sheet];
    for (const animation of document.getAnimations()) {
        try { animation.finish(); } catch { animation.cancel(); }
    }
    for (const video of document.querySelectorAll("video")) { video.pause(); video.currentTime = 0; }
    await Promise.race([document.fonts.ready, new Promise((resolve) => setTimeout(resolve, 3000))]);
}"""

COVERED_BY = """function () {
    const element = this.nodeType === Node.TEXT_NODE ? this.parentElement : this;
    const range = document.createRange();
    range.selectNode(this);
    const box = (this === element ? this : range).getClientRects()[0];
    const top = box && element.getRootNode().elementFromPoint(box.x + box.width / 2, box.y + box.height / 2);
    if (!top || element.contains(top) || top.contains(element) || top.closest("label")) return "";
    return top.localName + (top.id ? "#" + top.id : [...top.classList].map((name) => "." + name).join(""));
}"""

# Returns whether the text is still to be typed. Dates, colours and sliders take no typed text.
PREPARE_FIELD = """function (text) {
    const element = this.nodeType === Node.TEXT_NODE ? this.parentElement : this;
    const field = element.closest("label")?.control ?? element;
    const isInput = field.matches("textarea, input:not([type=checkbox], [type=radio], [type=submit], [type=file])");
    if (!isInput && !field.isContentEditable) throw "It is not a text field.";
    if (field.disabled || field.readOnly) throw "The field is disabled or read-only.";
    field.focus();
    if (/^(date|time|month|week|color|range)/.test(field.type)) {
        Object.getOwnPropertyDescriptor(HTMLInputElement.prototype, "value").set.call(field, text);
        for (const kind of ["input", "change"]) field.dispatchEvent(new Event(kind, {bubbles: true}));
        return false;
    }
    isInput ? field.select() : getSelection().selectAllChildren(field);
    return true;
}"""

CHOOSE = """function (text) {
    if (!this.options) throw "It is not a <select>. Click it, and then click the option.";
    const options = [...this.options];
    const option = options.find((each) => each.label.trim() === text) ?? options.find((each) => each.value === text);
    if (!option) throw "Its options are: " + options.map((each) => each.label).join(", ");
    option.selected = true;
    for (const kind of ["input", "change"]) this.dispatchEvent(new Event(kind, {bubbles: true}));
}"""
