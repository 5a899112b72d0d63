// Package signin makes the keys of argocd-secret that signing in needs, and keeps them in the
// data directory while Headway may not write to the cluster.
package signin

import (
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

	"headway/syncer/model"
)

const (
	passwordKey = "admin.password"
	signingKey  = "server.secretkey"
)

// Possible reports whether there is a password and a signing key. access may be nil.
func Possible(access *model.Access) bool {
	return access != nil && len(access.Secret[passwordKey]) > 0 && len(access.Secret[signingKey]) > 0
}

// Complete adds the signing key and the first password where data lacks them. It returns the password, if it made one.
func Complete(data map[string][]byte) (password []byte, err error) {
	if len(data[signingKey]) == 0 {
		data[signingKey] = []byte(rand.Text() + rand.Text())
	}
	if len(data[passwordKey]) > 0 {
		return nil, nil
	}
	password = []byte(rand.Text()[:16])
	data["admin.passwordMtime"] = []byte(time.Now().UTC().Format(time.RFC3339))
	data[passwordKey], err = bcrypt.GenerateFromPassword(password, bcrypt.DefaultCost)
	return password, err
}

// File holds the keys of argocd-secret that Headway has changed while it may not write to the cluster.
// The signing key is always its own, so that an observer's tokens are worth nothing to Argo CD.
type File struct {
	path string

	mu           sync.Mutex
	keys         map[string][]byte
	base, merged *model.Access
}

// Open reads the File of a data directory, which need not have one yet.
func Open(dataDir string) (*File, error) {
	f := &File{path: filepath.Join(dataDir, "access.json"), keys: map[string][]byte{}}
	text, err := os.ReadFile(f.path)
	if err == nil {
		err = json.Unmarshal(text, &f.keys)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("read %s (remove it to start with a new password): %w", f.path, err)
	}
	return f, nil
}

// Over returns base with the file's keys. The pointer stays the same until either changes.
func (f *File) Over(base *model.Access) *model.Access {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.base != base {
		merged := *base
		merged.Secret = f.secret(base)
		f.base, f.merged = base, &merged
	}
	return f.merged
}

func (f *File) secret(base *model.Access) map[string][]byte {
	secret := map[string][]byte{}
	maps.Copy(secret, base.Secret)
	delete(secret, signingKey)
	maps.Copy(secret, f.keys)
	return secret
}

// Update lets change edit the keys of Over, and saves those that it changed.
func (f *File) Update(base *model.Access, change func(map[string][]byte) error) error {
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
