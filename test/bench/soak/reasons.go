package soak

import (
	"encoding/json"
	"net/http"
	"time"

	"headway/syncer/api"
	"headway/syncer/model"
)

const (
	// silenceLimit is how long an app may be off its target with no reason shown. It is above the
	// 30 s after which a wait is called stalled.
	silenceLimit = 45 * time.Second
	silencePause = 2 * time.Second
)

// appState is what Headway shows of an app.
type appState struct {
	App          string
	Sync         api.SyncCode
	Health       api.HealthCode
	Operation    *model.Operation
	Trouble      *model.Wait
	AutoSyncHold string
}

// silent reports an app that is not where it should be, and does not say why.
func (s appState) silent() bool {
	if s.Operation.Running() {
		return s.Operation.Wait == nil && s.Trouble == nil
	}
	return (s.Sync != api.Synced || s.Health != api.Healthy) && s.Trouble == nil && s.AutoSyncHold == ""
}

// checkReasons asks Headway itself, which must explain its waits also while it cannot write status.
// It returns when the campaign's context ends.
func (c *campaign) checkReasons() {
	type spell struct{ app, operation string }
	var since map[spell]time.Time
	for {
		select {
		case <-c.t.Context().Done():
			return
		case <-time.After(silencePause):
		}
		var states struct{ Items []appState }
		if resp, err := c.writer().admin.Try(http.MethodGet, "/api/v1/states", nil); err == nil {
			_ = json.Unmarshal([]byte(resp.Body), &states) // while it restarts there are none
		}
		before := since
		since = map[spell]time.Time{}
		for _, s := range states.Items {
			if !s.silent() {
				continue
			}
			key := spell{app: s.App}
			if s.Operation != nil {
				key.operation = s.Operation.ID
			}
			if began, ok := before[key]; !ok {
				since[key] = time.Now()
			} else if time.Since(began) < silenceLimit {
				since[key] = began
			} else {
				c.t.Errorf("since %s, %s is %s and %s with no reason; its operation is %+v", began.UTC().Format(time.TimeOnly), s.App, s.Sync, s.Health, s.Operation)
			}
		}
	}
}
