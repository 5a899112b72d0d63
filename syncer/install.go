package syncer

import (
	"context"
	"errors"
	"fmt"
	"time"

	"headway/syncer/internal/config/signin"
	"headway/syncer/model"
)

// keepInstalled makes the CRDs and the first password whenever they are missing, makes the default project
// at a first install, and saves the last good settings, as far as the gate allows.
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
		err := e.watchdog.Do(ctx, "engine", "installing", 2*time.Minute, func(ctx context.Context) error {
			if err := e.settings.ReadPast(ctx, e.control); err != nil {
				return err
			}
			if e.gate.Own() == nil && !installed {
				if err := e.installOnce(ctx); err != nil {
					return err
				}
				installed = true
			}
			var saveErr error
			if e.gate.Own() == nil {
				saveErr = e.settings.Save(ctx, e.control, e.gate.Own)
			}
			if e.settings.Snapshot().MissingSecret != nil {
				return saveErr
			}
			return errors.Join(e.ensureSignIn(ctx), saveErr)
		})
		// A pause after success too bounds the cost of a lack that cannot be made up for.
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
		paused, cancel := context.WithTimeout(ctx, pause)
		_ = e.await(paused, func() bool { return err == nil && e.gate.Own() == nil && e.settings.Unsaved() }) // A save waits for no pause.
		cancel()
		if ctx.Err() != nil {
			return nil
		}
	}
}

func (e *Engine) installOnce(ctx context.Context) error {
	if err := e.control.InstallCRDs(ctx, e.gate.Own, e.config.Namespace); err != nil {
		return fmt.Errorf("install the CRDs: %w", err)
	}
	// A default project that was deleted may have been locked down, and a new one would allow everything.
	if first, err := e.settings.FirstInstall(ctx, e.control); err != nil || !first {
		return err
	}
	project, err := e.control.InstallDefaultProject(ctx, e.gate.Own, e.config.Namespace)
	if err == nil {
		e.settings.See(project)
	}
	return err
}

func (e *Engine) lacksSomething(installed bool) bool {
	writes := e.gate.Own() == nil
	if writes && (!installed || e.settings.Unsaved()) {
		return true
	}
	snapshot, err := e.settings.Whole()
	return err == nil && snapshot.MissingSecret == nil && !signin.Possible(e.Access()) && (writes || e.gate.Observing() != nil)
}
