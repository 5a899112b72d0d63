package project

import (
	"fmt"
	"slices"
	"strings"
	"time"
	_ "time/tzdata" // A container image may have no time zone files.

	"github.com/robfig/cron/v3"

	"headway/syncer/api"
	"headway/syncer/model"
	"headway/syncer/pattern"
)

const causeWindow = "SyncWindow"

// Window returns the wait that sync windows impose at now, or nil when a sync may go on.
// startedAt is zero for a sync that has not begun.
func (r *Rules) Window(now, startedAt time.Time, manual bool) *model.Wait {
	wait := &model.Wait{Reason: "Waiting for a sync window", Since: now}
	all, err := r.windows()
	if err != nil {
		wait.Cause = &model.Cause{Code: causeWindow, Summary: err.Error(), Remedies: []model.Remedy{r.editWindows()}}
		return wait
	}
	blocking := all.blocking(now, manual)
	overruns := !startedAt.IsZero() && len(all.blocking(startedAt, manual)) == 0 && blocking.all(func(w window) bool { return w.SyncOverrun })
	if len(blocking) == 0 || overruns {
		return nil
	}
	opens, sure := all.nextOpening(now, manual)
	wait.Cause = &model.Cause{Code: causeWindow, Summary: r.describe(blocking, opens, sure), Remedies: r.windowRemedies(blocking, startedAt)}
	wait.Deadline = opens
	switch {
	case sure:
		wait.Next = "The sync may go on."
	case !opens.IsZero():
		wait.Next = "The windows are checked again."
	}
	return wait
}

// Windows returns those that select the app.
func (r *Rules) Windows() []api.SyncWindow {
	return slices.DeleteFunc(slices.Clone(r.spec.SyncWindows), func(w api.SyncWindow) bool { return !r.selectedBy(w) })
}

// OpenWindows returns those of the windows that are open at a time. One that cannot be read is not.
func OpenWindows(all []api.SyncWindow, at time.Time) []api.SyncWindow {
	return slices.DeleteFunc(slices.Clone(all), func(spec api.SyncWindow) bool {
		w, err := parseWindow(spec)
		return err != nil || !w.open(at)
	})
}

// StateOf is zero for a window that cannot be read.
func StateOf(spec api.SyncWindow, at time.Time) model.WindowState {
	switch w, err := parseWindow(spec); {
	case err != nil:
		return model.WindowState{}
	case w.open(at):
		return model.WindowState{Open: true, ChangesAt: w.end(at)}
	default:
		return model.WindowState{ChangesAt: w.next(at)}
	}
}

func (r *Rules) describe(blocking windows, opens time.Time, sure bool) string {
	first := blocking[0]
	text := fmt.Sprintf("project %s denies syncs in the window %s", r.name, first)
	if first.Kind == "allow" {
		text = fmt.Sprintf("project %s allows syncs only in the window %s", r.name, first)
	}
	if len(blocking) > 1 {
		text += fmt.Sprintf(" and %d more", len(blocking)-1)
	}
	if !sure { // The time that the search reached moves with the clock, and the status would be rewritten for it.
		return text + "; no opening is near"
	}
	return text + "; closed until " + opens.In(first.zone).Format("Mon 2 Jan 15:04 MST")
}

func (r *Rules) windowRemedies(blocking windows, startedAt time.Time) []model.Remedy {
	switch {
	case !startedAt.IsZero():
		return []model.Remedy{{Action: model.RemedyTerminate, Text: "Terminate"}, r.editWindows()}
	case blocking.all(func(w window) bool { return w.ManualSync }):
		return []model.Remedy{{Action: model.RemedySync, Text: "Sync by hand"}, r.editWindows()}
	}
	return []model.Remedy{r.editWindows()}
}

func (r *Rules) editWindows() model.Remedy {
	return model.Remedy{Text: "Change spec.syncWindows of project " + r.name + ". With manualSync: true, a window lets a person sync."}
}

// windows returns those that select the app.
func (r *Rules) windows() (windows, error) {
	var selected windows
	for _, spec := range r.Windows() {
		w, err := parseWindow(spec)
		if err != nil {
			return nil, fmt.Errorf("project %s has a sync window that cannot be read, so nothing is synced: %w", r.name, err)
		}
		selected = append(selected, w)
	}
	return selected, nil
}

func (r *Rules) selectedBy(w api.SyncWindow) bool {
	var matches []bool
	check := func(globs []string, values ...string) {
		if len(globs) == 0 {
			return
		}
		matches = append(matches, slices.ContainsFunc(globs, func(glob string) bool {
			return slices.ContainsFunc(values, func(value string) bool { return pattern.Match(glob, value) })
		}))
	}
	check(w.Applications, r.app.Name)
	check(w.Namespaces, r.app.Spec.Destination.Namespace)
	// Both names, so that an app cannot leave a window by spelling its destination the other way.
	check(w.Clusters, r.cluster.Name, r.cluster.Server)
	return slices.Contains(matches, true) && (!w.AndOperator || !slices.Contains(matches, false))
}

