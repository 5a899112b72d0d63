// Package gitea runs the real Gitea on loopback, offline: git over HTTP and SSH, a chart repository,
// an OCI registry and webhooks. Everything in it is private to one user.
package gitea

import (
	"crypto/ed25519"
	"crypto/rand"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"

	"headway/test/sandbox/child"
	"headway/test/sandbox/sandboxtest"
	"headway/test/sandbox/scope"
)

// User owns all repositories and packages.
const User = "ci"

// nobody is the user and group that Gitea runs as in place of root, which it refuses.
const nobody = 65534

const config = `RUN_MODE = prod
WORK_PATH = %[1]s
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = %[2]s
DOMAIN = 127.0.0.1
ROOT_URL = http://127.0.0.1:%[2]s/
OFFLINE_MODE = true
START_SSH_SERVER = true
BUILTIN_SSH_SERVER_USER = git
SSH_LISTEN_HOST = 127.0.0.1
SSH_PORT = %[3]s
SSH_SERVER_HOST_KEYS = %[1]s/host-key
[database]
DB_TYPE = sqlite3
SQLITE_JOURNAL_MODE = WAL
[security]
INSTALL_LOCK = true
PASSWORD_HASH_ALGO = pbkdf2_v1
[service]
REQUIRE_SIGNIN_VIEW = true
DISABLE_REGISTRATION = true
[webhook]
ALLOWED_HOST_LIST = loopback
[cron.update_checker]
ENABLED = false
[api]
MAX_RESPONSE_ITEMS = 2
[picture]
DISABLE_GRAVATAR = true
[oauth2]
ENABLED = false
JWT_SIGNING_ALGORITHM = HS256
[actions]
ENABLED = false
[indexer]
ISSUE_INDEXER_TYPE = db
[queue]
TYPE = channel
[log]
LEVEL = Warn
`

// Server is a running Gitea. A failure ends the T that started it.
type Server struct {
	// Host has the HTTP port. The OCI registry is at its root.
	Host string
	// Password and PrivateKey sign in as User. KnownHosts is the line that trusts the SSH server.
	Password, PrivateKey, KnownHosts string

	t            scope.T
	program, dir string
	sshHost      string
}

// Start runs the Gitea at program until t ends.
func Start(t scope.T, program string) *Server {
	t.Helper()
	// A T's own directory is closed to other users.
	dir, err := os.MkdirTemp("", "gitea-")
	scope.Check(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	httpPort, errHTTP := child.ReservePort()
	sshPort, errSSH := child.ReservePort()
	scope.Check(t, errors.Join(errHTTP, errSSH))
	s := &Server{Host: "127.0.0.1:" + httpPort, sshHost: "127.0.0.1:" + sshPort, Password: rand.Text(), t: t, program: program, dir: dir}

	hostKey, hostPEM := newKey(t)
	s.KnownHosts = knownhosts.Line([]string{s.sshHost}, hostKey)
	scope.Check(t, os.WriteFile(filepath.Join(dir, "host-key"), []byte(hostPEM), 0o600))
	scope.Check(t, os.WriteFile(filepath.Join(dir, "app.ini"), fmt.Appendf(nil, config, dir, httpPort, sshPort), 0o600))
	if os.Getuid() == 0 {
		scope.Check(t, s.handToNobody())
	}

	process, err := child.Start(s.command("web"), filepath.Join(dir, "log.txt"))
	scope.Check(t, err)
	t.Cleanup(func() {
		if process.Kill(); t.Failed() {
			t.Logf("The end of Gitea's log:\n%s", process.Tail(20))
		}
	})
	sandboxtest.Eventually(t, "Gitea to listen", func() bool {
		if process.Ended() {
			t.Fatalf("Gitea exited: %v", process.Wait())
		}
		return child.Listening(httpPort) && child.Listening(sshPort)
	})
	create := s.command("admin", "user", "create", "--username", User, "--password", s.Password, "--email", "ci@example.com", "--must-change-password=false")
	if out, err := create.CombinedOutput(); err != nil {
		t.Fatalf("create Gitea's user: %v\n%s", err, out)
	}
	userKey, userPEM := newKey(t)
	s.PrivateKey = userPEM
	s.postJSON("/api/v1/user/keys", map[string]string{"title": "deploy", "key": string(ssh.MarshalAuthorizedKey(userKey))})
	return s
}

// handToNobody also copies the program, which may lie in root's home.
func (s *Server) handToNobody() error {
	from, err := os.Open(s.program)
	if err != nil {
		return err
	}
	defer func() { _ = from.Close() }()
	s.program = filepath.Join(s.dir, "gitea")
	// A process that is forked while the copy is open would make it too busy to run.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	to, err := os.OpenFile(s.program, os.O_CREATE|os.O_WRONLY, 0o700)
	if err != nil {
		return err
	}
	_, err = io.Copy(to, from)
	return errors.Join(err, to.Close(), filepath.WalkDir(s.dir, func(path string, _ fs.DirEntry, err error) error {
		return errors.Join(err, os.Chown(path, nobody, nobody))
	}))
}

func (s *Server) command(args ...string) *exec.Cmd {
	cmd := exec.Command(s.program, append([]string{"--config", filepath.Join(s.dir, "app.ini")}, args...)...)
	cmd.Dir = s.dir
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + s.dir, "USER=gitea", "TMPDIR=" + s.dir}
	if os.Getuid() == 0 {
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
	}
	return cmd
}

func newKey(t scope.T) (public ssh.PublicKey, privatePEM string) {
	t.Helper()
	key, private, err := ed25519.GenerateKey(nil)
	scope.Check(t, err)
	public, err = ssh.NewPublicKey(key)
	scope.Check(t, err)
	block, err := ssh.MarshalPrivateKey(private, "")
	scope.Check(t, err)
	return public, string(pem.EncodeToMemory(block))
}
