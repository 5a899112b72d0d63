package notify

import (
	"cmp"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"
	"unicode"

	"sigs.k8s.io/yaml"

	"headway/syncer/api"
	"headway/syncer/internal/config/settings"
	"headway/syncer/internal/controller/application/operation"
	"headway/syncer/internal/diagnose"
	"headway/syncer/internal/notify/engine"
	"headway/syncer/model"
)

const (
	// StuckAfter keeps a fault that the first retry ends from waking anyone.
	StuckAfter = 3 * time.Second
	// calmAfter is how long an app must be well to have recovered. calmAfterCrash is for
	// a container that has been crashing with no new sync since, and is Healthy for a moment each time.
	calmAfter, calmAfterCrash = 3 * time.Second, 2 * time.Minute
	// comparedWithin is how soon after a takeover a fault of the comparison is found again.
	comparedWithin = 30 * time.Second
	mostEvidence   = 3
)

// CauseID is the same for as long as an app is stuck for one reason, whichever pod has it and whether its sync waits or has failed.
// It is empty for a nil trouble.
func CauseID(app *api.Application, trouble *model.Wait) string {
	if trouble == nil {
		return ""
	}
	cause := cmp.Or(trouble.Cause, &model.Cause{Summary: trouble.Reason})
	if len(cause.Chain) == 0 {
		// Numbers are times, ports and counts, most often.
		return operation.Digest(cause.Code, strings.Join(strings.FieldsFunc(cause.Summary, unicode.IsDigit), ""))
	}
	var release []string
	if last := operation.LastReal(app.Status.OperationState); last != nil && last.SyncResult != nil {
		release = last.SyncResult.AllRevisions()
	}
	return operation.Digest(cause.Code, cause.Chain[0].Ref.Key(), strings.Join(release, ","))
}

// takenOverAt is the time before which an app's trouble is old.
func takenOverAt(app *api.Application, now time.Time) time.Time {
	if slices.ContainsFunc(app.Status.Conditions, func(c api.Condition) bool { return c.Type.IsError() }) {
		return now.Add(comparedWithin)
	}
	return now
}

// facts also opens and closes the memory's episode.
func (e *evaluation) facts(m *memory) engine.Facts {
	facts := engine.Facts{URL: e.setup.link(e.config, "/apps/"+url.PathEscape(e.job.ID)), Rollback: rollbackOf(e.job.State)}
	t, trouble := e.tracker, e.job.Trouble
	if id := CauseID(e.job.Stored, trouble); id != t.cause {
		t.cause, t.causeSince = id, e.now
	}
	if !e.job.well() {
		t.calmSince = time.Time{}
	} else if t.calmSince.IsZero() {
		t.calmSince = e.now
	}

	switch {
	case trouble != nil && !e.isOld(m, trouble) && e.lasted(t.causeSince, StuckAfter):
		cause := causeOf(cmp.Or(trouble.Cause, &model.Cause{Summary: trouble.Reason}))
		if m.Stuck == nil {
			m.Stuck = &episode{Since: cmp.Or(trouble.Since, e.now).Unix()}
			// A fault that comes back may have the start that it had before.
			for key := range m.Sent {
				if strings.Contains(key, ":on-stuck:") || strings.Contains(key, ":on-recovered:") {
					delete(m.Sent, key)
				}
			}
		}
		facts.Stuck = stuckOf(fmt.Sprint(m.Stuck.Since, "-", t.cause), trouble, cause)
		// The chain names pods, which come and go. That is no reason to write.
		if last := operation.LastID(e.job.Stored); m.Stuck.Code != cause.Code || m.Stuck.Operation != last {
			m.Stuck.Code, m.Stuck.Cause, m.Stuck.Operation = cause.Code, model.Shorten(cause.Cause, 2*model.LineLength), last
		}
	case m.Stuck != nil && !t.calmSince.IsZero() && e.lasted(t.calmSince, e.calmNeeded(m.Stuck)):
		since := stamp(time.Unix(m.Stuck.Since, 0))
		facts.Recovered = &engine.Recovered{ID: fmt.Sprint(m.Stuck.Since), Since: since, Cause: m.Stuck.Cause}
		facts.Recovered.Text = "It had been stuck since " + since + ": " + m.Stuck.Cause
		if facts.Rollback != nil && facts.Rollback.ID != m.Stuck.Operation {
			facts.Recovered.Text += "\n" + facts.Rollback.Text
		}
		m.Stuck = nil
	}
	return facts
}

func (e *evaluation) lasted(since time.Time, d time.Duration) bool {
	if e.now.Sub(since) < d {
		e.retryAt(since.Add(d))
		return false
	}
	return true
}

