package reconcile

import (
	"cmp"
	"slices"
	"time"

	"headway/syncer/api"
	"headway/syncer/model"
)

const (
	// A running operation causes a watch event with each write, and compares once more at its end.
	compareGapWhileOperating = time.Second
	compareGap               = 20 * time.Millisecond
	// compareGapPerObject keeps an object that keeps changing from costing more in a large app than in a small one.
	compareGapPerObject = 300 * time.Microsecond
	maxCompareRetry     = 2 * time.Minute
)

// Comparing is when the app is compared.
type Comparing struct {
	// Running is nil between comparisons.
	Running *RunningComparison
	// NextAt is when the next is due if nothing happens.
	NextAt time.Time

	// inputs are those of the running or the last one.
	inputs inputs
	// due has been asked for, first at dueSince, and not begun.
	due                 Due
	dueSince, notBefore time.Time
	// openedAt is when the app began to follow its repositories. It is given no older list of their refs.
	openedAt time.Time
	// readAfter is the time after which the repositories must have been read.
	readAfter time.Time
	failures  int
	// servedRefresh is the refresh annotation that has been carried out, and is to be removed.
	servedRefresh string
}

// RunningComparison is never changed.
type RunningComparison struct {
	Began    time.Time
	spec     *api.ApplicationSpec
	inputs   inputs
	due      Due
	canceled bool
}

// inputs is the part of the Application that a comparison depends on.
type inputs struct {
	specVersion                     int
	holds                           Holds
	unreadable, unmanaged, deleting bool
	refresh                         string
}

// refreshRequest identifies a request by annotation. It is empty when there is none.
func refreshRequest(app *api.Application) string {
	if value, ok := app.Annotations[api.AnnotationRefresh]; ok {
		return value + "@" + app.Annotations[api.AnnotationRefreshTimestamp]
	}
	return ""
}

// compare starts a comparison if one is due, and cancels one that is out of date.
func compare(s *State, p *pass) {
	c, app := &s.Comparing, p.App
	c.due |= p.Requested
	c.readAfter = slices.MaxFunc([]time.Time{c.readAfter, p.ReadAfter, s.Writer.Since}, time.Time.Compare)
	c.followInputs(p)
	if c.Running != nil {
		return
	}
	if !c.NextAt.IsZero() && p.Due(c.NextAt) {
		c.due |= DueCluster
	}
	if c.mustRead(s.Comparison, app) {
		c.due |= DueRefresh
	}
	if c.due == 0 {
		return
	}
	if c.due == DueCluster {
		// Changes in the cluster come in bursts.
		c.dueSince = cmp.Or(c.dueSince, p.Now)
		if !p.Due(c.notBefore) || (s.Operation.State.Running() && p.postpones(c.dueSince.Add(compareDelay))) {
			return
		}
	}
	effect := Compare{App: app.Application, Due: c.due, Holds: app.Holds, SyncsItself: p.SyncsItself()}
	if state := s.Operation.State; state != nil {
		// The verdict on the namespace's metadata rests on the last sync, whose end may not have been written yet.
		effect.App = new(*app.Application)
		effect.App.Status.OperationState = state
	}
	p.run(effect)
	c.Running, c.due, c.dueSince = &RunningComparison{Began: p.Now, spec: &app.Spec, inputs: c.inputs, due: c.due}, 0, time.Time{}
}

func (c *Comparing) followInputs(p *pass) {
	app := p.App
	now := inputs{app.SpecVersion, app.Holds, app.Unreadable != nil, p.Gate.Unmanaged, app.DeletionTimestamp != nil, refreshRequest(app.Application)}
	if now.refresh == "" {
		c.inputs.refresh, c.servedRefresh = "", ""
	}
	if now == c.inputs {
		return
	}
	c.inputs, c.notBefore, c.due = now, time.Time{}, c.due|DueSource
	switch {
	case now.refresh == c.servedRefresh:
	case app.Annotations[api.AnnotationRefresh] == "hard":
		c.due |= DueHardRefresh
	default:
		c.due |= DueRefresh
	}
	// Whatever is being compared is out of date, and may hang on a repository that the app no longer names.
	if c.Running != nil && !c.Running.canceled {
		c.Running = new(*c.Running)
		c.Running.canceled = true
		p.run(CancelCompare{})
	}
}

// mustRead asks a repository that has failed only once. It is asked again when a comparison has succeeded without that.
func (c *Comparing) mustRead(last *Comparison, app *Object) bool {
	if last == nil {
		return c.openedAt.Before(c.readAfter)
	}
	return app.DeletionTimestamp == nil && last.ReadAt.Before(c.readAfter) && (last.Err == nil || last.RefreshedAt.Before(c.readAfter))
}

// Compared ends a Compare.
type Compared struct {
	Findings
	// Rendered means that the Manifests are of this comparison, and not of an earlier one.
	Rendered bool
	// Holds are those of the effect that still last.
	Holds Holds
	Err   error
}

func (m Compared) deliver(s *State, p *pass) {
	c, run := &s.Comparing, s.Comparing.Running
	if c.Running = nil; run.canceled {
		c.due |= run.due
		return
	}
	last := cmp.Or(s.Comparison, &Comparison{ReadAt: c.openedAt})
	next := *last
	next.Findings, next.Err, next.holdsBefore, next.holdsAfter = m.Findings, m.Err, run.inputs.holds, m.Holds
	next.clusterRead = m.Diff != nil && (m.Err == nil || m.Diff != last.Diff)
	next.Spec, next.SpecVersion, next.Unmanaged, next.Began = run.spec, run.inputs.specVersion, run.inputs.unmanaged, run.Began
	if run.due.Refreshes() {
		if next.RefreshedAt = run.Began; m.Rendered {
			next.ReadAt = run.Began
		}
	}
	if m.Err == nil {
		next.JudgedAt, next.JudgedSpec, next.FailingSince, next.StaleSince = p.Now, run.spec, time.Time{}, time.Time{}
		c.failures, c.NextAt = 0, p.Now.Add(max(p.Settings.Poll, time.Minute)+p.randomUpTo(p.Settings.PollJitter))
		if recheck := m.Diff.Recheck; !recheck.IsZero() && recheck.Before(c.NextAt) {
			c.NextAt = recheck
		}
		if model.IsFault(last.Err) {
			s.Write.retryAt = time.Time{} // The outage that has just ended has most likely failed the status writes too.
		}
	} else {
		c.failures++
		c.NextAt, next.FailingSince = p.retryAt(c.failures, maxCompareRetry), cmp.Or(next.FailingSince, p.Now)
		if model.IsFault(m.Err) && !next.JudgedAt.IsZero() {
			next.StaleSince = cmp.Or(next.StaleSince, next.FailingSince)
		}
		if !model.IsFault(m.Err) && (last.Err == nil || model.IsFault(last.Err) || run.due != DueCluster) {
			p.emit(ComparisonFailed{Err: m.Err})
		}
	}
	gap := compareGap
	if s.Operation.State.Running() {
		gap = compareGapWhileOperating
	}
	if m.Diff != nil {
		gap = max(gap, time.Duration(len(m.Diff.Resources))*compareGapPerObject)
	}
	c.notBefore = p.Now.Add(gap)
	s.Comparison, c.servedRefresh = &next, run.inputs.refresh
	p.emit(ComparisonEnded{Server: m.Server, Took: p.Now.Sub(run.Began)})
}
