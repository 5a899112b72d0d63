// Package sopstest has the real sops program write and read files.
package sopstest

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"filippo.io/age"

	"headway/test/sandbox/sandboxtest"
	"headway/test/sandbox/scope"
)

// Key is an age key.
type Key struct {
	*age.X25519Identity
	t *testing.T
}

// NewKey skips the test if there is no sops.
func NewKey(t *testing.T) Key {
	t.Helper()
	sandboxtest.Program(t, "sops")
	identity, err := age.GenerateX25519Identity()
	scope.Check(t, err)
	return Key{identity, t}
}

// Public is the recipient.
func (k Key) Public() string { return k.Recipient().String() }

// Encrypt returns a file of this name and content, encrypted for the key.
func (k Key) Encrypt(name, content string, flags ...string) string {
	k.t.Helper()
	return Run(k.t, map[string]string{name: content}, append(append([]string{"encrypt", "--age", k.Public()}, flags...), name)...)
}

// Decrypt returns what sops makes of a file.
func (k Key) Decrypt(name, encrypted string) string {
	k.t.Helper()
	return Run(k.t, map[string]string{name: encrypted, "keys.txt": k.String()}, "decrypt", name)
}

// Run runs sops among files. It finds age keys in keys.txt, and PGP keys in pubring.gpg.
func Run(t *testing.T, files map[string]string, args ...string) string {
	t.Helper()
	dir := t.TempDir()
	for name, content := range files {
		scope.Check(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600))
	}
	var complaints strings.Builder
	cmd := exec.Command(sandboxtest.Program(t, "sops"), args...)
	cmd.Dir, cmd.Env, cmd.Stderr = dir, []string{"HOME=" + dir, "GNUPGHOME=" + dir, "SOPS_AGE_KEY_FILE=keys.txt", "SOPS_DISABLE_VERSION_CHECK=1"}, &complaints
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("sops %s: %v\n%s", args, err, &complaints)
	}
	return string(out)
}
