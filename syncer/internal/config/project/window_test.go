package project_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/robfig/cron/v3"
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
		wait := fixture{spec: "syncWindows: [" + test.windows + "]"}.accepted(t).Window(at(test.now), at(test.started), test.manual)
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
		wait := fixture{spec: "syncWindows: [" + windows + "]"}.accepted(t).Window(at("11h"), time.Time{}, false)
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
		rules, manual := fixture{spec: "syncWindows: [" + windows + "]"}.accepted(t), rapid.Bool().Draw(r, "manual")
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

func FuzzDenyWindowHoldsForItsDurationAfterEachStart(f *testing.F) {
	zones := []string{"UTC", "Europe/Berlin", "America/New_York", "Asia/Kolkata"}
	f.Add("30 2 * * *", uint8(90), uint8(1), uint32(83*24*60+90)) // Berlin has no 2:30 on that day.
	f.Add("*/20 9-17 * JAN-JUN 1-5", uint8(10), uint8(0), uint32(545))
	f.Fuzz(func(t *testing.T, schedule string, minutes, zone uint8, offset uint32) {
		parsed, err := cron.NewParser(cron.Minute | cron.Hour | cron.Dom | cron.Month | cron.Dow).Parse(" " + schedule)
		if err != nil || minutes == 0 || strings.ContainsFunc(schedule, func(r rune) bool { return r < ' ' || r > '~' }) {
			return
		}
		name := zones[int(zone)%len(zones)]
		location, _ := time.LoadLocation(name)
		now := at("0s").Add(time.Duration(offset%(366*24*60)) * time.Minute)
		wait := fixture{spec: "syncWindows: [" + window("deny", schedule, fmt.Sprint(minutes, "m"), "timeZone: "+name) + "]"}.accepted(t).Window(now, time.Time{}, false)
		length := time.Duration(minutes) * time.Minute
		start := parsed.Next(now.Add(-length).In(location))
		if held := !start.IsZero() && !start.After(now); held != (wait != nil) {
			t.Fatalf("%q for %s in %s, at %s: got %v", schedule, length, name, now, wait)
		}
		if wait == nil || wait.Next != "The sync may go on." {
			return
		}
		// At the time that it names, the latest start has just run out.
		opens := wait.Deadline.In(location)
		if last := opens.Add(-length); !opens.After(now) || !parsed.Next(last.Add(-time.Second)).Equal(last) || !parsed.Next(last).After(opens) {
			t.Errorf("%q for %s in %s, at %s: it is said to open at %s", schedule, length, name, now, opens)
		}
	})
}