func (e *evaluation) calmNeeded(stuck *episode) time.Duration {
	if diagnose.Recurs(stuck.Code) && stuck.Operation == operation.LastID(e.job.Stored) {
		return calmAfterCrash
	}
	return calmAfter
}

// isOld reports trouble that the app already had when it was taken over. The hold at a takeover is news.
func (e *evaluation) isOld(m *memory, trouble *model.Wait) bool {
	takenOver, last := time.Unix(m.TakenOver, 0), e.job.Stored.Status.OperationState
	own := last != nil && last.StartedAt.After(e.job.WriterSince)
	return m.Stuck == nil && trouble.Since.Before(takenOver) && !own && e.job.Stored.Annotations[api.AnnotationTakeover] == ""
}

// well is more than having no trouble, which a new sync or a restart also brings about for a while.
func (s *State) well() bool {
	return s.Trouble == nil && s.Compared && !operation.InProgress(s.Stored) &&
		!slices.Contains([]api.HealthCode{api.Progressing, api.Degraded, api.HealthUnknown}, s.Verdict.Health.Status)
}

func stamp(t time.Time) string { return t.UTC().Format(time.RFC3339) }

// causeOf leaves out what containers wrote, and the evidence of other apps: whoever may edit an app can subscribe to it.
func causeOf(c *model.Cause) engine.Cause {
	text := engine.Cause{Code: c.Code, Cause: api.RedactText(c.String()), Chain: []string{}, Remedies: []string{}, Evidence: []string{}}
	own := true
	for _, link := range c.Chain {
		text.Chain, own = append(text.Chain, link.Ref.String()), own && link.App == ""
	}
	for _, remedy := range c.Remedies {
		text.Remedies = append(text.Remedies, api.RedactText(remedy.Text))
	}
	for _, proof := range c.Evidence {
		if own && !proof.Log && len(text.Evidence) < mostEvidence {
			text.Evidence = append(text.Evidence, api.RedactText(proof.Title+": "+model.Shorten(proof.Text, 2*model.LineLength)))
		}
	}
	return text
}

func describe(c engine.Cause) string {
	lines := []string{"Cause: " + c.Cause}
	for _, proof := range c.Evidence {
		lines = append(lines, "Evidence: "+proof)
	}
	return strings.Join(lines, "\n")
}

func stuckOf(id string, trouble *model.Wait, cause engine.Cause) *engine.Stuck {
	stuck := &engine.Stuck{ID: id, Reason: trouble.Reason, Since: stamp(trouble.Since), Next: trouble.Next, Cause: cause}
	if !trouble.Deadline.IsZero() && trouble.Next != "" {
		stuck.Next = "At " + stamp(trouble.Deadline) + ": " + trouble.Next
	}
	lines := []string{stuck.Reason, "Since: " + stuck.Since, describe(cause)}
	for _, remedy := range cause.Remedies {
		lines = append(lines, "Remedy: "+remedy)
	}
	if stuck.Next != "" {
		lines = append(lines, "Next: "+stuck.Next)
	}
	stuck.Text = strings.Join(lines, "\n")
	return stuck
}

func rollbackOf(s *State) *engine.Rollback {
	last := s.Stored.Status.OperationState
	if last == nil || !last.Phase.Ended() || !operation.IsAutoRollback(&last.Operation) {
		return nil
	}
	record := operation.Record(s.Stored, s.ID, last)
	if s.Operation != nil && s.Operation.ID == record.ID && s.Operation.Reason != nil {
		record.Reason = s.Operation.Reason
	}
	r := &engine.Rollback{ID: record.ID, Revision: strings.Join(model.RevisionIDs(record.Revisions), ", "), Phase: string(last.Phase), Cause: causeOf(record.Reason)}
	if r.Text = "It was rolled back to " + r.Revision + "."; last.Phase != api.Succeeded {
		r.Text = "The rollback to " + r.Revision + " did not succeed: " + record.Message
	}
	r.Text += "\n" + describe(r.Cause)
	return r
}

// link returns the address of a page. An underscore would be markup in some chats.
func (s *setup) link(config *Config, path string) string {
	var context struct {
		URL string `json:"argocdUrl"`
	}
	_ = yaml.Unmarshal([]byte(s.snapshot.ConfigMap(settings.NotificationsName)["context"]), &context) // The System page reports one that is broken.
	site := cmp.Or(strings.TrimSpace(s.snapshot.ConfigMap(settings.ConfigName)["url"]), context.URL, config.URL)
	return strings.TrimRight(site, "/") + strings.ReplaceAll(path, "_", "%5F")
}
