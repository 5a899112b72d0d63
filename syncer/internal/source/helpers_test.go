package source

import (
	"context"
	"log/slog"
	"strings"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"headway/syncer/internal/config/settings"
	"headway/test/sandbox/gitserver"
	"headway/test/sandbox/sandboxtest"
)

type files = gitserver.Files

func startHub(t *testing.T, o Options) *Hub {
	t.Helper()
	if o.Dir == "" {
		o.Dir = t.TempDir()
	}
	hub := New(o)
	ctx, cancel := context.WithCancel(t.Context())
	done := make(chan error)
	go func() { done <- hub.Run(ctx) }()
	t.Cleanup(func() {
		cancel()
		if err := <-done; err != nil {
			t.Error(err)
		}
	})
	return hub
}

func testDisk(t *testing.T) *disk { return newDisk(t.TempDir(), slog.New(slog.DiscardHandler)) }

// snapshot takes Secrets and ConfigMaps.
func snapshot(objects ...any) *settings.Snapshot {
	var in settings.Input
	for _, object := range objects {
		switch o := object.(type) {
		case *corev1.Secret:
			in.Secrets = append(in.Secrets, o)
		case *corev1.ConfigMap:
			in.ConfigMaps = append(in.ConfigMaps, o)
		}
	}
	return settings.Parse(in)
}

// user stands for an app.
type user struct {
	*Watcher
	t        *testing.T
	access   Access
	notified atomic.Int64
}

func newUser(t *testing.T, hub *Hub, objects ...any) *user {
	u := &user{t: t, access: Access{Owner: "shop", Project: "default", Settings: snapshot(objects...)}}
	u.Watcher = hub.Watch(func() { u.notified.Add(1) })
	t.Cleanup(u.Close)
	return u
}

// read returns the revision that spec names, and one of its files.
func (u *user) read(spec Spec, name string) (revision, content string, err error) {
	pass := u.Begin(u.access)
	defer pass.End(true)
	tree, err := pass.Open(u.t.Context(), spec)
	if err != nil {
		return "", "", err
	}
	data, err := tree.ReadFile(u.t.Context(), name, 1<<24)
	return tree.Revision.ID, string(data), err
}

func (u *user) want(spec Spec, name, wantRevision, wantContent string) {
	u.t.Helper()
	revision, content, err := u.read(spec, name)
	if err != nil || revision != wantRevision || !strings.Contains(content, wantContent) {
		u.t.Errorf("%s at %q: got %.80q at %s, error %v; want %.80q at %s", name, spec.Revision, content, revision, err, wantContent, wantRevision)
	}
}

func (u *user) wantError(spec Spec, name string, parts ...string) error {
	u.t.Helper()
	_, _, err := u.read(spec, name)
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			u.t.Errorf("%s at %q: error is %v, want one with %q", name, spec.Revision, err, part)
		}
	}
	return err
}

// await looks again only when notified, as an app does.
func (u *user) await(spec Spec, name string, done func(content string, err error) bool) {
	u.t.Helper()
	seen := int64(-1)
	sandboxtest.Eventually(u.t, "a notice that leads to the wanted state of "+spec.URL, func() bool {
		now := u.notified.Load()
		if now == seen {
			return false
		}
		seen = now
		_, content, err := u.read(spec, name)
		return done(content, err)
	})
}

func has(text string) func(string, error) bool {
	return func(content string, err error) bool { return err == nil && strings.Contains(content, text) }
}

func fails(text string) func(string, error) bool {
	return func(_ string, err error) bool { return err != nil && strings.Contains(err.Error(), text) }
}

func newGit(t *testing.T) *gitserver.Repo {
	return gitserver.Start(t, gitserver.Options{}).Repo(t, "team/shop")
}
