package sandboxtest

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"headway/test/sandbox/postgres"
	"headway/test/sandbox/scope"
)

// RequireProgramsEnv names the environment variable that makes a missing Program fail its test.
const RequireProgramsEnv = "HEADWAY_REQUIRE_PROGRAMS"

// Program returns the path of a real program, such as kubectl or gitea. It prefers the version
// that `make programs` installs to the one on PATH, and skips the test if there is neither.
func Program(t testing.TB, name string) string {
	t.Helper()
	cache, err := os.UserCacheDir()
	scope.Check(t, err)
	for _, candidate := range []string{filepath.Join(cache, "headway", "programs", "bin", name), name} {
		if path, err := exec.LookPath(candidate); err == nil {
			return path
		}
	}
	if os.Getenv(RequireProgramsEnv) != "" {
		t.Fatalf("%s is not installed. See \"Real programs\" in docs/development.md.", name)
	}
	t.Skipf("%s is not installed. See \"Real programs\" in docs/development.md.", name)
	return ""
}

// Postgres runs the real PostgreSQL until t ends, or skips t as Program does.
func Postgres(t testing.TB) *postgres.Server {
	t.Helper()
	if _, err := postgres.Find(); err != nil && os.Getenv(RequireProgramsEnv) == "" {
		t.Skip(err)
	}
	return postgres.Start(t)
}
