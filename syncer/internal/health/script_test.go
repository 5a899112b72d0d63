package health_test

import (
	"fmt"
	"strings"
	"testing"

	"headway/syncer/api"
	"headway/syncer/internal/health"
)

func judgeBy(t *testing.T, script string) health.Result {
	t.Helper()
	rules, _ := health.NewRules(map[string]string{"example.com/Widget": script})
	return rules.Of(object(t, "Widget.example.com", "spec: {size: 3, ratio: 0.5, lit: true, parts: [{name: a}, {name: b}]}"))
}

func TestScriptResults(t *testing.T) {
	for _, want := range []verdict{
		{`local names = {}
		  for _, part in ipairs(obj.spec.parts) do table.insert(names, part.name) end
		  if obj.status == nil and obj.spec.lit then
		    return {status = "Progressing", message = table.concat(names, "+") .. " of " .. obj.spec.size .. string.format(" at %.1f", obj.spec.ratio)}
		  end`, api.Progressing, "a+b of 3 at 0.5"},
		{`local os = require("os"); print(os.time()); return {status = "Healthy", message = os.date("!%Y", 0) .. math.floor(1.5)}`, api.Healthy, "19701"},
		{`local keys = ""; for key in pairs(obj.spec) do keys = keys .. key .. " " end; return {status = "Healthy", message = keys}`, api.Healthy, "lit parts ratio size"},
		{`local all = {}; for i = 1, 5000 do all[i] = i end
		  local words = ""; for word in ("a b"):gmatch("%a") do words = words .. word:gsub("%a", {a = "1", b = "2"}) end
		  return {status = "Healthy", message = ("%s, 100%% of %5d"):format(words, #table.concat(all, ","))}`, api.Healthy, "12, 100% of 23892"},
		{`return {status = "Degraded"}`, api.Degraded, "script says Degraded"},
		{`return {status = "Fine"}`, api.HealthUnknown, `"Fine"`},
		{`return {message = "no status"}`, api.HealthUnknown, "does not exist"},
		{"\ufeff-- saved on Windows\r\nreturn {status = 'Healthy'}\r\n", api.Healthy, ""},
		{`local n = 0; for i = 1, 6e4 do n = n + 1 end; return {status = "Healthy", message = n}`, api.Healthy, "60000"},
		{`return {}`, "", ""},
		{`return nil`, "", ""},
	} {
		got := judgeBy(t, want.body)
		if got.Err != nil || got.Status != want.status || !strings.Contains(got.Message, want.says) || got.Gates != (want.status != "") {
			t.Errorf("%s\n got %+v\nwant %s: %s", want.body, got, want.status, want.says)
		}
	}
}

func TestABadScriptFailsWithItsCause(t *testing.T) {
	for script, want := range map[string]string{
		`if then`:                 "line:1",
		`return obj.status.phase`: "script:1: attempt to index",
		`return "Healthy"`:        "must return a table",
		`while true do end`:       "did not end",
		`local function f() return 1 + f() end; f()`:            "overflow",
		`return ("x"):rep(1e11)`:                                "more memory than the limit of 128 MiB",
		`return {status = "Healthy", message = ("x"):rep(9e6)}`: "over the limit of 8 MiB",
		`io.open("marker")`:                                     "attempt to index",
		`os.getenv("HOME")`:                                     "attempt to call",
		`require("os").remove("marker")`:                        "attempt to call",
		`require("io")`:                                         `no library "io"`,
		`dofile("marker")`:                                      "attempt to call",
	} {
		got := judgeBy(t, script)
		if got.Status != api.HealthUnknown || got.Err == nil || !strings.Contains(got.Message, want) || !strings.Contains(got.Message, "example.com/Widget") {
			t.Errorf("%s\n got %+v\nwant Unknown: %s", script, got, want)
		}
	}
}

func TestSlowScriptIsDeferredForThoseWhoCannotWait(t *testing.T) {
	rules, _ := health.NewRules(map[string]string{
		"Pod": fmt.Sprintf(`if obj.spec.big then local s = ("x"):rep(1e11) end; return {status = "Healthy"} -- %p`, t),
	})
	big, small := object(t, "Pod", "metadata: {uid: a}, spec: {big: true}"), object(t, "Pod", "metadata: {uid: b}, spec: {}")
	if got := rules.Quickly(big); got.Status != api.HealthUnknown || got.Deferred() || got.Expires.IsZero() {
		t.Errorf("the object that the script fails on: %+v", got)
	}
	if got := rules.Quickly(small); got.Status != api.Progressing || !got.Deferred() || !got.Gates {
		t.Errorf("another object, at once: %+v", got)
	}
	if got := rules.Of(small); got.Status != api.Healthy {
		t.Errorf("another object, in the end: %+v", got)
	}
}

func TestAScriptLeavesNothingForTheNextObject(t *testing.T) {
	rules, _ := health.NewRules(map[string]string{"Pod": `runs = (runs or 0) + 1; obj.spec.seen = true; return {status = "Healthy", message = runs}`})
	pod := object(t, "Pod", "spec: {}")
	rules.Of(pod)
	if got := rules.Of(pod); got.Message != "1" || len(pod.Object["spec"].(map[string]any)) != 0 {
		t.Errorf("second run: %+v, and the object is now %v", got, pod.Object)
	}
}

func TestTheMostSpecificScriptDecides(t *testing.T) {
	scripts := map[string]string{}
	for _, target := range []string{"*/*", "*.example.com/*", "a.example.com/Widget", "apps/Deployment"} {
		scripts[target] = `return {status = "Healthy", message = "` + target + `"}`
	}
	rules, _ := health.NewRules(scripts)
	for kind, want := range map[string]string{
		"Widget.a.example.com": "a.example.com/Widget", "Gadget.a.example.com": "*.example.com/*",
		"Widget.other.org": "*/*", "Deployment.apps": "apps/Deployment", "Service": "of type ClusterIP",
	} {
		if got := rules.Of(object(t, kind, "spec: {}")); got.Message != want {
			t.Errorf("%s: got %q, want %q", kind, got.Message, want)
		}
	}
}