type window struct {
	api.SyncWindow
	schedule cron.Schedule
	length   time.Duration
	zone     *time.Location
}

func parseWindow(spec api.SyncWindow) (w window, err error) {
	w.SyncWindow = spec
	if spec.Kind != "allow" && spec.Kind != "deny" {
		return w, fmt.Errorf("kind is %q, not allow or deny", spec.Kind)
	}
	fields := strings.Fields(spec.Schedule)
	if len(fields) != 5 {
		return w, fmt.Errorf("schedule %q does not have the five fields of cron", spec.Schedule)
	}
	if w.schedule, err = cron.NewParser(cron.Minute | cron.Hour | cron.Dom | cron.Month | cron.Dow).Parse(strings.Join(fields, " ")); err != nil {
		return w, fmt.Errorf("schedule %q: %w", spec.Schedule, err)
	}
	if w.length, err = time.ParseDuration(spec.Duration); err != nil || w.length <= 0 {
		return w, fmt.Errorf("duration %q is not one such as 1h30m", spec.Duration)
	}
	if w.zone, err = time.LoadLocation(spec.TimeZone); err != nil {
		return w, fmt.Errorf("timeZone: %w", err)
	}
	return w, nil
}

func (w window) String() string {
	text := fmt.Sprintf("%q for %s", w.Schedule, w.Duration)
	if w.Description != "" {
		text += " (" + w.Description + ")"
	}
	return text
}

// next returns the first start after t, or zero when there is none.
func (w window) next(t time.Time) time.Time { return w.schedule.Next(t.In(w.zone)) }

func (w window) startsWithin(after, until time.Time) bool {
	start := w.next(after)
	return !start.IsZero() && !start.After(until)
}

func (w window) open(t time.Time) bool { return w.startsWithin(t.Add(-w.length), t) }

// end returns when the latest start before t runs out. Cron only looks forward, so that start is found by halving.
func (w window) end(t time.Time) time.Time {
	low, high := t.Add(-w.length), t
	for high.Sub(low) > time.Minute {
		if middle := low.Add(high.Sub(low) / 2); w.startsWithin(middle, t) {
			low = middle
		} else {
			high = middle
		}
	}
	return w.next(low).Add(w.length)
}

type windows []window

func (ws windows) where(keep func(window) bool) windows {
	return slices.DeleteFunc(slices.Clone(ws), func(w window) bool { return !keep(w) })
}

func (ws windows) all(holds func(window) bool) bool { return len(ws.where(holds)) == len(ws) }

// blocking returns the open deny windows; failing those, the allow windows if all are shut.
func (ws windows) blocking(t time.Time, manual bool) windows {
	blocking := ws.where(func(w window) bool { return w.Kind == "deny" && w.open(t) })
	if len(blocking) == 0 {
		blocking = ws.where(func(w window) bool { return w.Kind == "allow" })
		if slices.ContainsFunc(blocking, func(w window) bool { return w.open(t) }) {
			return nil
		}
	}
	if manual && blocking.all(func(w window) bool { return w.ManualSync }) {
		return nil
	}
	return blocking
}

// maxHops bounds the search for an opening, since windows may overlap for ever.
const maxHops = 100

// nextOpening returns when a sync may next go on. When it is not sure, nothing opens before the time returned; zero is never.
func (ws windows) nextOpening(t time.Time, manual bool) (opens time.Time, sure bool) {
	for range maxHops {
		if len(ws.blocking(t, manual)) == 0 {
			return t, true
		}
		if t = ws.nextChange(t, manual); t.IsZero() {
			break
		}
	}
	return t, false
}

// nextChange returns the first time after t at which what blocks now could stop blocking.
func (ws windows) nextChange(t time.Time, manual bool) time.Time {
	blocking := ws.blocking(t, manual)
	var times []time.Time
	if blocking[0].Kind == "deny" {
		for _, w := range blocking {
			times = append(times, w.end(t))
		}
	} else {
		// An open deny window that admits people also lifts the allow windows for them.
		for _, w := range ws.where(func(w window) bool { return w.Kind == "allow" || (manual && w.ManualSync) }) {
			times = append(times, w.next(t))
		}
	}
	if times = slices.DeleteFunc(times, time.Time.IsZero); len(times) == 0 {
		return time.Time{}
	}
	return slices.MinFunc(times, time.Time.Compare)
}
