package e2e

import (
	"context"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"headway/test/e2e/harness"
	"headway/test/sandbox/child"
	"headway/test/sandbox/playground"
	"headway/test/sandbox/sandboxtest"
	"headway/test/sandbox/scope"
)

// tutorialStep is a block of commands, and the block right after it that shows some of their output, if there is one.
var tutorialStep = regexp.MustCompile("(?s)```sh\n(.*?)\n```\n(?:\n```text\n(.*?)\n```)?")

func TestTutorial(t *testing.T) {
	t.Parallel()
	page, err := os.ReadFile("../../docs/tutorial.md")
	scope.Check(t, err)
	port, err := child.ReservePort()
	scope.Check(t, err)
	home, address := t.TempDir(), "127.0.0.1:"+port
	scope.Check(t, os.Symlink(sandboxtest.Program(t, "kubectl"), filepath.Join(home, "kubectl")))
	scope.Check(t, os.WriteFile(filepath.Join(home, ".gitconfig"), []byte("[user]\nname = Reader\nemail = reader@example.com\n"), 0o600))
	env := []string{"HOME=" + home, "TMPDIR=" + home, "PATH=" + home + ":" + os.Getenv("PATH"), "HEADWAY_LISTEN=" + address, "GORACE=atexit_sleep_ms=0"}

	dir, shown := home, 0
	for _, step := range tutorialStep.FindAllStringSubmatch(strings.ReplaceAll(string(page), "127.0.0.1:8080", address), -1) {
		switch commands, output := step[1], step[2]; commands {
		case "go install .": // test/packages runs this.
			scope.Check(t, os.Symlink(harness.Binary(t), filepath.Join(home, "headway")))
		case "make playground":
			env = append(env, playground.Start(t)...)
		case "headway serve":
			serveUntilTheEnd(t, home, address, env)
		default:
			var printed string
			printed, dir = typeCommands(t, dir, env, commands)
			if output == "" {
				continue
			}
			shown++
			if want := strings.ReplaceAll(regexp.QuoteMeta(output), "…", "(?s:.*)"); !regexp.MustCompile(want).MatchString(printed) {
				t.Fatalf("%s\nprinted:\n%s\nbut the tutorial shows:\n%s", commands, printed, output)
			}
		}
	}
	if all := strings.Count(string(page), "```text"); shown == 0 || shown != all {
		t.Errorf("%d of the tutorial's %d outputs were compared", shown, all)
	}
}

func serveUntilTheEnd(t *testing.T, home, address string, env []string) {
	t.Helper()
	cmd := exec.Command(filepath.Join(home, "headway"), "serve")
	cmd.Env = env
	process, err := child.Start(cmd, filepath.Join(home, "headway.log"))
	scope.Check(t, err)
	t.Cleanup(func() {
		if process.Kill(); t.Failed() {
			t.Log(process.Tail(20))
		}
	})
	sandboxtest.Eventually(t, "Headway to be ready", func() bool {
		resp, err := http.Get("http://" + address + "/readyz")
		return err == nil && resp.Body.Close() == nil && resp.StatusCode == http.StatusOK
	})
}

// typeCommands returns what they printed, and the directory that they left the shell in. They must fail if they say so, and only then.
func typeCommands(t *testing.T, dir string, env []string, commands string) (printed, after string) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 3*sandboxtest.Timeout)
	defer cancel()
	note := filepath.Join(t.TempDir(), "directory")
	cmd := exec.CommandContext(ctx, "sh", "-euc", `trap 'pwd >"$0"' EXIT`+"\n"+commands, note)
	cmd.Dir, cmd.Env = dir, env
	out, err := cmd.CombinedOutput()
	if (err != nil) != strings.HasSuffix(commands, "# fails") {
		t.Fatalf("%s\nended with %v:\n%s", commands, err, out)
	}
	left, err := os.ReadFile(note)
	scope.Check(t, err)
	return string(out), strings.TrimSpace(string(left))
}
