package gitserver

import (
	"bytes"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"headway/test/sandbox/scope"
)

const author = "Sandbox <sandbox@example.com>"

var noUserConfig = []string{"GIT_CONFIG_NOSYSTEM=1", "GIT_CONFIG_GLOBAL=" + os.DevNull}

// Hosts such as GitHub hand out any commit by its hash, and commits without their files, so this one does.
const repoConfig = `[core]
	bare = true
	fsync = none
[uploadpack]
	allowAnySHA1InWant = true
	allowFilter = true
[gc]
	auto = 0
[user]
	name = Sandbox
	email = sandbox@example.com
`

// Files maps slash-separated paths to contents.
type Files map[string]string

// ReadDir returns the files under a directory on disk.
func ReadDir(t scope.T, dir string) Files {
	t.Helper()
	return ReadFS(t, os.DirFS(dir))
}

// ReadFS returns the files of a file system.
func ReadFS(t scope.T, fsys fs.FS) Files {
	t.Helper()
	files := Files{}
	scope.Check(t, fs.WalkDir(fsys, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		data, err := fs.ReadFile(fsys, name)
		files[name] = string(data)
		return err
	}))
	return files
}

// Under returns the same files inside a directory.
func (f Files) Under(dir string) Files {
	moved := make(Files, len(f))
	for name, content := range f {
		moved[path.Join(dir, name)] = content
	}
	return moved
}

// Change is the content of one commit.
type Change struct {
	Message    string
	Clear      bool              // start from an empty tree
	Remove     []string          // files or directories
	Write      Files             // added or overwritten
	Symlinks   map[string]string // path to target
	Executable []string          // paths among Write
	// Submodules are by path. They replace the file .gitmodules.
	Submodules map[string]Submodule
}

// Submodule is a commit of another repository.
type Submodule struct{ URL, Commit string }

// Repo is a served repository, seen at one branch. A failure ends the T that made it.
type Repo struct {
	// URL is where to clone it from.
	URL string
	// Dir is the bare repository on disk.
	Dir string

	t      scope.T
	server *Server
	name   string
	branch string
}

func (r *Repo) create() {
	r.t.Helper()
	for _, dir := range []string{"objects", "refs/heads", "refs/tags"} {
		scope.Check(r.t, os.MkdirAll(filepath.Join(r.Dir, dir), 0o750))
	}
	scope.Check(r.t, os.WriteFile(filepath.Join(r.Dir, "config"), []byte(repoConfig), 0o600))
	scope.Check(r.t, os.WriteFile(filepath.Join(r.Dir, "HEAD"), []byte("ref: refs/heads/main\n"), 0o600))
}

// Commit adds or overwrites files, keeps the others, and returns the commit's hash.
func (r *Repo) Commit(files Files) string {
	r.t.Helper()
	return r.Apply(Change{Write: files})
}

// Replace commits a tree of just these files.
func (r *Repo) Replace(files Files) string {
	r.t.Helper()
	return r.Apply(Change{Clear: true, Write: files})
}

// Remove commits the removal of files or directories.
func (r *Repo) Remove(paths ...string) string {
	r.t.Helper()
	return r.Apply(Change{Remove: paths})
}

