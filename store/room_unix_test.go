//go:build unix

package store

import (
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"headway/syncer/model"
)

// The limit on file size stands for a disk with no room. It holds for a whole process, so the test runs in one of its own.
func TestDiskThatIsFullAtTheStartRecovers(t *testing.T) {
	t.Parallel()
	const inChild = "HEADWAY_TEST_NO_ROOM"
	if os.Getenv(inChild) == "" {
		cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
		cmd.Env = append(os.Environ(), inChild+"=1", "GORACE=atexit_sleep_ms=0")
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("%v\n%s", err, out)
		}
		return
	}
	var room syscall.Rlimit
	check(t, syscall.Getrlimit(syscall.RLIMIT_FSIZE, &room))
	used := t.TempDir()
	before := openIn(t, used)
	check(t, before.SaveOperation(t.Context(), operation("old", "shop", epoch)))
	check(t, before.Revoke(t.Context(), "signed-out", time.Now().Add(time.Hour)))
	check(t, before.Close())

	for dir, want := range map[string]string{t.TempDir(): "new", used: "new old"} {
		check(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: 0, Max: room.Max}))
		s, op := openIn(t, dir), operation("new", "shop", epoch.AddDate(0, 0, 1), strings.Repeat("x", 100))
		if err := s.SaveOperation(t.Context(), op); model.CodeOf(err) != model.Unavailable {
			t.Errorf("a save with no room gives %v", err)
		}
		if s.Status().Error == "" || s.Revoked("signed-out") != (dir == used) {
			t.Errorf("with no room, the status is %+v, and the revocation holds: %t", s.Status(), s.Revoked("signed-out"))
		}
		check(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &room))
		check(t, s.SaveOperation(t.Context(), op))
		if got := ids(t, s, Filter{}); got != want || s.Status().Error != "" {
			t.Errorf("the history is %q, want %q", got, want)
		}
	}
}
