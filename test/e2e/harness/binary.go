package harness

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"

	"headway/test/sandbox"
	"headway/test/sandbox/child"
	"headway/test/sandbox/scope"
)

// BinaryEnv names the environment variable that points at a headway binary to use in place of a
// fresh build.
const BinaryEnv = "HEADWAY_BINARY"

var binary struct {
	once sync.Once
	path string
	err  error
}

// Binary returns the path of the headway binary. It builds it once a process, into bin/ of the
// checkout, with the race detector if this program has it.
func Binary(t scope.T) string {
	t.Helper()
	binary.once.Do(func() {
		if path := os.Getenv(BinaryEnv); path != "" {
			binary.path, binary.err = filepath.Abs(path)
		} else {
			binary.path, binary.err = build(context.WithoutCancel(t.Context()))
		}
	})
	scope.Check(t, binary.err)
	return binary.path
}

func build(ctx context.Context) (string, error) {
	root, err := sandbox.ModuleRoot(ctx)
	if err != nil {
		return "", err
	}
	unlock, err := child.Lock(filepath.Join(root, "bin"))
	if err != nil {
		return "", err
	}
	defer unlock()

	path, flags := filepath.Join(root, "bin", "headway"), []string{"build", "-ldflags=-w"} // -w halves the link time
	if race {
		path, flags = path+"-race", append(flags, "-race")
	}
	cmd := exec.CommandContext(ctx, "go", append(flags, "-o", path, ".")...)
	cmd.Dir = root
	if out, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("build headway: %w\n%s", err, out)
	}
	return path, touchSources(root)
}

// touchSources reads every source directory. `go test` notes what a test reads, and would otherwise
// repeat a cached result after the product had changed.
func touchSources(root string) error {
	return filepath.WalkDir(root, func(_ string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && strings.HasPrefix(entry.Name(), ".") {
			return fs.SkipDir
		}
		return err
	})
}
