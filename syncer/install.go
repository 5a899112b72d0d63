package syncer

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"sync/atomic"
	"time"

	"headway/syncer/internal/config/signin"
	"headway/syncer/internal/controller/runtime"
	"headway/syncer/model"
)

// installer makes what a control namespace needs in order to work.
type installer struct {
	*Settings
	dataDir  string
	watchdog *runtime.Watchdog
	log      *slog.Logger
	// status is nil until the first try has ended.
	status atomic.Pointer[model.Contact]
}

// run makes the CRDs and the first password whenever they are missing, makes the default project
// at a first install, and saves the last good settings, as far as the gate allows.
func (i *installer) run(ctx context.Context) error {
	var contact model.Contact
	installed := false
	for {
		// After a failure it runs even if nothing lacks any more, or the fault would be shown for ever.
		due := func() bool {
			return i.gate.Decided() && (contact.LastSuccess.IsZero() || contact.Error != "" || i.lacksSomething(installed))
		}
		if err := i.changed.Await(ctx, due); err != nil {
			return err
		}
		err := i.watchdog.Do(ctx, "engine", "installing", 2*time.Minute, func(ctx context.Context) error {
			if err := i.feed.ReadPast(ctx, i.control); err != nil {
				return err
			}
			if i.gate.Lead() == nil && !installed {
				if err := i.installOnce(ctx); err != nil {
					return err
				}
				installed = true
			}
			var saveErr error
			if i.gate.Lead() == nil {
				saveErr = i.feed.Save(ctx, i.control, i.gate.Lead)
			}
			if i.feed.Snapshot().MissingSecret != nil {
				return saveErr
			}
			return errors.Join(i.ensureSignIn(ctx), saveErr)
		})
		// A pause after success too bounds the cost of a lack that cannot be made up for.
		pause := time.Second
		if err != nil && ctx.Err() == nil {
			if contact.Error != err.Error() {
				i.log.Error("cannot finish setting up", "error", err)
			}
			pause = 3 * time.Second
			contact.Fail(err, time.Now().Add(pause))
		} else {
			contact = model.Contact{LastSuccess: time.Now()}
		}
		i.status.Store(new(contact))
		i.changed.Notify()
		paused, cancel := context.WithTimeout(ctx, pause)
		_ = i.changed.Await(paused, func() bool { return err == nil && i.gate.Lead() == nil && i.feed.Unsaved() }) // A save waits for no pause.
		cancel()
		if ctx.Err() != nil {
			return nil
		}
	}
}

func (i *installer) installOnce(ctx context.Context) error {
	if err := i.control.InstallCRDs(ctx, i.gate.Lead, i.namespace); err != nil {
		return fmt.Errorf("install the CRDs: %w", err)
	}
	// A default project that was deleted may have been locked down, and a new one would allow everything.
	if first, err := i.feed.FirstInstall(ctx, i.control); err != nil || !first {
		return err
	}
	project, err := i.control.InstallDefaultProject(ctx, i.gate.Lead, i.namespace)
	if err == nil {
		i.feed.See(project)
	}
	return err
}

func (i *installer) lacksSomething(installed bool) bool {
	writes := i.gate.Lead() == nil
	if writes && (!installed || i.feed.Unsaved()) {
		return true
	}
	snapshot, err := i.feed.Whole()
	return err == nil && snapshot.MissingSecret == nil && !signin.Possible(i.Access()) && (writes || i.gate.Observing() != nil)
}

// The first password of admin is in this Secret, or, while Headway only observes, in this file of the data directory.
const (
	InitialPasswordSecret = "argocd-initial-admin-secret"
	InitialPasswordFile   = "initial-admin-password"
)

// ensureSignIn makes the signing key and the first password where they are missing. A standby leaves that to the writer.
func (i *installer) ensureSignIn(ctx context.Context) error {
	observing := i.gate.Observing() != nil
	if _, unread := i.feed.Whole(); (observing && unread != nil) || (!observing && i.gate.Lead() != nil) {
		return nil
	}
	return i.UpdateAccessSecret(ctx, func(data map[string][]byte) error {
		password, err := signin.Complete(data)
		if err != nil || password == nil {
			return err
		}
		// The password is saved before its hash, so that a crash between the two locks nobody out.
		return i.saveFirstPassword(ctx, password, observing)
	})
}

func (i *installer) saveFirstPassword(ctx context.Context, password []byte, observing bool) error {
	if observing {
		path := filepath.Join(i.dataDir, InitialPasswordFile)
		i.log.Info("made the first password for admin", "file", path)
		return os.WriteFile(path, password, 0o600)
	}
	i.log.Info("made the first password for admin", "secret", i.namespace+"/"+InitialPasswordSecret)
	return i.saveSecret(ctx, i.gate.Lead, InitialPasswordSecret, nil, func(data map[string][]byte) error {
		data["password"] = password
		return nil
	})
}
