package syncer

import (
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"

	"headway/syncer/api"
	"headway/syncer/internal/lease"
	"headway/syncer/model"
)

// gate is asked before every write to every cluster. Each method returns nil, or the reason to refuse.
type gate struct {
	observe    bool
	argo       *argoWatch
	lease      *lease.Lease
	anyAdopted func() bool
	// handovers counts adoptions and releases under way, which need the Lease while no app is adopted.
	handovers atomic.Int32
	lastState atomic.Pointer[gateState]
}

var errObserveFlag = model.Errorf(model.Refused, "Headway was started with --observe, so it changes nothing")

// observing says why this process leaves all but adopted apps alone.
func (g *gate) observing() error {
	if g.observe {
		return errObserveFlag
	}
	return g.argo.blocksApps()
}

// seeksLease keeps a process that only observes from writing even a Lease.
func (g *gate) seeksLease() error {
	if !g.observe && (g.handovers.Load() > 0 || g.anyAdopted()) {
		return nil
	}
	return g.observing()
}

// leased guards the annotations that move an app between Argo CD and Headway.
func (g *gate) leased() error {
	if g.observe {
		return errObserveFlag
	}
	if err := g.lease.Held(); err != nil {
		return model.Errorf(model.Refused, "%w", err)
	}
	return nil
}

// own guards what belongs to no app: CRDs, projects, settings.
func (g *gate) own() error {
	if err := g.observing(); err != nil {
		return err
	}
	return g.leased()
}

// sets guards ApplicationSets and the apps that they make.
func (g *gate) sets() error {
	if err := g.argo.blocksSets(); err != nil && !g.observe {
		return err
	}
	return g.own()
}

// foreign says why an app is not Headway's to run, whoever holds the Lease.
func (g *gate) foreign(app *api.Application) error {
	if adopted(app) && !g.observe {
		return nil
	}
	if err := g.observing(); err != nil {
		return err
	}
	if app.Annotations[api.AnnotationSkipReconcile] == "true" {
		return model.Errorf(model.Refused, "the app is left alone, as it has the annotation %s", api.AnnotationSkipReconcile)
	}
	return nil
}

// app guards an Application and all that it deploys.
func (g *gate) app(app *api.Application) error {
	if err := g.foreign(app); err != nil {
		return err
	}
	return g.leased()
}

// decided reports whether the gate has left its starting state, in which it refuses for want of knowledge.
func (g *gate) decided() bool {
	return g.argo.tried() && (g.observing() != nil || g.lease.Attempted())
}

func (g *gate) describe() string {
	if err := g.own(); err != nil {
		return err.Error()
	}
	return "this process holds the Lease, and writes"
}

// gateState tells whether any answer of the gate has changed.
type gateState struct {
	description           string
	decided, leased, sets bool
}

// poll returns the gate's state, and what that was at the last poll.
func (g *gate) poll() (now, before gateState) {
	now = gateState{description: g.describe(), decided: g.decided(), leased: g.leased() == nil, sets: g.sets() == nil}
	if last := g.lastState.Swap(&now); last != nil {
		before = *last
	}
	return now, before
}

func adopted(app *api.Application) bool {
	return app.Annotations[api.AnnotationSkipReconcile] == "true" && app.Annotations[api.AnnotationManaged] == "true"
}

// leaseIdentity belongs to the data folder, so that a restart reclaims the Lease with no wait.
func leaseIdentity(dataDir string) (string, error) {
	path := filepath.Join(dataDir, "identity")
	saved, err := os.ReadFile(path)
	if len(saved) > 0 || (err != nil && !errors.Is(err, fs.ErrNotExist)) {
		return string(saved), err
	}
	host, _ := os.Hostname() // Only a hint for whoever reads the Lease.
	identity := host + "_" + strings.ToLower(rand.Text()[:8])
	return identity, os.WriteFile(path, []byte(identity), 0o600)
}