// Apply commits a change and returns the commit's hash.
func (r *Repo) Apply(change Change) string {
	r.t.Helper()
	if change.Message == "" {
		change.Message = "Update manifests"
	}
	ref := "refs/heads/" + r.branch
	var in bytes.Buffer
	fmt.Fprintf(&in, "commit %s\nmark :1\ncommitter %s %d +0000\n%s", ref, author, time.Now().Unix(), data(change.Message))
	if r.hasRef(ref) {
		fmt.Fprintf(&in, "from %s^0\n", ref)
	}
	if change.Clear {
		in.WriteString("deleteall\n")
	}
	for _, name := range change.Remove {
		fmt.Fprintf(&in, "D %s\n", name)
	}
	for _, name := range slices.Sorted(maps.Keys(change.Write)) {
		mode := 0o100644
		if slices.Contains(change.Executable, name) {
			mode = 0o100755
		}
		fmt.Fprintf(&in, "M %o inline %s\n%s", mode, name, data(change.Write[name]))
	}
	for name, target := range change.Symlinks {
		fmt.Fprintf(&in, "M 120000 inline %s\n%s", name, data(target))
	}
	modules := ""
	for name, module := range change.Submodules {
		fmt.Fprintf(&in, "M 160000 %s %s\n", module.Commit, name)
		modules += fmt.Sprintf("[submodule %q]\n\tpath = %s\n\turl = %s\n", name, name, module.URL)
	}
	if modules != "" {
		fmt.Fprintf(&in, "M 100644 inline .gitmodules\n%s", data(modules))
	}
	in.WriteString("\nget-mark :1\n")
	return r.git(in.Bytes(), "fast-import", "--quiet")
}

func data(content string) string { return fmt.Sprintf("data %d\n%s\n", len(content), content) }

// hasRef spares a process in the usual case, where the ref is a file.
func (r *Repo) hasRef(ref string) bool {
	if _, err := os.Stat(filepath.Join(r.Dir, ref)); err == nil {
		return true
	}
	_, err := os.Stat(filepath.Join(r.Dir, "packed-refs"))
	return err == nil && r.Git("for-each-ref", ref) != ""
}

// Head returns the hash of the branch's last commit.
func (r *Repo) Head() string {
	r.t.Helper()
	return r.Git("rev-parse", "refs/heads/"+r.branch)
}

// Reset moves the branch to a revision, as a force push does.
func (r *Repo) Reset(revision string) {
	r.t.Helper()
	r.Git("update-ref", "refs/heads/"+r.branch, revision)
}

// Branch starts a branch at this one's last commit, and returns the repository seen at it.
func (r *Repo) Branch(name string) *Repo {
	r.t.Helper()
	branch := *r
	branch.branch = name
	branch.Reset("refs/heads/" + r.branch)
	return &branch
}

// DeleteBranch deletes a branch.
func (r *Repo) DeleteBranch(name string) {
	r.t.Helper()
	r.Git("update-ref", "-d", "refs/heads/"+name)
}

// Tag puts or moves a lightweight tag on the branch's last commit.
func (r *Repo) Tag(name string) {
	r.t.Helper()
	r.Git("tag", "--force", name, "refs/heads/"+r.branch)
}

// AnnotatedTag is Tag with a tag object.
func (r *Repo) AnnotatedTag(name string) {
	r.t.Helper()
	r.Git("tag", "--force", "--message", name, name, "refs/heads/"+r.branch)
}

// Requests counts what clients have asked of the repository so far.
func (r *Repo) Requests() Requests {
	r.server.mu.Lock()
	defer r.server.mu.Unlock()
	return r.server.requests[r.name]
}

// Git runs any git command in the repository, and returns its trimmed output.
func (r *Repo) Git(args ...string) string {
	r.t.Helper()
	return r.git(nil, args...)
}

// WriteObject stores an object of a type, such as "commit", and returns its hash.
func (r *Repo) WriteObject(kind, content string) string {
	r.t.Helper()
	return r.git([]byte(content), "hash-object", "-w", "--stdin", "-t", kind)
}

func (r *Repo) git(stdin []byte, args ...string) string {
	r.t.Helper()
	cmd := exec.Command("git", args...)
	cmd.Env = append([]string{"GIT_DIR=" + r.Dir, "PATH=" + os.Getenv("PATH")}, noUserConfig...)
	var stderr bytes.Buffer
	cmd.Stdin, cmd.Stderr = bytes.NewReader(stdin), &stderr
	out, err := cmd.Output()
	if err != nil {
		r.t.Fatalf("git %s in %s: %v\n%s", strings.Join(args, " "), r.name, err, &stderr)
	}
	return strings.TrimSpace(string(out))
}
