package project_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"
)

// at is a time of day on Monday 5 January 2026, in UTC.
func at(clock string) time.Time {
	if clock == "" {
		return time.Time{}
	}
	since, _ := time.ParseDuration(clock)
	return time.Date(2026, 1, 5, 0, 0, 0, 0, time.UTC).Add(since)
}

func window(kind, schedule, duration, more string) string {
	if !strings.Contains(more, "[") {
		more = `applications: ["*"], ` + more
	}
	return fmt.Sprintf("{kind: %s, schedule: %q, duration: %s, %s},", kind, schedule, duration, more)
}

func TestWindows(t *testing.T) {
	deny := func(more string) string { return window("deny", "0 10 * * *", "2h", more) }
	allow := func(more string) string { return window("allow", "0 8 * * *", "3h", more) }
	for _, test := range []struct {
		windows, now, started string
		manual                bool
		opens                 string // Empty when the sync may go on.
	}{
		{windows: deny(""), now: "9h59m59s"},
		{windows: deny(""), now: "10h", opens: "12h"},
		{windows: deny(""), now: "12h"},
		{windows: deny(""), now: "11h", manual: true, opens: "12h"},
		{windows: deny("manualSync: true"), now: "11h", manual: true},
		{windows: deny("manualSync: true"), now: "11h", opens: "12h"},
		{windows: deny(""), now: "11h", started: "9h", opens: "12h"},
		{windows: deny("syncOverrun: true"), now: "11h", started: "9h"},
		{windows: deny("syncOverrun: true"), now: "11h", started: "10h30m", opens: "12h"},
		{windows: deny("timeZone: Europe/Berlin"), now: "9h30m", opens: "11h"},
		{windows: deny("") + window("deny", "30 11 * * *", "1h", ""), now: "10h", opens: "12h30m"},
		{windows: window("deny", "* 9-16 * * 1-5", "1h", ""), now: "9h", opens: "17h59m"},
		{windows: allow(""), now: "9h"},
		{windows: allow(""), now: "7h", opens: "8h"},
		{windows: allow("syncOverrun: true"), now: "12h", started: "10h"},
		{windows: allow("") + deny(""), now: "10h30m", opens: "32h"},
		{windows: deny("applications: [other]"), now: "11h"},
		{windows: deny("applications: [other], namespaces: [web]"), now: "11h", opens: "12h"},
		{windows: deny("applications: [other], namespaces: [web], andOperator: true"), now: "11h"},
		{windows: deny(`clusters: ["https://edge"], namespaces: [web], andOperator: true`), now: "11h", opens: "12h"},
	} {
		wait := world{spec: "syncWindows: [" + test.windows + "]"}.accepted(t).Window(at(test.now), at(test.started), test.manual)
		if (wait == nil) != (test.opens == "") || (wait != nil && !wait.Deadline.Equal(at(test.opens))) {
			t.Errorf("%+v: got %+v", test, wait)
		}
	}
}

func TestAHeldSyncNamesTheWindow(t *testing.T) {
	for windows, want := range map[string]string{
		window("deny", "0 10 * * *", "2h", "description: freeze"): `project team denies syncs in the window "0 10 * * *" for 2h (freeze); closed until Mon 5 Jan 12:00 UTC`,
		window("deny", "* * * * *", "24h", ""):                    "no opening is near",
		window("allow", "0 0 30 2 *", "1h", ""):                   "no opening is near",
		window("deny", "TZ=x", "1h", ""):                          "five fields",
		window("deny", "0 25 * * *", "1h", ""):                    "cannot be read",
		window("deny", "0 1 * * *", "1d", ""):                     `duration "1d"`,
		window("Deny", "0 1 * * *", "1h", ""):                     `kind is "Deny"`,
		window("deny", "0 1 * * *", "1h", "timeZone: Mars/Base"):  "Mars/Base",
	} {
		wait := world{spec: "syncWindows: [" + windows + "]"}.accepted(t).Window(at("11h"), time.Time{}, false)
		if wait == nil || !strings.Contains(wait.String(), want) {
			t.Errorf("%s: got %v, want %s", windows, wait, want)
		}
	}
}

func TestAWaitEndsAtItsDeadlineAndNoSooner(t *testing.T) {
	rapid.Check(t, func(r *rapid.T) {
		var windows string
		for range rapid.IntRange(1, 3).Draw(r, "windows") {
			windows += window(
				rapid.SampledFrom([]string{"allow", "deny"}).Draw(r, "kind"),
				rapid.StringMatching(`(0|30|\*/20) ([0-9]|[0-3]-[4-9]|\*/6) \* \* \*`).Draw(r, "schedule"),
				rapid.SampledFrom([]string{"10m", "90m", "5h"}).Draw(r, "duration"),
				fmt.Sprint("manualSync: ", rapid.Bool().Draw(r, "manualSync")))
		}
		rules, manual := world{spec: "syncWindows: [" + windows + "]"}.accepted(t), rapid.Bool().Draw(r, "manual")
		now := at("0s").Add(time.Duration(rapid.IntRange(0, 86400).Draw(r, "second")) * time.Second)
		wait := rules.Window(now, time.Time{}, manual)
		if wait == nil || wait.Next != "The sync may go on." {
			return
		}
		between := now.Add(time.Duration(rapid.Int64Range(0, int64(wait.Deadline.Sub(now))-1).Draw(r, "later")))
		if rules.Window(wait.Deadline, time.Time{}, manual) != nil || rules.Window(between, time.Time{}, manual) == nil {
			r.Fatalf("%s: at %s it is said to open at %s; tried %s", windows, now, wait.Deadline, between)
		}
	})
}
