package syncer

import (
	"context"
	"fmt"
	"slices"
	"time"

	"headway/syncer/api"
	"headway/syncer/internal/signin"
	"headway/syncer/model"
)

// keepInstalled makes the CRDs, the default project and the first password, whenever they are missing and the gate allows.
func (e *Engine) keepInstalled(ctx context.Context) error {
	var contact model.Contact
	installed := false
	for {
		// After a failure it runs even if nothing lacks any more, or the fault would be shown for ever.
		due := func() bool {
			return e.gate.Decided() && (contact.LastSuccess.IsZero() || contact.Error != "" || e.lacksSomething(installed))
		}
		if err := e.await(ctx, due); err != nil {
			return err
		}
		err := e.watchdog.Do(ctx, "engine", "installing", 2*time.Minute, func(ctx context.Context) (err error) {
			if e.gate.Own() == nil {
				if err = e.control.Install(ctx, e.gate.Own, e.config.Namespace); err != nil {
					return fmt.Errorf("install the CRDs and the default project: %w", err)
				}
				installed = true
			}
			return e.ensureSignIn(ctx)
		})
		// A pause after success too lets the watch bring what was just made.
		pause := time.Second
		if err != nil && ctx.Err() == nil {
			if contact.Error != err.Error() {
				e.log.Error("cannot finish setting up", "error", err)
			}
			pause = 3 * time.Second
			contact.Fail(err, time.Now().Add(pause))
		} else {
			contact = model.Contact{LastSuccess: time.Now()}
		}
		e.install.Store(new(contact))
		e.changed.Notify()
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(pause):
		}
	}
}

func (e *Engine) lacksSomething(installed bool) bool {
	writes := e.gate.Own() == nil
	if writes && !installed {
		return true
	}
	snapshot, err := e.settings.Whole()
	if err != nil {
		return false
	}
	hasDefault := slices.ContainsFunc(snapshot.Access.Projects, func(p *api.AppProject) bool { return p.Name == api.DefaultProject })
	return (writes && !hasDefault) || (!signin.Possible(e.Access()) && (writes || e.gate.Observing() != nil))
}
