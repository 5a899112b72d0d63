package browser

import (
	"encoding/json"
	"fmt"

	"github.com/chromedp/chromedp"

	"headway/test/sandbox/sandboxtest"
	"headway/test/sandbox/scope"
)

// find is a script that gives the first element in sight that matches a selector and holds every one of some words.
const find = `((selector, words) => [...document.querySelectorAll(selector)].find((element) => {
	const text = (element.innerText ?? "").replace(/\s+/g, " ");
	return element.checkVisibility() && (words ?? []).every((word) => text.includes(word));
}))`

// press finds and clicks in one go, so that no push comes between. It clicks only what a pointer could reach.
const press = `((element) => {
	if (!element || document.readyState !== "complete" || document.querySelector("[aria-busy]")) return false;
	// htmx starts on a timer, which on a busy machine fires after the page has loaded.
	if (document.querySelector("[hx-post], [hx-get]") && !document.querySelector("[data-htmx-powered]")) return false;
	element.scrollIntoView({block: "center", inline: "center"});
	const box = element.getClientRects()[0];
	if (!element.contains(document.elementFromPoint(box.x + box.width / 2, box.y + box.height / 2))) return false;
	element.focus();
	element.click();
	return true;
})`

func call(function string, args ...any) string {
	list, _ := json.Marshal(args) // They are strings.
	return fmt.Sprintf("%s(...%s)", function, list)
}

// Go loads a path, and waits until the page is live, if it is one that can be.
func (tab *Tab) Go(path string) {
	tab.t.Helper()
	tab.Load(path)
	tab.WaitLive()
}

// Load only loads a path.
func (tab *Tab) Load(path string) {
	tab.t.Helper()
	tab.do(chromedp.Navigate(tab.site + path))
}

// WaitLive waits until the page has had its first push.
func (tab *Tab) WaitLive() {
	tab.t.Helper()
	tab.Until("be live", `document.readyState === "complete" && !document.querySelector("[aria-busy]") &&
		(!document.querySelector("[id^=socket-]") || "live" in document.documentElement.dataset)`)
}

// Until waits until a script gives true. What completes the words "gave up waiting for the page to".
func (tab *Tab) Until(what, script string) {
	tab.t.Helper()
	var err error
	held := sandboxtest.Poll(tab.t.Context(), sandboxtest.Timeout, func() (done bool) {
		// A script fails while the page is being replaced.
		done, err = chromedp.Run(tab.ctx, chromedp.Evaluate[bool]("Boolean("+script+")"))
		return done
	})
	if !held {
		tab.t.Fatalf("gave up waiting for the page to %s (last error: %v)\n%s", what, err, tab.Eval(`location.href + "\n" + document.body.innerText`))
	}
}

// Eval runs a script, and returns what it gives or promises, as text.
func (tab *Tab) Eval(script string) string {
	tab.t.Helper()
	text, err := chromedp.Run(tab.ctx, chromedp.Evaluate[string]("(async () => String(await ("+script+")))()", chromedp.EvalAwaitPromise))
	scope.Check(tab.t, err)
	return text
}

// See waits until an element that matches the selector is in sight and holds all the words.
func (tab *Tab) See(selector string, words ...string) {
	tab.t.Helper()
	tab.Until(fmt.Sprintf("show %s %q", selector, words), call(find, selector, words))
}

// Gone waits until no such element is in sight.
func (tab *Tab) Gone(selector string, words ...string) {
	tab.t.Helper()
	tab.Until(fmt.Sprintf("lose %s %q", selector, words), "!"+call(find, selector, words))
}

// Click clicks such an element, once no request is pending.
func (tab *Tab) Click(selector string, words ...string) {
	tab.t.Helper()
	tab.Until(fmt.Sprintf("offer %s %q", selector, words), press+"("+call(find, selector, words)+")")
}

// Type types over what a field holds.
func (tab *Tab) Type(selector, text string) {
	tab.t.Helper()
	tab.Click(selector)
	tab.Eval("document.activeElement.select()")
	tab.Press(text)
}

// Fill sets a field or a select at once, as pasting or choosing does.
func (tab *Tab) Fill(selector, value string) {
	tab.t.Helper()
	tab.See(selector)
	tab.Eval(call(`((selector, value) => {
		const field = document.querySelector(selector);
		field.value = value;
		for (const type of ["input", "change"]) field.dispatchEvent(new Event(type, {bubbles: true}));
	})`, selector, value))
}

// Press sends keys to whatever has the focus. chromedp's package kb names those that are not letters.
func (tab *Tab) Press(keys string, modifiers ...chromedp.Modifier) {
	tab.t.Helper()
	tab.do(chromedp.KeyEvent(keys, chromedp.KeyModifiers(modifiers...)))
}
