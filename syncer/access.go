package syncer

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"golang.org/x/crypto/bcrypt"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"headway/syncer/api"
	"headway/syncer/internal/control"
	"headway/syncer/internal/settings"
	"headway/syncer/model"
)

const (
	passwordKey           = "admin.password"
	signingKey            = "server.secretkey"
	initialPasswordSecret = "argocd-initial-admin-secret"
)

// Access returns the settings for sign-in and roles, or nil until they have been read.
func (e *Engine) Access() *model.Access {
	if !e.settings.tried() {
		return nil
	}
	access := e.settings.snapshot().Access
	if e.gate.observing() != nil {
		return e.accessFile.over(access)
	}
	return access
}

func (e *Engine) canSignIn() bool {
	access := e.Access()
	return access != nil && len(access.Secret[passwordKey]) > 0 && len(access.Secret[signingKey]) > 0
}

// UpdateAccessSecret edits argocd-secret, or its stand-in in the data folder while Headway only observes.
func (e *Engine) UpdateAccessSecret(ctx context.Context, change func(data map[string][]byte) error) error {
	if e.gate.observing() != nil {
		defer e.changed.notify()
		return e.accessFile.update(e.settings.snapshot().Access, change)
	}
	return e.saveSecret(ctx, settings.SecretName, nil, change)
}

// UpdateProject edits a project.
func (e *Engine) UpdateProject(ctx context.Context, name string, change func(*api.AppProject) error) error {
	key := control.Key{Resource: control.Projects, Namespace: e.config.Namespace, Name: name}
	project, err := control.Update(ctx, e.control, e.gate.own, key, change)
	if err != nil {
		return coded(err)
	}
	e.settings.see(project)
	return nil
}

// saveSecret edits a Secret of the control namespace, and creates it with these labels if it is absent.
func (e *Engine) saveSecret(ctx context.Context, name string, labels map[string]string, change func(map[string][]byte) error) error {
	key := control.Key{Resource: control.Secrets, Namespace: e.config.Namespace, Name: name}
	edit := func(secret *corev1.Secret) error {
		if secret.Data == nil {
			secret.Data = map[string][]byte{}
		}
		return change(secret.Data)
	}
	saved, err := control.Update(ctx, e.control, e.gate.own, key, edit)
	if apierrors.IsNotFound(err) {
		secret := &corev1.Secret{
			TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: secretKind.Kind},
			ObjectMeta: metav1.ObjectMeta{Namespace: key.Namespace, Name: name, Labels: labels},
		}
		if err = edit(secret); err == nil {
			saved, err = e.control.Create(ctx, e.gate.own, control.Secrets, secret)
		}
	}
	if err != nil {
		return coded(err)
	}
	e.settings.see(saved)
	return nil
}

// ensureSignIn makes the signing key and the first password where they are missing. A standby leaves that to the writer.
func (e *Engine) ensureSignIn(ctx context.Context) error {
	observing := e.gate.observing() != nil
	if _, unread := e.settings.whole(); (observing && unread != nil) || (!observing && e.gate.own() != nil) {
		return nil
	}
	return e.UpdateAccessSecret(ctx, func(data map[string][]byte) error {
		if len(data[signingKey]) == 0 {
			data[signingKey] = []byte(rand.Text() + rand.Text())
		}
		if len(data[passwordKey]) > 0 {
			return nil
		}
		password := []byte(rand.Text()[:16])
		hash, err := bcrypt.GenerateFromPassword(password, bcrypt.DefaultCost)
		if err != nil {
			return err
		}
		data[passwordKey], data["admin.passwordMtime"] = hash, []byte(time.Now().UTC().Format(time.RFC3339))
		// The password is saved before its hash, so that a crash between the two locks nobody out.
		return e.saveFirstPassword(ctx, password, observing)
	})
}

func (e *Engine) saveFirstPassword(ctx context.Context, password []byte, observing bool) error {
	if observing {
		path := filepath.Join(e.config.DataDir, "initial-admin-password")
		e.log.Info("made the first password for admin", "file", path)
		return os.WriteFile(path, password, 0o600)
	}
	e.log.Info("made the first password for admin", "secret", e.config.Namespace+"/"+initialPasswordSecret)
	return e.saveSecret(ctx, initialPasswordSecret, nil, func(data map[string][]byte) error {
		data["password"] = password
		return nil
	})
}

// accessFile holds the keys of argocd-secret that Headway has changed while it may not write to the cluster.
// The signing key is always its own, so that an observer's tokens are worth nothing to Argo CD.
type accessFile struct {
	path string

	mu           sync.Mutex
	keys         map[string][]byte
	base, merged *model.Access
}

func openAccessFile(dataDir string) (*accessFile, error) {
	f := &accessFile{path: filepath.Join(dataDir, "access.json"), keys: map[string][]byte{}}
	text, err := os.ReadFile(f.path)
	if err == nil {
		err = json.Unmarshal(text, &f.keys)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("read %s (remove it to start with a new password): %w", f.path, err)
	}
	return f, nil
}

func (f *accessFile) over(base *model.Access) *model.Access {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.base != base {
		merged := *base
		merged.Secret = f.secret(base)
		f.base, f.merged = base, &merged
	}
	return f.merged
}

func (f *accessFile) secret(base *model.Access) map[string][]byte {
	secret := map[string][]byte{}
	maps.Copy(secret, base.Secret)
	delete(secret, signingKey)
	maps.Copy(secret, f.keys)
	return secret
}

func (f *accessFile) update(base *model.Access, change func(map[string][]byte) error) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	before, after, keys := f.secret(base), f.secret(base), maps.Clone(f.keys)
	if err := change(after); err != nil {
		return err
	}
	for _, key := range slices.Concat(slices.Collect(maps.Keys(before)), slices.Collect(maps.Keys(after))) {
		if !slices.Equal(before[key], after[key]) {
			keys[key] = after[key]
		}
	}
	text, err := json.Marshal(keys)
	if err != nil {
		return err
	}
	if err := os.WriteFile(f.path+".new", text, 0o600); err != nil {
		return err
	}
	if err := os.Rename(f.path+".new", f.path); err != nil {
		return err
	}
	f.keys, f.base = keys, nil
	return nil
}
