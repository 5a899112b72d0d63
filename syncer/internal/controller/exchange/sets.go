package exchange

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"headway/syncer/internal/controller/applicationset"
	"headway/syncer/model"
)

// setReport is the leader's word on a set. "It has made all its apps" lets a prune go ahead,
// so the word counts only where those apps are known, as new as the leader knew them.
type setReport struct {
	applicationset.Report
	Made []madeApp `json:",omitempty"`
}

type madeApp struct {
	ID, Namespace, Name string
	UID                 types.UID
	Generation          int64
}

func (c *Config) withApps(report applicationset.Report) *setReport {
	full := &setReport{Report: report}
	for _, app := range report.Snapshot.Apps {
		if m, err := c.Apps.Member(app.Name); err == nil && app.Change != model.SetDelete && app.Change != model.SetDeleting {
			obj := m.Object()
			full.Made = append(full.Made, madeApp{m.ID, obj.Namespace, obj.Name, obj.UID, obj.Generation})
		}
	}
	return full
}

func (c *Config) lacks(app madeApp) bool {
	m, err := c.Apps.Member(app.ID)
	return err != nil || m.Object().UID != app.UID || m.Object().Generation < app.Generation
}

func (c *Config) receiveSet(report *setReport) bool {
	return !slices.ContainsFunc(report.Made, c.lacks) && c.Sets.Receive(&report.Report)
}

// fetchLacking asks the API server for the apps that reports wait for, as the watch may have lost them.
func (p *Peer) fetchLacking() error {
	for c := &p.exchange.config; p.life.Err() == nil; p.pause(reviewEvery) {
		var waited []madeApp
		p.mu.Lock()
		for _, waiting := range p.sets {
			waited = append(waited, waiting.report.Made...)
		}
		p.mu.Unlock()
		ctx, cancel := context.WithTimeout(p.life, answerWithin)
		for _, app := range waited {
			if ctx.Err() == nil && c.lacks(app) {
				c.Apps.Fetch(ctx, app.Namespace, app.Name)
			}
		}
		cancel()
	}
	return nil
}
