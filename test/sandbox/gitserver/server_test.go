package gitserver

import (
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

func clone(t *testing.T, url string, flags ...string) (Files, error) {
	t.Helper()
	dir := t.TempDir()
	cmd := exec.Command("git", append(append([]string{"clone", "--quiet"}, flags...), url, dir)...)
	cmd.Env = append([]string{"PATH=" + os.Getenv("PATH"), "GIT_TERMINAL_PROMPT=0"}, noUserConfig...)
	if err := cmd.Run(); err != nil {
		return nil, err
	}
	if err := os.RemoveAll(filepath.Join(dir, ".git")); err != nil {
		t.Fatal(err)
	}
	return ReadDir(t, dir), nil
}

func TestCloneSeesCommitsBranchesAndTags(t *testing.T) {
	t.Parallel()
	repo := Start(t, Options{}).Repo(t, "team/shop")
	repo.Commit(Files{"a.yaml": "1", "dir/b c.yaml": "2"})
	repo.AnnotatedTag("v1")
	repo.Branch("next").Replace(Files{"c.yaml": "3"})
	repo.Branch("gone")
	repo.DeleteBranch("gone")
	if hash := repo.Remove("dir"); hash != repo.Head() {
		t.Errorf("Remove returned %s, but the head is %s", hash, repo.Head())
	}

	for revision, want := range map[string]Files{
		"main": {"a.yaml": "1"},
		"v1":   {"a.yaml": "1", "dir/b c.yaml": "2"},
		"next": {"c.yaml": "3"},
		"gone": nil,
	} {
		if got, err := clone(t, repo.URL, "--depth=1", "--branch", revision); !maps.Equal(got, want) {
			t.Errorf("%s holds %v (%v), want %v", revision, got, err, want)
		}
	}
	if got := repo.Requests(); got.Lists != 4 || got.Fetches == 0 {
		t.Errorf("counted %+v after four clones", got)
	}
}

func TestPasswordAndTLS(t *testing.T) {
	t.Parallel()
	server := Start(t, Options{Username: "ci", Password: "secret", TLS: true})
	repo := server.Repo(t, "private")
	repo.Commit(Files{"a": "1"})
	ca := filepath.Join(t.TempDir(), "ca.pem")
	if err := os.WriteFile(ca, server.CA, 0o600); err != nil {
		t.Fatal(err)
	}
	trust := "--config=http.sslCAInfo=" + ca
	if _, err := clone(t, repo.URL, trust); err == nil {
		t.Error("cloned with no password")
	}
	if _, err := clone(t, strings.Replace(repo.URL, "://", "://ci:secret@", 1), trust); err != nil {
		t.Errorf("clone with the password: %v", err)
	}
}
