package health_test

import (
	"runtime"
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
		`while true do pcall(function() while true do end end) end`:                                    "did not end",
		`local function f() return 1 + f() end; f()`:                                                   "stack overflow",
		`local s = "x"; while true do s = s .. s end`:                                                  "did not end",
		`return ("x"):rep(1e12)`:                                                                       "16 MiB",
		`local s = ("x"):rep(1e5); return s:gsub("x", s)`:                                              "16 MiB",
		`local s = ("x"):rep(1e5); return s:gsub("x", {x = s})`:                                        "16 MiB",
		`local t = {}; for i = 1, 2e4 do t[i] = i end; return table.concat(t, ("x"):rep(1e6))`:         "16 MiB",
		`local t = {}; for i = 1, 2e4 do t[i] = i end; return ("%999999d"):rep(2e4):format(unpack(t))`: "16 MiB",
		`for _ in ("x"):rep(1e7):gmatch(".") do end`:                                                   "16 MiB",
		`local all = {}; while true do local t = {}; t[1e5] = 1; all[#all + 1] = t end`:                "did not end",
		`local t = {}; while true do t[6e7] = 1 end`:                                                   "did not end",
		`local t; while true do local u = {}; u.next = t; u[1] = 1; t = u end`:                         "did not end",
		`local t, s = {}, ("x"):rep(1e4); while true do t[#t + 1] = s .. #t end`:                       "did not end",
		`io.open("marker")`:              "attempt to index",
		`os.getenv("HOME")`:              "attempt to call",
		`require("os").remove("marker")`: "attempt to call",
		`require("io")`:                  `no library "io"`,
		`dofile("marker")`:               "attempt to call",
	} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		got := judgeBy(t, script)
		runtime.ReadMemStats(&after)
		// This counts garbage too, of which a list that grows leaves four times its size.
		if took := (after.TotalAlloc - before.TotalAlloc) >> 20; took > 700 {
			t.Errorf("%s\nallocated %d MiB", script, took)
		}
		if got.Status != api.HealthUnknown || got.Err == nil || !strings.Contains(got.Message, want) || !strings.Contains(got.Message, "example.com/Widget") {
			t.Errorf("%s\n got %+v\nwant Unknown: %s", script, got, want)
		}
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
